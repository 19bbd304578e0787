"""The subword tokenizer of transformer readers, which gives each token its exact character offsets."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import tokenizers
from jaxtyping import Int

from qajax.data.batching.pair_batches import PairLayout
from qajax.data.tokenizers.token_cache import cached_tokens
from qajax.data.tokenizers.tokens import Tokens
from qajax.errors import QajaxError, first_line
from qajax.files.reading import PathLike, read_text
from qajax.files.writing import write_text

TOKENIZER_FILE = "tokenizer.json"

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_TEXTS_PER_CALL = 1024  # Texts go in chunks, since `Encoding` objects are many times larger than our arrays.
# This version is part of the token cache's key. Raise it when this module's tokens or offsets change.
_OFFSET_RULES = 1


def without_lone_surrogates(text: str) -> str:
    """Replaces each unpaired surrogate with one U+FFFD, so that character offsets stay the same.

    JSON can hold half of a surrogate pair, but the `tokenizers` library rejects it.
    """
    return _LONE_SURROGATE.sub("\ufffd", text)


class DefinedTokenizer:
    """A tokenizer that a `tokenizer.json` defines. It neither cuts nor pads a text."""

    def __init__(self, definition: str) -> None:
        """Builds the tokenizer from `definition`, the text of that file."""
        self.definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # "[SEP]" or "<|endoftext|>" in a passage is plain text.
        self.vocab_size: int = self._backend.get_vocab_size()

    def save(self, folder: Path) -> None:
        write_text(folder / TOKENIZER_FILE, self.definition)


class SubwordTokenizer(DefinedTokenizer):
    def __init__(self, definition: str) -> None:
        super().__init__(definition)
        self.layout = self._find_layout()

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        return cached_tokens(texts, (str(_OFFSET_RULES), tokenizers.__version__, self.definition), self._encode)

    def _encode(self, texts: Sequence[str]) -> list[Tokens]:
        encoded = []
        for first in range(0, len(texts), _TEXTS_PER_CALL):
            chunk = [without_lone_surrogates(text) for text in texts[first : first + _TEXTS_PER_CALL]]
            encodings = self._backend.encode_batch(chunk, add_special_tokens=False)
            encoded += _as_tokens(chunk, encodings)
        return encoded

    def word_numbers(self, text: str) -> Int[np.ndarray, "tokens"]:
        # Unlike `encode`, this lets other threads run meanwhile.
        (encoding,) = self._backend.encode_batch([without_lone_surrogates(text)], add_special_tokens=False)
        return np.array(encoding.word_ids)

    def _find_layout(self) -> PairLayout:
        """Finds the special tokens around a question and its context by encoding a sample pair."""
        probe = self._backend.encode("a", "b")
        first = [index for index, part in enumerate(probe.sequence_ids) if part == 0]
        second = [index for index, part in enumerate(probe.sequence_ids) if part == 1]
        if not first or not second or first[0] == 0:
            raise ValueError("it puts no [CLS] token before a pair of texts")
        return PairLayout(
            before=probe.ids[: first[0]],
            between=probe.ids[first[-1] + 1 : second[0]],
            after=probe.ids[second[-1] + 1 :],
            context_segment=probe.type_ids[second[0]],
        )


def tokenizer_from(definition: str, source: PathLike) -> SubwordTokenizer:
    """Returns the tokenizer that `definition` describes. An error names `source`."""
    try:
        return SubwordTokenizer(definition)
    except Exception as error:  # `tokenizers` raises bare Exceptions.
        raise QajaxError(f"{source}: not a usable tokenizer: {first_line(error)}") from error


def read_subwords(folder: Path) -> SubwordTokenizer:
    """Reads the tokenizer that `SubwordTokenizer.save` wrote."""
    return tokenizer_from(read_text(folder / TOKENIZER_FILE), folder / TOKENIZER_FILE)


def _as_tokens(texts: Sequence[str], encodings: Sequence[tokenizers.Encoding]) -> list[Tokens]:
    """Returns the texts' tokens as slices of shared arrays, since NumPy is slow on many short arrays."""
    bounds = np.cumsum([0, *map(len, encodings)])
    ids = np.fromiter(chain.from_iterable(each.ids for each in encodings), np.int32)
    offsets = chain.from_iterable(pair for each in encodings for pair in each.offsets)
    starts, ends = np.fromiter(offsets, np.int32).reshape(-1, 2).T
    # This marks the characters that no token covers, in all the texts laid end to end.
    firsts = np.cumsum([0, *map(len, texts)])
    shifts, size = np.repeat(firsts[:-1], np.diff(bounds)), firsts[-1] + 1
    coverage = np.cumsum(np.bincount(starts + shifts, minlength=size) - np.bincount(ends + shifts, minlength=size))
    is_space = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32) == ord(" ")
    (dropped,) = np.nonzero((coverage[:-1] == 0) & ~is_space)

    tokens = [Tokens(ids[first:end], starts[first:end], ends[first:end]) for first, end in pairwise(bounds.tolist())]
    for index in np.unique(np.searchsorted(firsts, dropped, side="right") - 1):
        _claim_dropped_characters(texts[index], tokens[index].starts, tokens[index].ends)
    return tokens


def _claim_dropped_characters(text: str, starts: np.ndarray, ends: np.ndarray) -> None:
    """Widens tokens, in place, over visible characters that normalization left outside every token.

    Otherwise an answer would lose its final combining accent, or the first of two backticks.
    """
    gap_starts, gap_ends = [0, *ends.tolist()], [*starts.tolist(), len(text)]
    for after, (left, right) in enumerate(zip(gap_starts, gap_ends, strict=True)):
        if left >= right or text[left:right].isspace():
            continue
        while left < right and unicodedata.category(text[left]).startswith("M"):
            left += 1
        while left < right and unicodedata.category(text[right - 1])[0] not in "ZC":
            right -= 1
        if after > 0:
            ends[after - 1] = left
        if after < len(starts):
            starts[after] = right
