"""Hashes named features into sparse rows, and fits logistic regressions. No feature's name is ever stored."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

_HASHES = 2**24
_MOST_STEPS = 100

Feature = tuple[str, float]
Vocabulary = Int[np.ndarray, "features"]
"""The hashes of the features that a model has weights for, in rising order."""


def hashed(rows: Sequence[Iterable[Feature]]) -> sparse.csr_array:
    """Returns a row for each list of features, with each feature's value in the column of its name's hash."""
    from sklearn.feature_extraction import FeatureHasher  # Importing scikit-learn takes a second.

    hasher = FeatureHasher(_HASHES, input_type="pair", alternate_sign=False, dtype=np.float32)
    return sparse.csr_array(hasher.transform(rows) if rows else (0, _HASHES), dtype=np.float32)


def vocabulary_of(documents: Iterable[sparse.csr_array]) -> Vocabulary:
    """Returns the features that two documents or more have.

    The others would teach nothing about a new document. Without them, no weight tells what one document alone says.
    """
    hashes, holders = np.unique(np.concatenate([np.unique(each.indices) for each in documents]), return_counts=True)
    return hashes[holders > 1].astype(np.int32)


def within(vocabulary: Vocabulary, rows: sparse.csr_array) -> sparse.csr_array:
    """Returns hashed rows with a column for each feature of the vocabulary, and without the other features."""
    columns = np.searchsorted(vocabulary, rows.indices).astype(np.int32)
    is_known = np.append(vocabulary, -1)[columns] == rows.indices
    starts = np.append(0, np.cumsum(is_known))[rows.indptr].astype(np.int32)
    return sparse.csr_array((rows.data[is_known], columns[is_known], starts), (rows.shape[0], len(vocabulary)))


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
