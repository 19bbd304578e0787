"""Stores a corpus on disk as one long, memory-mapped array of tokens, and cuts that array into sequences."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from qajax.data.corpus.sources import Corpus
from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.files.reading import cache_folder
from qajax.files.writing import atomic_write

log = logging.getLogger(__name__)

_CHARACTERS_AT_ONCE, _PIECES_AT_ONCE = 2**18, 2**12
_COUNT_BYTES = 8


class TokenBatch(NamedTuple):
    token_ids: Int[np.ndarray, "batch length+1"]
    """The padded sequences. The inputs are all tokens but the last, and the labels are all but the first."""
    targets: Int[np.ndarray, "batch"]
    """The number of labels in each row that are not padding."""


def token_stream(corpus: Corpus, tokenizer: BytePairTokenizer) -> Int[np.ndarray, "tokens"]:
    """Returns the corpus as a memory-mapped array of token ids, which is written to the cache on first use.

    A boundary token precedes each document, so that even the document's first token is predicted.
    """
    dtype = np.dtype("<u2" if tokenizer.vocab_size <= 2**16 else "<u4")
    name = hashlib.sha256((corpus.summary()["sha256"] + tokenizer.definition).encode()).hexdigest()
    path = cache_folder() / "tokens" / f"{name}.bin"
    if not (count := _stored_count(path, dtype)):
        if path.exists():
            log.warning(f"{path}: the cached tokens are cut short, and are being made again.")
        with atomic_write(path) as partial, partial.open("wb") as file:
            for tokens in _encoded(corpus, tokenizer):
                file.write(tokens.astype(dtype).tobytes())
                count += len(tokens)
            file.write(count.to_bytes(_COUNT_BYTES, "little"))
    return np.memmap(path, dtype, "r", shape=count)


def sequence_starts(tokens: int, length: int, limit: int | None) -> Int[np.ndarray, "sequences"]:
    """Returns the start offsets of sequences that together predict every token but the first exactly once.

    With `limit`, at most that many are kept, evenly spaced. The last sequence of the stream may be short.
    """
    count = -(-(tokens - 1) // length)
    kept = min(limit or count, count)
    return np.arange(kept) * count // kept * length


def sequences_at(stream: Int[np.ndarray, "tokens"], starts: Sequence[int], rows: int, length: int) -> TokenBatch:
    """Returns a batch of the sequences at the offsets `starts`, padded with zeros to `rows` rows."""
    batch = TokenBatch(np.zeros((rows, length + 1), np.int32), np.zeros(rows, np.int32))
    for row, start in enumerate(starts):
        tokens = stream[start : start + length + 1]
        batch.token_ids[row, : len(tokens)], batch.targets[row] = tokens, len(tokens) - 1
    return batch


def _stored_count(path: Path, dtype: np.dtype) -> int:
    """Returns the token count stored at the end of a cache file, or 0 if the file is missing or has the wrong size."""
    size = path.stat().st_size - _COUNT_BYTES if path.is_file() else 0
    if size <= 0:
        return 0
    count = int(np.fromfile(path, "<u8", offset=size)[0])
    return count if count * dtype.itemsize == size else 0


def _encoded(corpus: Corpus, tokenizer: BytePairTokenizer) -> Iterator[Int[np.ndarray, "tokens"]]:
    def encode(pieces: list[tuple[int, str]]) -> Iterator[np.ndarray]:
        for (place, _), tokens in zip(pieces, tokenizer.encode([text for _, text in pieces]), strict=True):
            yield tokens if place else np.concatenate([[tokenizer.boundary], tokens])

    waiting, size = [], 0
    for place, text in (each for document in corpus.documents() for each in enumerate(document)):
        waiting.append((place, text))
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE or len(waiting) >= _PIECES_AT_ONCE:
            yield from encode(waiting)
            waiting, size = [], 0
    yield from encode(waiting)
