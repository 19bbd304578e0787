"""Builds the batches of transformer readers, in which the question and the context form one sequence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from qajax.data.tokenizers.tokens import NULL_POSITION, InputRow


class PairBatch(NamedTuple):
    token_ids: Int[np.ndarray, "batch length"]
    segment_ids: Int[np.ndarray, "batch length"]
    is_token: Bool[np.ndarray, "batch length"]
    can_point: Bool[np.ndarray, "batch length"]
    """True where an answer may start or end: at the context's tokens and at the null position."""
    answer: Int[np.ndarray, "batch 2"]
    """The positions of the answer's first and last token. Both are `NULL_POSITION` if the row has no answer."""
    weight: Float[np.ndarray, "batch"]
    """Each row's weight: 1 for a real row, and 0 for a padding row."""

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return self.token_ids, self.segment_ids, self.is_token


class PairLayout(NamedTuple):
    """The special tokens around a question and a context: `[CLS] question [SEP] context [SEP]`."""

    before: list[int]
    between: list[int]
    after: list[int]
    context_segment: int

    def context_offset(self, question_length: int) -> int:
        return len(self.before) + question_length + len(self.between)

    def overhead(self, question_length: int) -> int:
        return self.context_offset(question_length) + len(self.after)

    def stack(self, rows: Sequence[InputRow | None], length: int, max_question_length: int) -> PairBatch:
        shape = len(rows), length
        batch = PairBatch(
            token_ids=np.zeros(shape, np.int32),
            segment_ids=np.zeros(shape, np.int32),
            is_token=np.zeros(shape, bool),
            can_point=np.zeros(shape, bool),
            answer=np.full((len(rows), 2), NULL_POSITION, np.int32),
            weight=np.zeros(len(rows), np.float32),
        )
        for index, row in enumerate(rows):
            if not row:
                continue
            ids = np.concatenate([self.before, row.question, self.between, row.context, self.after])
            offset = self.context_offset(len(row.question))
            batch.token_ids[index, : len(ids)] = ids
            batch.segment_ids[index, offset : len(ids)] = self.context_segment
            batch.is_token[index, : len(ids)] = True
            batch.can_point[index, offset : offset + len(row.context)] = batch.can_point[index, NULL_POSITION] = True
            batch.answer[index] = row.answer or NULL_POSITION
            batch.weight[index] = 1
        return batch
