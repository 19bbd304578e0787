"""Measures how strongly a model prefers its answer to other spans and to no answer, over one or more passages."""

import math
from collections.abc import Sequence

import numpy as np

from qajax.metrics.squad import normalized_words
from qajax.tasks.span_qa.prediction import Prediction, Span

_CERTAIN = 30.0


def margin_over_null(span: Span, prediction: Prediction, abstains: bool) -> float:
    """Returns a span's margin over giving no answer, which unlike its raw score is comparable across passages.

    A model that never abstains has no trained no-answer score, so the span's raw score is returned instead.
    """
    return span.score - prediction.spans[0].score - prediction.no_answer_score if abstains else span.score


def evidence(predictions: Sequence[Prediction], abstains: bool) -> float:
    """Returns the model's uncalibrated log-odds for its best span, pooled with spans of the same normalized text.

    The value has no fitted parameter, so the data that calibrates it can also certify a cut-off on it.
    """
    spans = [(margin_over_null(span, each, abstains), span.text) for each in predictions for span in each.spans]
    if not spans:
        return -math.inf
    best = normalized_words(max(spans, key=lambda pair: pair[0])[1])
    agreeing: list[float] = []
    others = [0.0 if abstains else -math.inf]
    for score, text in spans:
        (agreeing if normalized_words(text) == best else others).append(score)
    return float(np.clip(np.logaddexp.reduce(agreeing) - np.logaddexp.reduce(others), -_CERTAIN, _CERTAIN))
