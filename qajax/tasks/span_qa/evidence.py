"""How strongly a model prefers its answer to every other, and to none, over one passage or several."""

import math
from collections.abc import Sequence

import numpy as np

from qajax.metrics.squad import normalized_words
from qajax.tasks.span_qa.prediction import Prediction, Span

_CERTAIN = 30.0


def support(span: Span, prediction: Prediction, abstains: bool) -> float:
    """A span's lead over giving no answer. Unlike its own score, that compares across passages.

    A model that always answers has no such score to lead, and its spans' own must do.
    """
    return span.score - prediction.spans[0].score - prediction.no_answer_score if abstains else span.score


def evidence(predictions: Sequence[Prediction], abstains: bool) -> float:
    """The model's own log-odds for its best span. Spans that would be scored as the same answer count for it.

    Nothing in it is fitted, so the data that calibrates it can also certify a cut-off on it.
    """
    spans = [(support(span, each, abstains), span.text) for each in predictions for span in each.spans]
    if not spans:
        return -math.inf
    best = normalized_words(max(spans, key=lambda pair: pair[0])[1])
    agreeing: list[float] = []
    others = [0.0 if abstains else -math.inf]
    for score, text in spans:
        (agreeing if normalized_words(text) == best else others).append(score)
    return float(np.clip(np.logaddexp.reduce(agreeing) - np.logaddexp.reduce(others), -_CERTAIN, _CERTAIN))
