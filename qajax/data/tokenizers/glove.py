"""Finds or downloads word vectors, caches a parsed copy, and saves them with a model."""

import hashlib
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from qajax.data.tokenizers.glove_text import parse_vectors
from qajax.errors import QajaxError, first_line, whole_message
from qajax.files.buckets.client import url_of
from qajax.files.buckets.copies import local_copy
from qajax.files.checksums import checksums_of
from qajax.files.reading import cache_folder, is_file, located, read_json
from qajax.files.writing import atomic_write, write_json
from qajax.terminal.progress_bars import hiding_download_bars

log = logging.getLogger(__name__)

VECTORS_FILE, WORDS_FILE = "glove.npy", "glove.json"

_HUB_FILE = re.compile(r"hf:(?P<repository>[^/]+/[^/]+)/(?P<file>[^@]+)(?:@(?P<revision>.+))?")


@dataclass(frozen=True, eq=False)
class Glove:
    words: list[str]
    vectors: Float[np.ndarray, "words width"]

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def save(self, folder: Path) -> None:
        with atomic_write(folder / VECTORS_FILE) as partial, partial.open("wb") as file:
            np.save(file, self.vectors, allow_pickle=False)
        write_json(folder / WORDS_FILE, self.words)


def open_saved_glove(folder: Path) -> Glove:
    """Opens the vectors that `Glove.save` wrote. They are memory-mapped, since a text needs few of them."""
    words, path = read_json(folder / WORDS_FILE), folder / VECTORS_FILE
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        raise QajaxError(f"{folder / WORDS_FILE}: expected a list of words.")
    try:
        vectors = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise QajaxError(f"{path}: the word vectors cannot be read: {first_line(error)}") from error
    if vectors.ndim != 2 or len(vectors) != len(words) or vectors.dtype != np.float32:
        raise QajaxError(f"{path}: does not hold one float32 vector for each word in {WORDS_FILE}.")
    return Glove(words, vectors)


def read_glove(source: str) -> Glove:
    """Reads word vectors from `source`, and caches the parsed result for later runs.

    `source` is a path, a bucket's URL or `hf:OWNER/NAME/FILE[@REVISION]`. Appending `#MEMBER` selects a file
    inside a zip archive.
    """
    path, member = _locate(source)
    status = path.stat()
    identity = ascii([str(path.resolve()), member, status.st_size, status.st_mtime_ns])
    if url_of(source):  # Each process has a copy of its own, so only the content is the same next time.
        identity = ascii([checksums_of(path.parent, [path.name]), member])
    cached = cache_folder() / "glove" / hashlib.sha256(identity.encode()).hexdigest()[:32]
    if (cached / WORDS_FILE).is_file():
        try:
            return open_saved_glove(cached)
        except QajaxError:
            log.warning(f"{cached}: this parsed copy of {source} is damaged, so it is made again.")

    log.info(f"Parsing {source}. Later runs reuse the result.")
    glove = Glove(*parse_vectors(path, member, source))
    try:
        glove.save(cached)
    except QajaxError as error:
        log.warning(f"{error} The word vectors will be parsed again next time.")
    return glove


def _locate(source: str) -> tuple[Path, str]:
    """Returns the local path of `source`, downloading it if necessary, and its zip member ("" if it names none)."""
    name, member = source, ""
    if "#" in source and (source.startswith("hf:") or not is_file(source)):
        name, _, member = source.rpartition("#")
    if name.startswith("hf:"):
        return _download(name), member
    path = local_copy(located(name))
    if not path.is_file():
        cause = "is a folder. data.glove names one file of word vectors" if path.is_dir() else "no such file"
        raise QajaxError(f"{name}: {cause}.")
    return path, member


def _download(name: str) -> Path:
    parts = _HUB_FILE.fullmatch(name)
    if not parts:
        raise QajaxError(f"{name}: expected hf:OWNER/NAME/FILE[@REVISION], as in hf:stanfordnlp/glove/glove.6B.zip.")

    import huggingface_hub.utils  # Imported here, since only vectors from the Hub need it.

    try:
        with hiding_download_bars(huggingface_hub.utils):
            return Path(huggingface_hub.hf_hub_download(parts["repository"], parts["file"], revision=parts["revision"]))
    except Exception as error:  # HTTP, offline and cache errors share no narrower base.
        raise QajaxError(
            f"{name}: cannot be fetched from the Hugging Face Hub ({whole_message(error).rstrip('.')}). "
            "Set data.glove to a file of word vectors on this machine."
        ) from error
