"""Fits each field's confidences to what its models found in documents that were left out."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np
from jaxtyping import Float

from qajax.extraction.finding.confidence import Curves, Verdict, first_inputs, further_inputs
from qajax.extraction.finding.linear import fit_logistic
from qajax.extraction.learning.models import Fitted

_PRIOR = Curves(right=(1, 1), absent=(-1, -3), further=(1, 0, 0))
_SPREADS = {"right": (0.2, 0.7), "absent": (0.2, 0.7), "further": (0.2, 0.2, 0.7)}
"""How far a field's weights may be expected to lie from those of all the fields of its kind."""
_POOLED_SPREAD = 3  # The weights of all those fields may lie this many times as far from `_PRIOR`.
# A made-up document shows how low an absent field scores, but must not suggest that the field is often absent.
_MADE_UP_WEIGHT = 0.25

_Points = Mapping[str, Sequence[tuple[Float[np.ndarray, "inputs"], bool, float]]]
"""What one document adds to each curve: inputs, whether the outcome was true, and a weight."""


def fit_curves(fields: Sequence[Fitted]) -> list[tuple[Curves, list[Verdict]]]:
    """Returns each field's curves, and its verdict on each document by curves that were fitted without that one's fold.

    Twenty labels say little about a curve. So the clauses share a prior, which is fitted to them all, and so do the
    short values.
    """
    points, is_clause = [_points(each) for each in fields], [each.settings["longest"] is None for each in fields]
    priors = {
        kind: _fit(
            (one for at, field in enumerate(points) if is_clause[at] == kind for one in field), _PRIOR, _POOLED_SPREAD
        )
        for kind in set(is_clause)
    }
    results = []
    for fitted, own, kind in zip(fields, points, is_clause, strict=True):
        without = {
            fold: _fit((one for one, at in zip(own, fitted.folds, strict=True) if at != fold), priors[kind])
            for fold in set(fitted.folds)
        }
        several = fitted.settings["several"] if (asked := fitted.settings["field"].several) is None else asked
        verdicts = [
            without[fold].verdict(found, several) for fold, found in zip(fitted.folds, fitted.found, strict=True)
        ]
        results.append((_fit(own, priors[kind]), verdicts[: fitted.labelled]))
    return results


def _points(fitted: Fitted) -> list[_Points]:
    weights = [1 if at < fitted.labelled else _MADE_UP_WEIGHT for at in range(len(fitted.examples))]
    return [
        {
            "right": [(first_inputs(found), example.is_right(found[0]), weight)],
            "absent": [(first_inputs(found), not example.is_present, weight)],
            # Further values are given only in a filled cell.
            "further": [*zip(further_inputs(found), map(example.is_whole, found[1:]), repeat(weight))]
            * bool(example.quotes),
        }
        if found
        else {}
        for example, found, weight in zip(fitted.examples, fitted.found, weights, strict=True)
    ]


def _fit(documents: Iterable[_Points], prior: Curves, scale: float = 1) -> Curves:
    weights, documents = {}, list(documents)
    for name, spread in _SPREADS.items():
        points = [point for each in documents for point in each.get(name, ())]
        inputs, outcomes, counts = (np.array([point[at] for point in points]) for at in range(3))
        mean, spreads = np.array(getattr(prior, name)), scale * np.array(spread)
        fitted = fit_logistic(inputs.reshape(-1, len(spread)), outcomes > 0, mean=mean, spread=spreads, counts=counts)
        weights[name] = fitted.tolist()
    return Curves(**weights)
