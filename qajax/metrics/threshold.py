"""Choosing the no-answer threshold that a model is deployed with."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

_MARGIN = 1.0  # How far past the last score a threshold goes when it has no neighbour on that side.


class Tuned(NamedTuple):
    threshold: float
    """Abstain when the no-answer score is above it."""
    f1: float
    """In percent, at the stated rate of unanswerable questions."""


def tune_threshold(
    no_answer_scores: Float[np.ndarray, "questions"],
    f1_if_answered: Float[np.ndarray, "questions"],
    is_answerable: Bool[np.ndarray, "questions"],
    unanswerable_rate: float | None = None,
) -> Tuned:
    """The threshold with the best F1, midway between two distinct scores.

    `unanswerable_rate` reweights the questions to the mix expected in use. An infinite score marks a
    question with no span to offer, on which the model abstains whatever the threshold.
    """
    weights = np.full(len(is_answerable), 1 / len(is_answerable))
    if unanswerable_rate is not None and 0 < is_answerable.sum() < len(is_answerable):
        weights = np.where(
            is_answerable,
            (1 - unanswerable_rate) / is_answerable.sum(),
            unanswerable_rate / (~is_answerable).sum(),
        )

    has_span = np.isfinite(no_answer_scores)
    levels, level_of = np.unique(no_answer_scores[has_span], return_inverse=True)
    gains = np.bincount(level_of, (weights * (f1_if_answered - ~is_answerable))[has_span], len(levels))
    # f1[k]: answer at the k lowest levels, abstain above them.
    f1 = 100 * (weights[~is_answerable].sum() + np.concatenate([[0.0], np.cumsum(gains)]))
    if is_answerable.all() or not len(levels):
        return Tuned(math.inf, float(f1[-1]))  # Nothing here shows when to abstain.
    cuts = np.concatenate([[levels[0] - _MARGIN], (levels[:-1] + levels[1:]) / 2, [levels[-1] + _MARGIN]])
    # Of equally good cuts, the middle one is the safest on new data.
    (best,) = np.nonzero(np.isclose(f1, f1.max(), rtol=0, atol=1e-9))
    chosen = best[len(best) // 2]
    return Tuned(float(cuts[chosen]), float(f1[chosen]))


def to_json(threshold: float) -> float | None:
    """JSON has no infinity, so a model that never abstains stores null."""
    return None if threshold == math.inf else threshold


def from_json(stored: float | None) -> float:
    return math.inf if stored is None else float(stored)
