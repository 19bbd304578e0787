"""Measures how strongly a model prefers its answer to other spans and to no answer, over one or more passages."""

import math
from collections.abc import Sequence
from itertools import compress
from operator import not_

from qajax.metrics.squad import same_words
from qajax.tasks.span_qa.prediction import Prediction, Span

_CERTAIN = 30.0


def margin_over_null(span: Span, prediction: Prediction, abstains: bool) -> float:
    """Returns a span's margin over giving no answer, which unlike its raw score is comparable across passages.

    A model that never abstains has no trained no-answer score, so the span's raw score is returned instead.
    """
    return span.score - prediction.spans[0].score - prediction.no_answer_score if abstains else span.score


def evidence(predictions: Sequence[Prediction], abstains: bool, of: tuple[str, float] | None = None) -> float:
    """Returns the model's uncalibrated log-odds for its best span, pooled with spans of the same normalized text.

    `of` gives the text and the margin of another span to judge, which need not be among the predictions' own. The value
    has no parameter that is fitted to the data that calibrates it, so that data can also certify a cut-off on it.
    """
    scores = [margin_over_null(span, each, abstains) for each in predictions for span in each.spans]
    if not scores:
        return -math.inf
    texts = [span.text for each in predictions for span in each.spans]
    text, margin = of or (texts[scores.index(max(scores))], max(scores))
    agrees = same_words(text, texts)
    agreeing = [*compress(scores, agrees)] or [margin]
    others = [*compress(scores, map(not_, agrees)), *[0.0] * abstains]
    return min(max(log_sum_exp(agreeing) - log_sum_exp(others), -_CERTAIN), _CERTAIN)


def log_sum_exp(scores: Sequence[float]) -> float:
    """Returns the log of the sum of the scores' exponentials. The sum is exact, so their order changes nothing."""
    highest = max(scores, default=-math.inf)
    if not math.isfinite(highest):
        return highest
    return highest + math.log(math.fsum([math.exp(score - highest) for score in scores]))
