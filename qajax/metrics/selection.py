"""Compares two models on a holdout that may be too small to tell them apart."""

import numpy as np
from jaxtyping import Float

CLEAR_LEAD = 1.0
"""The lead, in standard errors, that makes a model clearly better.

`benchmarks/quality/holdout_rules.py` compares it with other values.
"""


def is_clearly_better(
    example_scores: Float[np.ndarray, "questions"],
    other: Float[np.ndarray, "questions"],
    clear_lead: float = CLEAR_LEAD,
) -> bool:
    """Says whether the per-question scores `example_scores` beat `other` by more than `clear_lead` standard errors.

    The standard error is that of a sign test: it assumes that each difference could as well have had the other sign.
    The sample's own variance would be zero where a few questions all agree, and would make any such lead look certain.
    """
    differences = np.subtract(example_scores, other)
    return bool(differences.sum() > clear_lead * np.linalg.norm(differences) + 1e-9)
