"""A cascade, in which a small reader keeps the windows that it is sure of, and the large one reads the rest.

It is decided for each window alone, so that it serves whatever reads logits, and no window affects another.
"""

import math
from typing import NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from qajax.config import Config
from qajax.data.tokenizers.tokens import NULL_POSITION
from qajax.metrics.threshold import from_json
from qajax.onnx.runner import ReadRow, RowLogits
from qajax.onnx.session import Row
from qajax.tasks.span_qa.decoding import token_spans
from qajax.tasks.span_qa.prediction import NoAnswerScores
from qajax.tasks.span_qa.settings import ReaderSettings


class Cascade(Config):
    least_margin: NonNegativeFloat
    """The small reader keeps a window if its choice leads every other by this much."""
    scale: PositiveFloat
    span_offset: float
    """The small reader's scores are scaled, and its spans' shifted, to compare with the large one's."""
    threshold: float | None
    """The small reader's threshold. It is None if the readers never abstain."""
    answerability_weight: float = Field(ge=0, le=1)
    """The small reader's weight on its answerability head."""


class Choice(NamedTuple):
    """What a reader makes of one window."""

    first: int
    last: int
    """The best span's first and last token, counted from the context's first."""
    score: float
    lead: float
    """How far the best span leads the best that shares no token with it. Other edges of one answer are no doubt."""
    no_answer_score: float

    def margin(self, threshold: float) -> float:
        """Returns the lead of the best span, or of declining, over the next choice."""
        beyond = self.no_answer_score - threshold
        return beyond if beyond > 0 else min(-beyond, self.lead)


def choice_in(row: Row, logits: RowLogits, max_answer_length: int, answerability_weight: float) -> Choice:
    start, end = logits.start[row.context], logits.end[row.context]

    def best(tokens: slice) -> tuple[int, int, float]:
        if not len(start[tokens]):
            return 0, 0, -math.inf
        firsts, lasts, scores = next(token_spans(start[tokens], end[tokens], max_answer_length, 1))
        return int(firsts[0]), int(lasts[0]), float(scores[0])

    first, last, score = best(slice(None))
    rival = max(best(slice(first))[2], best(slice(last + 1, None))[2])
    null = float(logits.start[NULL_POSITION]) + float(logits.end[NULL_POSITION])
    no_answer_score = NoAnswerScores(null - score, logits.unanswerable).weighted(answerability_weight)
    return Choice(first, last, score, score - rival, no_answer_score)


def as_the_large_readers(logits: RowLogits, choice: Choice, cascade: Cascade, threshold: float) -> RowLogits:
    """Returns the small reader's logits on the scale of the large one, whose threshold is `threshold`."""
    own, others = (0.0, 0.0) if cascade.threshold is None or math.isinf(threshold) else (cascade.threshold, threshold)
    no_answer_score = others + cascade.scale * (choice.no_answer_score - own)
    start, end = cascade.scale * logits.start + cascade.span_offset, cascade.scale * logits.end
    # Both parts of the no-answer score are set, so that it is the same whatever their weights.
    start[NULL_POSITION] = no_answer_score + cascade.scale * choice.score + cascade.span_offset - end[NULL_POSITION]
    return RowLogits(start, end, no_answer_score)


def cascaded(small: ReadRow, large: ReadRow, cascade: Cascade, settings: ReaderSettings, threshold: float) -> ReadRow:
    """Returns the function that reads a row with both. `settings` and `threshold` are the large reader's."""

    def read(row: Row) -> RowLogits:
        logits = small(row)
        if not all(np.isfinite(each).all() for each in logits):
            return logits  # The caller reports it.
        choice = choice_in(row, logits, settings.decoding.max_answer_length, cascade.answerability_weight)
        if choice.margin(from_json(cascade.threshold)) < cascade.least_margin:
            return large(row)
        return as_the_large_readers(logits, choice, cascade, threshold)

    return read
