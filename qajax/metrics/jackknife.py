"""Estimates the sampling error of a score that is not a mean, such as a correlation, by the grouped jackknife."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool

from qajax.metrics.paired import CONFIDENCE, widened

_GROUPS, _RUNS = 100, 20


class Jackknife(NamedTuple):
    pseudo_values: list[float]
    """One pseudo-value per group of examples (Tukey 1958). They average to the score, and vary as if independent."""

    def interval(self, lowest: float = 0.0, highest: float = math.inf, count: int | None = None) -> list[float] | None:
        """Returns the 95% Student's t interval of a score that runs from `lowest` to `highest`.

        For a bounded score, `count` examples give the interval a least width, even if all groups agree. It returns
        None if there are fewer than two groups, or if they agree and there is no least width.
        """
        values = np.array(self.pseudo_values)
        if len(values) < 2:
            return None
        error = values.std(ddof=1) / np.sqrt(len(values))
        half_width = float(scipy.special.stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2) * error)
        if (margin := widened(half_width, count, highest - lowest)) is None:
            return None
        return np.clip(values.mean() + np.array([-margin, margin]), lowest, highest).tolist()


def grouped_jackknife(
    score: Callable[[Bool[np.ndarray, "examples"]], float], count: int, contiguous: bool
) -> Jackknife:
    """Returns the jackknife of `score` over `count` examples. `score` takes a mask of the examples to keep.

    Groups are random, or contiguous if `contiguous` is set. Set it where neighbouring examples are alike, as in a book.
    """
    groups, whole = min(_RUNS if contiguous else _GROUPS, count), score(np.ones(count, bool))
    if groups < 2:
        return Jackknife([whole])
    group_of = (
        np.arange(count) * groups // count if contiguous else np.random.default_rng(0).permutation(count) % groups
    )
    without = np.array([score(group_of != group) for group in range(groups)])
    return Jackknife((whole - (groups - 1) * (without - without.mean())).tolist())
