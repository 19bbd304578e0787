"""The arrays that a recurrent reader takes: the question and the context apart, word by word.

GloVe is frozen, so its vectors are inputs rather than parameters. They need no optimizer state, stay out of
checkpoints, and may be looked up for any word at any time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from qajax.data.tokenizers.tokens import NULL_POSITION, InputRow

MAX_CHARACTERS = 16
# Among both learned words and characters, 0 means none.
UNKNOWN, SEPARATOR = 1, 2
RESERVED_CHARACTERS, RESERVED_WORDS = 2, 3

WORD = np.dtype([("glove", np.int32), ("learned", np.int32), ("characters", np.uint16, MAX_CHARACTERS)])
"""One word. `glove` counts rows from 1, so that a record of zeros is padding."""

_SEPARATOR = np.array([(0, SEPARATOR, 0)], WORD)


class Words(NamedTuple):
    """The arrays are NumPy's in a batch, and JAX's inside a model."""

    glove: Float[Any, "batch length width"]
    """Zero for a word that GloVe lacks."""
    learned_ids: Int[Any, "batch length"]
    """Zero for a word that GloVe has."""
    character_ids: Int[Any, "batch length characters"]
    is_word: Bool[Any, "batch length"]
    """False at padding and at separators."""


class WordBatch(NamedTuple):
    context: Words
    question: Words
    answer: Int[np.ndarray, "batch 2"]
    weight: Float[np.ndarray, "batch"]
    """0 for the rows that only fill up a batch."""

    @property
    def inputs(self) -> tuple[Words, Words]:
        return self.context, self.question

    @property
    def can_point(self) -> Bool[np.ndarray, "batch length"]:
        return self.context.is_word | (np.arange(self.context.is_word.shape[-1]) == NULL_POSITION)


@dataclass(frozen=True, eq=False)
class WordLayout:
    """A separator goes before the context. It holds the null position, and only DocQA's merge mode reads it."""

    vectors: Float[np.ndarray, "words width"]

    def context_offset(self, question_length: int) -> int:
        return len(_SEPARATOR)

    def overhead(self, question_length: int) -> int:
        return len(_SEPARATOR)

    def stack(self, rows: Sequence[InputRow | None], length: int, max_question_length: int) -> WordBatch:
        contexts, questions = np.zeros((len(rows), length), WORD), np.zeros((len(rows), max_question_length), WORD)
        answer = np.full((len(rows), 2), NULL_POSITION, np.int32)
        for index, row in enumerate(rows):
            if row:
                contexts[index, 0] = _SEPARATOR[0]
                contexts[index, 1 : 1 + len(row.context)] = row.context
                questions[index, : len(row.question)] = row.question
                answer[index] = row.answer or NULL_POSITION
        weight = np.array([row is not None for row in rows], np.float32)
        return WordBatch(self._words(contexts), self._words(questions), answer, weight)

    def _words(self, records: np.ndarray) -> Words:
        has_vector = records["glove"] > 0
        glove = np.zeros((*records.shape, self.vectors.shape[1]), np.float32)
        glove[has_vector] = self.vectors[records["glove"][has_vector] - 1]
        characters = records["characters"].astype(np.int32)
        return Words(glove, records["learned"].copy(), characters, characters[..., 0] > 0)


def merged(first: InputRow, second: InputRow) -> InputRow:
    """Two paragraphs of one question as one row, with a separator before each."""
    shift = len(first.context) + len(_SEPARATOR)
    answer = (second.answer[0] + shift, second.answer[1] + shift) if second.answer else first.answer
    return InputRow(first.question, np.concatenate([first.context, _SEPARATOR, second.context]), answer)
