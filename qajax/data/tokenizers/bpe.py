"""Byte-pair encoding (Sennrich et al. 2016), as GPT and GPT-2 apply it."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
import tokenizers
from jaxtyping import Int
from pydantic import NonNegativeInt
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from qajax.config import Config
from qajax.data.tokenizers.subwords import DefinedTokenizer, without_lone_surrogates

log = logging.getLogger(__name__)

BytePairVariant = Literal["lowercase", "bytes"]
"""The kind of BPE: `lowercase` is GPT's, over lower-cased words; `bytes` is GPT-2's lossless byte-level BPE."""

_END_OF_TEXT, _END_OF_WORD, _UNKNOWN = "<|endoftext|>", "</w>", "<unk>"


class BytePairConfig(Config):
    kind: BytePairVariant = "lowercase"
    """The tokenizer: `lowercase` is the GPT paper's BPE, and `bytes` is lossless byte-level BPE."""
    merges: NonNegativeInt = 40_000
    """The number of BPE merges to learn for a new vocabulary."""


class BytePairTokenizer(DefinedTokenizer):
    """Converts between text and a language model's token ids."""

    def __init__(self, definition: str) -> None:
        super().__init__(definition)
        backend = self._backend
        self.is_lossless = backend.normalizer is None and isinstance(backend.pre_tokenizer, pre_tokenizers.ByteLevel)
        self.end_of_text: int | None = backend.token_to_id(_END_OF_TEXT)
        # OpenAI's GPT has no end-of-text token, so its line-break token is the closest substitute.
        candidates = (self.end_of_text, backend.token_to_id(f"\n{_END_OF_WORD}"), 0)
        self.boundary: int = next(token for token in candidates if token is not None)
        """The id of the token that is put before each document."""

    @classmethod
    def from_tables(cls, kind: BytePairVariant, vocabulary: dict[str, int], merges: Iterable[Sequence[str]]) -> Self:
        backend = _pipeline(kind, vocab=vocabulary, merges=[tuple(pair) for pair in merges])
        backend.add_special_tokens([token for token in _special_tokens(kind) if token in vocabulary])
        return cls(backend.to_str())

    def encode(self, texts: Sequence[str]) -> list[Int[np.ndarray, "tokens"]]:
        encodings = self._backend.encode_batch_fast([*map(without_lone_surrogates, texts)], add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def decode(self, token_ids: Iterable[int]) -> str:
        return self._backend.decode([*map(int, token_ids)], skip_special_tokens=False)


def train_tokenizer(kind: BytePairVariant, merges: int, read_texts: Callable[[], Iterable[str]]) -> BytePairTokenizer:
    """Learns up to `merges` BPE merges from the texts that `read_texts` yields.

    The same texts always give the same ids. Memory grows with the number of distinct words, not with the corpus.
    """

    def learn(symbols: Sequence[str], size: int) -> dict[str, Any]:
        backend = _pipeline(kind)
        # Passing the symbols as special tokens fixes their ids. The trainer would number them in a random order, and it
        # uses the ids to break ties between merges.
        trainer = trainers.BpeTrainer(
            vocab_size=size, special_tokens=list(symbols), show_progress=False, **_word_ending(kind)
        )
        backend.train_from_iterator(map(without_lone_surrogates, read_texts()), trainer)
        return json.loads(backend.to_str())["model"]

    alphabet = pre_tokenizers.ByteLevel.alphabet() if kind == "bytes" else learn([], 0)["vocab"]
    symbols = [*_special_tokens(kind), *sorted(alphabet)]
    learned = learn(symbols, len(symbols) + merges)
    if len(learned["merges"]) < merges:
        log.warning(f"The training text has pairs for only {len(learned['merges']):,} of the {merges:,} merges.")
    return BytePairTokenizer.from_tables(kind, learned["vocab"], learned["merges"])


def _special_tokens(kind: BytePairVariant) -> list[str]:
    return [_END_OF_TEXT] if kind == "bytes" else [_UNKNOWN, _END_OF_TEXT]


def _word_ending(kind: BytePairVariant) -> dict[str, Any]:
    return {} if kind == "bytes" else {"end_of_word_suffix": _END_OF_WORD}


def _pipeline(kind: BytePairVariant, **tables: Any) -> tokenizers.Tokenizer:
    if kind == "bytes":
        backend = tokenizers.Tokenizer(models.BPE(**tables))
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        return backend
    # As in transformers, BERT's normalizer and pre-tokenizer replace the ftfy and spaCy of the GPT paper.
    backend = tokenizers.Tokenizer(models.BPE(unk_token=_UNKNOWN, **_word_ending(kind), **tables))
    backend.normalizer = normalizers.BertNormalizer(lowercase=True)
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.BertPreTokenizer(), decoders.BPEDecoder(_END_OF_WORD)
    return backend
