"""Defines `Curves`, which turn a finder's log-odds into confidences, and so decide what a cell holds."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qajax.config import Config
from qajax.extraction.finding.sentences import Found
from qajax.metrics.calibration import sigmoid

MOST_FOUND = 20
"""The most places that a cell lists, as values and candidates together."""
# A further value raises F1 if it is right more often than half that F1.
_LEAST_FURTHER = 0.35


class Verdict(NamedTuple):
    found: Sequence[Found]
    confidences: Sequence[float]
    values: int
    """How many of the first places are values. With none, the field is absent."""
    confidence: float
    """The confidence that the first value is right, or else that the field is absent."""


class Curves(Config):
    """The weights of three logistic regressions. Their inputs are those of `first_inputs` and `further_inputs`."""

    right: tuple[float, float]
    """For the chance that the best place is right."""
    absent: tuple[float, float]
    """For the chance that the document lacks the field. The rest is that it has it somewhere else."""
    further: tuple[float, float, float]
    """For the chance that another place is a further value."""

    def verdict(self, found: Sequence[Found], several: bool) -> Verdict:
        """Fills the cell if its best place is likelier to be right than the field is to be absent."""
        if not found:
            return Verdict((), (), 0, 0.5)
        right, absent = (float(sigmoid(first_inputs(found) @ weights)) for weights in (self.right, self.absent))
        confidences = [*accumulate([right, *sigmoid(further_inputs(found) @ self.further).tolist()], min)]
        if right < absent:
            return Verdict(found, confidences, 0, min(absent, 1 - right))
        further = sum(each >= _LEAST_FURTHER for each in confidences[1:]) if several else 0
        return Verdict(found, confidences, 1 + further, right)


def first_inputs(found: Sequence[Found]) -> Float[np.ndarray, "2"]:
    return np.array([found[0].log_odds, 1])


def further_inputs(found: Sequence[Found]) -> Float[np.ndarray, "further 3"]:
    return np.array([[each.log_odds, each.log_odds - found[0].log_odds, 1] for each in found[1:]]).reshape(-1, 3)
