"""Caches a large data set's tokens on disk, so that later runs need not tokenize it again."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from qajax.data.tokenizers.tokens import Tokens
from qajax.errors import QajaxError
from qajax.files.reading import cache_folder
from qajax.files.writing import atomic_write

log = logging.getLogger(__name__)

_FEWEST_CHARACTERS = 1_000_000  # Less text is tokenized within about a second, so it is not cached.
_MOST_FILES = 24


def cached_tokens(
    texts: Sequence[str], tokenizer: Sequence[str], encode: Callable[[Sequence[str]], list[Tokens]]
) -> list[Tokens]:
    """Returns `encode(texts)`, from the cache if the texts are long enough and have been encoded before.

    `tokenizer` holds strings that identify the tokenizer. They must change whenever `encode` would give other tokens.
    """
    if sum(map(len, texts)) < _FEWEST_CHARACTERS:
        return encode(texts)
    digest = hashlib.sha256()
    for text in (*tokenizer, *texts):
        digest.update(f"{len(text)}:{text}".encode(errors="surrogatepass"))
    path = cache_folder() / "questions" / f"{digest.hexdigest()}.npz"
    try:
        return _read(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        pass
    except (BadZipFile, EOFError, KeyError, OSError, ValueError):
        log.warning(f"{path}: the cached tokens are damaged, and are being made again.")
    encoded = encode(texts)
    with suppress(QajaxError, OSError):  # The cache only saves time, so failing to write it is not an error.
        _write(path, encoded)
        for oldest in sorted(path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime_ns)[:-_MOST_FILES]:
            oldest.unlink()
    return encoded


def _read(path: Path) -> list[Tokens]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        bounds, ids, starts, ends = (arrays[name] for name in ("bounds", *Tokens._fields))
    return [Tokens(ids[first:end], starts[first:end], ends[first:end]) for first, end in pairwise(bounds.tolist())]


def _write(path: Path, encoded: list[Tokens]) -> None:
    ids, starts, ends = map(np.concatenate, zip(*encoded, strict=True))
    bounds = np.cumsum([0, *(len(tokens.ids) for tokens in encoded)])
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The tokens spell out the user's text.
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez(file, bounds=bounds, ids=ids, starts=starts, ends=ends)
