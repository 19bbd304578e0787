"""Turns each example into token sequences with GPT's input transformations (Radford et al. 2018, section 3.3)."""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from qajax.data.sentences.examples import ExampleSet
from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.errors import first_few

log = logging.getLogger(__name__)

SentenceTaskName = Literal["classification", "entailment", "similarity", "multiple_choice"]
TokenIds = Int[np.ndarray, "tokens"]

SPECIAL_TOKENS = 3
"""The number of special tokens: start, delimiter and extract. Their ids follow the vocabulary's, in that order."""

_EXAMPLES_AT_ONCE = 1024


class SentenceBatch(NamedTuple):
    token_ids: Int[np.ndarray, "batch sequences length"]
    lengths: Int[np.ndarray, "batch sequences"]
    target: Float[np.ndarray, "batch"]


def transform(family: SentenceTaskName, parts: Sequence[TokenIds]) -> list[Sequence[TokenIds]]:
    """Returns, for each of an example's input sequences, the one or two token arrays that go into it.

    For multiple choice, `parts` is the context followed by the options.
    """
    match family:
        case "classification" | "entailment":
            return [parts]
        case "similarity":
            return [parts, parts[::-1]]
        case "multiple_choice":
            return [(parts[0], option) for option in parts[1:]]


def joined(parts: Sequence[TokenIds], vocab_size: int, max_length: int) -> TokenIds:
    """Joins one or two parts into a sequence of at most `max_length` tokens, including the special tokens.

    Parts are truncated at their ends, the longer one first. A part keeps the same tokens in either order.
    """
    start, delimiter, extract = ([vocab_size + number] for number in range(SPECIAL_TOKENS))
    if len(parts) == 1:
        return np.concatenate([start, parts[0][: max_length - 2], extract]).astype(np.int32)
    (first, second), room = parts, max_length - 3
    kept = max(room // 2, room - min(len(first), len(second)))
    return np.concatenate([start, first[:kept], delimiter, second[:kept], extract]).astype(np.int32)


class TokenizedExamples:
    """A set of examples as token sequences, ready to batch. `shortened` has the ids of the truncated examples."""

    def __init__(
        self, data: ExampleSet, family: SentenceTaskName, tokenizer: BytePairTokenizer, vocab_size: int, max_length: int
    ) -> None:
        self.sequences: list[list[TokenIds]] = []
        self.shortened: list[str] = []
        for first in range(0, len(data.examples), _EXAMPLES_AT_ONCE):
            examples = data.examples[first : first + _EXAMPLES_AT_ONCE]
            texts = [(" ".join(each.texts), *each.options) if each.options else each.texts for each in examples]
            encoded = iter(tokenizer.encode([text for each in texts for text in each]))
            for example, own in zip(examples, texts, strict=True):
                whole = transform(family, [next(encoded) for _ in own])
                self.sequences.append([joined(parts, vocab_size, max_length) for parts in whole])
                if any(sum(map(len, parts)) + len(parts) + 1 > max_length for parts in whole):
                    self.shortened.append(example.id)
        self.lengths = np.array([max(map(len, each)) for each in self.sequences])
        self._most_sequences = max(map(len, self.sequences))
        if self.shortened:
            log.warning(
                f"{data.source}: {len(self.shortened):,} of {len(data.examples):,} examples are cut to {max_length} "
                f"tokens ({first_few(self.shortened)})."
            )

    def batch(
        self, indices: Sequence[int], rows: int, length: int, targets: Float[np.ndarray, "examples"] | None = None
    ) -> SentenceBatch:
        shape = rows, self._most_sequences
        batch = SentenceBatch(
            np.zeros((*shape, length), np.int32), np.zeros(shape, np.int32), np.zeros(rows, np.float32)
        )
        for row, index in enumerate(indices):
            batch.target[row] = 0 if targets is None else targets[index]
            for place, sequence in enumerate(self.sequences[index]):
                batch.token_ids[row, place, : len(sequence)], batch.lengths[row, place] = sequence, len(sequence)
        return batch
