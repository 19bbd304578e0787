"""Computes the precision-recall curve of quotes as CUAD does (Hendrycks et al., 2021), and the area under it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

_THRESHOLDS = np.array([*np.arange(0.99, 0, -0.01), 0.001, 0])
_PUNCTUATION = str.maketrans("/", " ", ".,;:")


class Matches(NamedTuple):
    """The confidences that decide one cell's counts at any threshold."""

    labels: list[float]
    """The highest confidence of a quote that matches each label, which is 0 if none does."""
    wrong: list[float]
    """The confidence of each quote that matches no label."""


def match_quotes(labels: Sequence[str], confidences: Mapping[str, float]) -> Matches:
    """Matches a cell's labels with its quotes. A pair matches if their sets of words overlap by half or more."""
    words = {text: set(text.lower().translate(_PUNCTUATION).split()) for text in (*labels, *confidences)}
    best, wrong = [0.0] * len(labels), []
    for quote, confidence in confidences.items():
        overlaps = ((len(words[quote] & words[label]), len(words[quote] | words[label])) for label in labels)
        matched = [index for index, (both, either) in enumerate(overlaps) if 2 * both >= either > 0]
        for index in matched:
            best[index] = max(best[index], confidence)
        if not matched:
            wrong.append(confidence)
    return Matches(best, wrong)


def curve_scores(cells: Iterable[Matches]) -> dict[str, float | None]:
    """Returns the area under the curve and the precision at 80% recall, in percent. Without labels, both are None."""
    cells = list(cells)
    labels, wrong = [each for cell in cells for each in cell.labels], [each for cell in cells for each in cell.wrong]
    if not labels:
        return {"aupr": None, "precision_at_80_recall": None}
    right, false = (len(each) - np.searchsorted(np.sort(each), _THRESHOLDS, side="right") for each in (labels, wrong))
    recall = np.array([0, *right / len(labels)])
    precision = np.array([1, *right / np.maximum(right + false, 1)])
    # Each point takes the best precision at its recall or a higher one.
    precision = np.maximum.accumulate(precision[::-1])[::-1]
    return {
        "aupr": 100 * float(np.trapezoid(precision, recall)),
        "precision_at_80_recall": 100 * float(precision[recall >= 0.8].max(initial=0)),
    }
