"""Chooses the no-answer threshold that a model is deployed with."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

CAUTION = 1.0
"""The number of standard errors that `adjust_threshold` subtracts from a threshold's gain in F1.

`benchmarks/quality/holdout_rules.py` compares it with other values and other rules.
"""
_MARGIN = 1.0  # How far past the last score a threshold goes when it has no neighbour on that side.


class Tuned(NamedTuple):
    threshold: float
    """The model abstains when its no-answer score is above this value."""
    f1: float
    """The F1 at that threshold, in percent, with the questions reweighted to `unanswerable_rate` if one was given."""


def tune_threshold(
    no_answer_scores: Float[np.ndarray, "questions"],
    f1_if_answered: Float[np.ndarray, "questions"],
    is_answerable: Bool[np.ndarray, "questions"],
    unanswerable_rate: float | None = None,
) -> Tuned:
    """Returns the threshold with the best F1, placed midway between two distinct no-answer scores, and that F1.

    `unanswerable_rate` reweights the questions to the mix expected in use. An infinite score marks a
    question with no span to offer, on which the model abstains whatever the threshold.
    """
    weights = question_weights(is_answerable, unanswerable_rate)
    has_span = np.isfinite(no_answer_scores)
    levels, level_of = np.unique(no_answer_scores[has_span], return_inverse=True)
    gains = np.bincount(level_of, (weights * (f1_if_answered - ~is_answerable))[has_span], len(levels))
    # f1[k] is the F1 from answering at the k lowest distinct scores and abstaining above them.
    f1 = 100 * (weights[~is_answerable].sum() + np.concatenate([[0.0], np.cumsum(gains)]))
    if is_answerable.all() or not len(levels):
        return Tuned(math.inf, float(f1[-1]))  # The data cannot show when to abstain.
    cuts = np.concatenate([[levels[0] - _MARGIN], (levels[:-1] + levels[1:]) / 2, [levels[-1] + _MARGIN]])
    # Of equally good cuts, the middle one is the safest on new data.
    (best,) = np.nonzero(np.isclose(f1, f1.max(), rtol=0, atol=1e-9))
    chosen = best[len(best) // 2]
    return Tuned(float(cuts[chosen]), float(f1[chosen]))


def adjust_threshold(
    start: float,
    no_answer_scores: Float[np.ndarray, "questions"],
    f1_if_answered: Float[np.ndarray, "questions"],
    is_answerable: Bool[np.ndarray, "questions"],
    unanswerable_rate: float | None = None,
    caution: float = CAUTION,
) -> float:
    """Returns a threshold that moves away from `start` only as far as the data supports.

    Each other threshold is credited with its gain in F1 over `start`, less `caution` standard errors of that gain.
    If the questions are all answerable or all unanswerable, they cannot show when to abstain, and `start` is returned.
    """
    has_span = np.isfinite(no_answer_scores)
    if is_answerable.all() or not is_answerable.any() or not has_span.any():
        return start
    gains = (question_weights(is_answerable, unanswerable_rate) * (f1_if_answered - ~is_answerable))[has_span]
    levels, level_of = np.unique(no_answer_scores[has_span], return_inverse=True)
    # Entry k is for answering at the k lowest levels, and `current` is the entry that `start` gives.
    totals, squares = (np.append(0, np.cumsum(np.bincount(level_of, each))) for each in (gains, gains**2))
    current = int(np.searchsorted(levels, start, side="right"))
    credit = totals - totals[current] - caution * np.sqrt(np.abs(squares - squares[current]))
    (best,) = np.nonzero(credit > credit.max() - 1e-9)
    chosen = min(best.tolist(), key=lambda entry: abs(entry - current))
    if chosen == current:
        return start
    # The threshold moves only just past the last score that it crosses, since there is no data in the gap beyond.
    edges = np.concatenate([[-math.inf], levels, [math.inf]])
    below, above = edges[chosen], edges[chosen + 1]
    step = min((above - below) / 2, _MARGIN)
    return float(below + step if chosen > current else above - step)


def question_weights(
    is_answerable: Bool[np.ndarray, "questions"], unanswerable_rate: float | None
) -> Float[np.ndarray, "questions"]:
    """Returns question weights that sum to 1. The unanswerable ones sum to `unanswerable_rate`, if it is given."""
    if unanswerable_rate is None or is_answerable.all() or not is_answerable.any():
        return np.full(len(is_answerable), 1 / len(is_answerable))
    answerable, unanswerable = is_answerable.sum(), (~is_answerable).sum()
    return np.where(is_answerable, (1 - unanswerable_rate) / answerable, unanswerable_rate / unanswerable)


def to_json(threshold: float) -> float | None:
    """Returns `threshold` as it is stored in JSON, which has no infinity: None for a model that never abstains."""
    return None if threshold == math.inf else threshold


def from_json(stored: float | None) -> float:
    return math.inf if stored is None else float(stored)
