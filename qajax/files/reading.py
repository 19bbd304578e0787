"""Reads users' files, on a disk or in a bucket, with errors that name the file and the place."""

import gzip
import io
import json
import logging
import os
import re
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from qajax.errors import QajaxError, quoted, shortened
from qajax.files.buckets import client
from qajax.files.buckets.client import url_of

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

GZIP_MAGIC, PDF_MAGIC = b"\x1f\x8b", b"%PDF-"
ZIP_MAGIC, OLD_OFFICE_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
HEAD_BYTES = 4096
"""How much of a file's start is looked at to tell its type."""

_CHUNK_BYTES = 2**20
_GZIP = 16 + zlib.MAX_WBITS
_LIMIT_VARIABLE = "QAJAX_MAX_FILE_MB"
_CONTROL = re.compile(b"[\x00-\x06]")
_COMMENT = r"(?://|#)[^\n]*+|/\*(?s:.*?)\*/|<!--(?s:.*?)-->"
_JSON_BEHIND_COMMENTS = re.compile(rf"\s*+()(?:(?>{_COMMENT})\s*+)++[\[{{]")
_JSON_IN_A_FENCE = re.compile(r"^[ \t]*+()(?:```|~~~)`*+~*+[ \t]*+\w*+\s*+[\[{]", re.MULTILINE)
_FENCE_FAULT = "a Markdown code fence surrounds the JSON. Remove it, and any text outside it"
_COMMENT_FAULT = "JSON allows no comments. Remove this one"


def local_path(path: PathLike) -> Path:
    """Returns `path` as a `Path`, with `~` expanded.

    A URL is refused, since `Path` would silently treat `gs://bucket` as a local folder called `gs:`.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(os.fspath(path), str):
        raise QajaxError(f"A path must be a string or a pathlib.Path, not this {type(path).__name__}: {quoted(path)}.")
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", str(path)):
        cause = "a bucket cannot be used for this" if url_of(path) else "only gs:// and s3:// URLs are supported"
        raise QajaxError(f"{path}: {cause}. Give a local or mounted path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser raises on an unknown ~user)


def located(path: PathLike) -> Path | str:
    """Returns a bucket's URL as a string, and anything else as `local_path` does."""
    return url_of(path) or local_path(path)


def real_name(path: PathLike) -> str:
    """Returns a name for a file or a folder that is the same however it was spelled."""
    return url_of(path) or os.path.realpath(local_path(path))


def is_file(path: PathLike) -> bool:
    if url := url_of(path):
        return client.describe(url) is not None
    return os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113  (Path's own raise on an overlong name)


def existing(path: PathLike) -> Path | str:
    """Returns what `located` does, after checking that there is such a file or folder."""
    place = located(path)
    if not (is_file(place) or client.find(place) if isinstance(place, str) else os.path.exists(place)):  # noqa: PTH110
        raise QajaxError(f"{place}: no such file or folder.")
    return place


def suffix_of(name: str) -> str:
    """Returns the ending that names a file's format, in lower case. That of "notes.MD.gz" is ".md"."""
    return Path(name.lower().removesuffix(".gz")).suffix


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qajax"


def encoding_of(content: bytes) -> str:
    """Returns the encoding of `content` (UTF-8, 16 or 32), from a byte-order mark or zeros in its first four bytes.

    The detection comes from the `json` module, but is not specific to JSON.
    """
    return json.detect_encoding(content[:4]).removesuffix("-sig")


def _warn_of_entry(_: PathLike, error: QajaxError) -> None:
    log.warning(f"Skipped {error}")


def files_under(
    root: Path | str, seen: set[str], on_error: Callable[[Path, QajaxError], None] = _warn_of_entry
) -> Iterator[Path | str]:
    """Yields the files under `root`, which is as `located` returns it, in order of name, skipping hidden entries.

    `seen` collects the real paths visited, so a file is yielded only once however many links lead to it. `on_error`
    is told of each folder that cannot be listed, and of each entry that is neither a file nor a folder.
    """
    if isinstance(root, str):
        names = [""] if is_file(root) else sorted(client.find(root), key=lambda name: name.split("/"))
        urls = [f"{root}/{name}".rstrip("/") for name in names if "/." not in f"/{name}"]
        yield from [url for url in urls if url not in seen]
        seen.update(urls)
        return
    waiting = [root]
    while waiting:
        path = waiting.pop()
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            if path.is_dir():
                waiting += sorted((entry for entry in path.iterdir() if entry.name[0] != "."), reverse=True)
            elif path.is_file():
                yield path
            else:
                kind = "is a broken link" if path.is_symlink() and not path.exists() else "is not a regular file"
                on_error(path, QajaxError(f"{path}: {kind}."))
        except OSError as error:
            on_error(path, _unreadable(path, error))


def pieces_of(path: Path, size: int) -> Iterator[bytes]:
    """Yields a file's content in pieces of `size` bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            yield from iter(partial(_unpacking(file).read, size), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None


def head_of(path: Path | str) -> bytes:
    """Returns a file's first bytes, to identify its type without loading all of it."""
    if isinstance(path, Path):
        return next(pieces_of(path, HEAD_BYTES), b"")
    head = _downloaded(path, 2 * HEAD_BYTES)
    try:
        return (zlib.decompressobj(_GZIP).decompress(head, HEAD_BYTES) if head[:2] == GZIP_MAGIC else head)[:HEAD_BYTES]
    except zlib.error as error:
        raise _unreadable(path, error) from None


def is_binary(head: bytes) -> bool:
    text = head.decode(encoding_of(head), "replace").encode("utf-8", "replace")
    return head.startswith(PDF_MAGIC) or bool(_CONTROL.search(text))


def size_limit() -> int:
    """Returns the size limit, in bytes, for a file that is read whole.

    The default is about twenty times the size of SQuAD's training set.
    """
    megabytes = os.environ.get(_LIMIT_VARIABLE, "1000")
    if not megabytes.isdecimal():
        raise QajaxError(f"{_LIMIT_VARIABLE} must be a whole number of megabytes, not {quoted(megabytes)}.")
    return int(megabytes) * 10**6


def too_large(path: PathLike) -> QajaxError:
    return QajaxError(
        f"{path}: holds more than {size_limit() // 10**6:,} MB once unpacked, which is the limit. "
        f"Split it, or raise {_LIMIT_VARIABLE} if the machine has the memory."
    )


def read_bytes(path: PathLike) -> bytes:
    """Returns a file's content, unpacked if it is gzipped."""
    if url := url_of(path):
        return unpacked(_downloaded(url), url)
    try:
        with local_path(path).open("rb") as file:
            return _content(file, os.fstat(file.fileno()).st_size, path)
    except FileNotFoundError:
        raise QajaxError(f"{path}: no such file.") from None
    except (OSError, ValueError) as error:  # A name that contains a null byte raises ValueError.
        raise _unreadable(path, error) from None


def _downloaded(url: str, limit: int | None = None) -> bytes:
    """Returns the content of a file in a bucket, or its first `limit` bytes. No copy is kept."""
    with suppress(FileNotFoundError):
        if stored := client.describe(url):
            if not limit and stored.size > size_limit():
                raise too_large(url)
            return client.read(url, limit if limit and limit < stored.size else None)
    raise QajaxError(f"{url}: no such file.")


def unpacked(content: bytes, name: str) -> bytes:
    """Does what `read_bytes` does for the content of a file that is called `name`."""
    return _content(io.BufferedReader(io.BytesIO(content)), len(content), name)


def _content(packed: io.BufferedReader, size: int, path: PathLike) -> bytes:
    if size > (limit := size_limit()):
        raise too_large(path)
    try:
        if (file := _unpacking(packed)) is not packed and packed.seekable():
            # A first pass checks the unpacked size and keeps nothing, since a megabyte can unpack to a gigabyte.
            deque(_chunks(file, limit, path), maxlen=0)
            file.seek(0)
        return b"".join(_chunks(file, limit, path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise QajaxError(f"{path}: the gzip file is damaged or cut short: {error}.") from None


def _unpacking(file: io.BufferedReader) -> Any:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file


def _unreadable(path: PathLike, error: Exception) -> QajaxError:
    return QajaxError(f"{shortened(str(path), 300)}: cannot be read: {getattr(error, 'strerror', None) or error}.")


def _chunks(file: Any, limit: int, path: PathLike) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        if (limit := limit - len(chunk)) < 0:
            raise too_large(path)
        yield chunk


def decode_text(content: bytes, path: PathLike) -> str:
    encoding = encoding_of(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise undecodable(path, 1 + content.count(b"\n", 0, error.start), content[error.start], encoding) from None


def undecodable(path: PathLike, line: int, byte: int, encoding: str) -> QajaxError:
    return QajaxError(f"{path}, line {line}: byte {byte:#04x} is not valid {encoding.upper()}. Save the file as UTF-8.")


def read_text(path: PathLike) -> str:
    return decode_text(read_bytes(path), path)


def parse_json(text: str) -> Any:
    """Parses JSON and rejects duplicate keys.

    Bad input raises a `ValueError` that explains the cause. If it is a `json.JSONDecodeError`, it also has the
    position.
    """

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise ValueError(f"the key {quoted(repeated)} appears more than once in one object")
        return mapping

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if text.startswith(("```", "~~~"), error.pos):
            cause = _FENCE_FAULT
        elif text.startswith(("//", "/*", "#", "<!--"), error.pos):
            cause = _COMMENT_FAULT
        error.msg = "not valid JSON: " + ("more follows the first value" if cause == "Extra data" else cause)
        raise
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def json_fault(path: PathLike, error: ValueError) -> QajaxError:
    if isinstance(error, json.JSONDecodeError):
        return QajaxError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg}.")
    return QajaxError(f"{path}: {error}.")


def wrapped_json_fault(path: PathLike, text: str) -> QajaxError | None:
    """Returns the error for JSON that stands in a code fence or behind a comment, and None for any other text."""
    for found, cause in (
        (_JSON_IN_A_FENCE.search(text), _FENCE_FAULT),
        (_JSON_BEHIND_COMMENTS.match(text), _COMMENT_FAULT),
    ):
        if found:
            return json_fault(path, json.JSONDecodeError(f"not valid JSON: {cause}", text, found.start(1)))
    return None


def read_json(path: PathLike) -> Any:
    text = read_text(path)
    if not text.strip():
        raise QajaxError(f"{path}: the file is empty.")
    try:
        return parse_json(text)
    except ValueError as error:
        raise wrapped_json_fault(path, text) or json_fault(path, error) from None
