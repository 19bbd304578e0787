"""Chooses the hashed features that a model has weights for, and fits logistic regressions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from qajax.extraction.finding.sparse import Sparse

_MOST_STEPS = 100

Vocabulary = Int[np.ndarray, "features"]
"""The hashes of the features that a model has weights for, in rising order."""


def vocabulary_of(documents: Iterable[Sparse]) -> Vocabulary:
    """Returns the features that two documents or more have.

    The others would teach nothing about a new document. Without them, no weight tells what one document alone says.
    """
    hashes, holders = np.unique(np.concatenate([np.unique(each.columns) for each in documents]), return_counts=True)
    return hashes[holders > 1].astype(np.int32)


def within(vocabulary: Vocabulary, features: Sparse) -> Sparse:
    """Returns hashed rows with a column for each feature of the vocabulary, and without the other features."""
    columns = np.searchsorted(vocabulary, features.columns).astype(np.int32)
    known = np.flatnonzero(np.append(vocabulary, np.int32(-1))[columns] == features.columns)
    return Sparse(features.values[known], features.rows[known], columns[known], (features.shape[0], len(vocabulary)))


def fit_logistic(
    design: Any,
    is_positive: Bool[np.ndarray, "examples"],
    *,
    mean: Float[np.ndarray, "features"] | float = 0.0,
    spread: Float[np.ndarray, "features"] | float = 1.0,
    counts: Float[np.ndarray, "examples"] | float = 1.0,
) -> Float[np.ndarray, "features"]:
    """Returns the likeliest weights under a normal prior, for a matrix or a linear operator of examples by features."""
    from scipy.optimize import minimize  # This import is slow, and only fitting needs it.

    def loss(free: Float[np.ndarray, "features"]) -> tuple[float, Float[np.ndarray, "features"]]:
        log_odds = design @ (mean + spread * free)
        surprise = np.logaddexp(0, log_odds)
        errors = counts * (np.exp(log_odds - surprise) - is_positive)
        total = np.sum(counts * (surprise - is_positive * log_odds)) + np.sum(free**2) / 2
        return total, spread * (design.T @ errors) + free

    fitted = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS})
    return mean + spread * fitted.x
