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
        # An accelerator waits for this, so it works on whole arrays and not row by row.
        real = [row for row in rows if row]
        sizes = [(len(row.question), len(row.context), 1) if row else (0, 0, 0) for row in rows]
        questions, contexts, is_real = np.array(sizes, np.int32).reshape(-1, 3).T[..., None]
        offsets = (questions + self.context_offset(0)) * is_real
        positions = np.arange(length, dtype=np.int32)
        is_question, is_before_end = positions < offsets, positions < offsets + contexts
        is_token = positions < offsets + contexts + len(self.after) * is_real

        token_ids = np.zeros(is_token.shape, np.int32)
        before, between, after = (np.array(ids, np.int32) for ids in (self.before, self.between, self.after))
        if real:
            token_ids[is_token] = np.concatenate(
                [part for row in real for part in (before, row.question, between, row.context, after)]
            )
        can_point = is_before_end & ~is_question
        can_point[:, NULL_POSITION] = is_token[:, NULL_POSITION]
        answer = [(row and row.answer) or (NULL_POSITION, NULL_POSITION) for row in rows]
        return PairBatch(
            token_ids=token_ids,
            segment_ids=(is_token & ~is_question) * np.int32(self.context_segment),
            is_token=is_token,
            can_point=can_point,
            answer=np.array(answer, np.int32).reshape(-1, 2),
            weight=is_real[:, 0].astype(np.float32),
        )
