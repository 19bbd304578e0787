"""Lists, reads, writes and deletes a bucket's objects by URL. All calls to fsspec are in this module.

A passing failure is retried, and any other becomes a `StoreError`. Only a missing object is a `FileNotFoundError`.
"""

import errno
import importlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from qajax.errors import QajaxError, StoreError, first_line, install_command, quoted

log = logging.getLogger(__name__)


class _Service(NamedTuple):
    extra: str
    module: str
    class_name: str


# gcsfs's default class is an experimental one, which also calls a second API that needs permissions of its own.
SERVICES = {"gs": _Service("gcs", "gcsfs.core", "GCSFileSystem"), "s3": _Service("s3", "s3fs", "S3FileSystem")}

_URL = re.compile(f"({'|'.join(SERVICES)})://?")
_PATIENCE_SECONDS, _FIRST_PAUSE, _LONGEST_PAUSE = 600.0, 0.5, 15.0
_PARALLEL_REQUESTS, _LARGEST_IN_MEMORY = 4, 2**23
_LASTING = {errno.EINVAL, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}
"""The codes of a request that the service finds wrong, and of a local disk that is full."""

_answering: dict[str, bool] = {}
"""Whether each bucket that has worked answered its last request. No other is waited for, since it may not exist."""


class Stored(NamedTuple):
    """An object in a bucket."""

    url: str
    size: int
    version: str = ""
    """Changes whenever the object is written. An object that is written only once needs none."""


def url_of(name: object) -> str | None:
    """Returns the URL in a bucket that a string or a path names, if any. A `Path` keeps only one of its two slashes."""
    spelled = (
        name.as_posix() if isinstance(name, PurePath) else os.fspath(name) if isinstance(name, os.PathLike) else name
    )
    if not isinstance(spelled, str) or not (found := _URL.match(spelled)):
        return None
    if not is_safe(path := spelled[found.end() :].rstrip("/")):
        raise QajaxError(f"{spelled}: expected {found[1]}://BUCKET/PATH, with no part that is empty, '.' or '..'.")
    return f"{found[1]}://{path}"


def is_safe(name: str) -> bool:
    """Says whether `name`, as a path on this machine, stays inside the folder that it is joined to."""
    parts = name.split("/")
    return "\0" not in name and ".." not in parts and list(PurePath(name).parts) == parts and not PurePath(name).anchor


def find(url: str) -> dict[str, Stored]:
    """Returns the objects under `url` by their names from there. If `url` is itself an object, its name is ""."""
    try:
        listed = _request(url, "read", lambda system, path: system.find(path, detail=True))
    except FileNotFoundError:
        raise _no_bucket(url) from None
    found, start = {}, url.partition("://")[2]
    for path, facts in listed.items():
        # A cloud's console makes a folder by writing an empty object whose name ends in a slash.
        if facts["type"] != "file" or path.endswith("/") or not f"{path}/".startswith(f"{start}/"):
            continue
        if is_safe(path):
            found[path[len(start) + 1 :]] = _stored(url + path[len(start) :], facts)
        else:
            _warn_once(f"Skipped {quoted(url + path[len(start) :])}: its name is not a plain path.")
    return found


def describe(url: str) -> Stored | None:
    """Returns the object at `url`, if there is one. Unlike `find`, that needs no permission to list the bucket."""
    try:
        facts = _request(url, "read", lambda system, path: system.info(path))
    except FileNotFoundError:
        return find(url).get("")  # This tells a missing bucket from a missing object.
    return _stored(url, facts) if facts["type"] == "file" else None


def read(url: str, limit: int | None = None) -> bytes:
    """Returns an object's content, or its first `limit` bytes."""
    return _request(url, "read", lambda system, path: system.cat_file(path, start=0 if limit else None, end=limit))


def download(url: str, file: Path) -> None:
    _request(url, "read", lambda system, path: system.get_file(path, str(file)))


def write(url: str, content: bytes | Path) -> None:
    """Stores bytes or a local file as an object, which appears whole or not at all."""

    def send(system: Any, path: str) -> None:
        if isinstance(content, Path) and content.stat().st_size > _LARGEST_IN_MEMORY:
            system.put_file(str(content), path)
            return
        whole = content.read_bytes() if isinstance(content, Path) else content
        # gcsfs puts a bare line feed after a small object, and a server can take a last carriage return for part of
        # that. An object that fills a chunk is sent in another way.
        is_ambiguous = url.startswith("gs:") and whole.endswith(b"\r")
        system.pipe_file(path, whole, **({"chunksize": len(whole)} if is_ambiguous else {}))

    try:
        _request(url, "written", send)
    except FileNotFoundError:
        raise _no_bucket(url) from None


def copy(source: str, url: str) -> None:
    """Copies an object within its bucket, without downloading it."""
    _request(url, "written", lambda system, path: system.cp_file(source.partition("://")[2], path))


def delete(url: str) -> None:
    with suppress(FileNotFoundError):
        _request(url, "deleted", lambda system, path: system.rm_file(path))


def for_each(work: Callable[[Any], object], items: Iterable[Any]) -> None:
    """Does `work` on each item, a few at a time, since a request spends most of its time waiting."""
    pool = ThreadPoolExecutor(_PARALLEL_REQUESTS)
    try:
        list(pool.map(work, items))
    except Exception:
        pool.shutdown(cancel_futures=True)  # The caller may be about to delete what the other requests are using.
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _stored(url: str, facts: dict[str, Any]) -> Stored:
    return Stored(url, facts["size"], " ".join(str(facts.get(key)) for key in ("ETag", "generation", "md5Hash")))


def _request(url: str, verb: str, send: Callable[[Any, str], Any]) -> Any:
    """Returns `send(file_system, path)`. The clients retry for some seconds, and this outlasts a longer outage."""
    scheme, _, path = url.partition("://")
    bucket, deadline, pause = _bucket_of(url), None, _FIRST_PAUSE
    while True:
        try:
            result = send(_file_system(scheme, os.getpid()), path)
        except (FileNotFoundError, QajaxError, MemoryError):
            raise
        except Exception as error:  # The two clients and their HTTP libraries share no narrower base.
            cause = str(getattr(error, "strerror", None) or first_line(error)).rstrip(".")
            if _is_refusal(error):
                raise StoreError(
                    f"{url}: cannot be {verb}: permission denied ({cause}). Check this machine's credentials, and "
                    f"what they may do in {bucket}."
                ) from error
            if cause.startswith("Parameter validation failed"):
                raise _no_bucket(url) from error  # The name is one that S3 does not allow.
            if isinstance(error, ValueError) or getattr(error, "errno", None) in _LASTING:
                raise StoreError(f"{url}: cannot be {verb}: {cause}.") from error
            if bucket not in _answering or (deadline and time.monotonic() > deadline):
                _answering.pop(bucket, None)
                raise StoreError(f"{url}: cannot be {verb}, since {bucket} does not answer: {cause}.") from error
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if _answering.get(bucket):
                _answering[bucket] = False
                log.warning(f"{bucket} does not answer ({cause}). Trying for {_PATIENCE_SECONDS / 60:.0f} minutes.")
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        else:
            _answering[bucket] = True
            return result


def _is_refusal(error: Exception) -> bool:
    return (
        isinstance(error, PermissionError)
        or getattr(error, "code", None) == 401
        or str(error).startswith("Forbidden")  # This is how gcsfs reports status 403.
        or "Credentials" in type(error).__name__
    )


def _bucket_of(url: str) -> str:
    return "/".join(url.split("/")[:3])


def _no_bucket(url: str) -> StoreError:
    return StoreError(f"{_bucket_of(url)}: there is no such bucket. Check its name, or create it first.")


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


@cache
def _file_system(scheme: str, process: int) -> Any:
    """Returns a service's client for this `process`, since one does not survive a fork."""
    service = SERVICES[scheme]
    try:
        kind = getattr(importlib.import_module(service.module), service.class_name)
    except ImportError:
        package = service.module.partition(".")[0]
        raise StoreError(f"{scheme}:// needs {package}: {install_command(service.extra)}") from None
    # gcsfs logs a failed request with a traceback. That is dropped, since the error is also raised.
    logging.getLogger("gcsfs").addFilter(lambda record: not record.exc_info)
    # Google's own clients, too, send no credentials to an emulator.
    is_emulated = scheme == "gs" and os.environ.get("STORAGE_EMULATOR_HOST", "default") not in ("", "default")
    # A cached listing would hide another machine's work.
    return kind(use_listings_cache=False, skip_instance_cache=True, **({"token": "anon"} if is_emulated else {}))
