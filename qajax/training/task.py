"""Defines `Task`, the interface through which the training loop gets batches, losses and validation scores."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from qajax.params import Params

Batch = Any
"""A pytree of arrays whose first axis is the example. An example of all zeros must have no weight."""


class LossSum(NamedTuple):
    """A summed loss and its total weight. Unlike means, these add up exactly over uneven shards and micro-batches."""

    total: Float[Array, ""]
    weight: Float[Array, ""]
    terms: dict[str, Float[Array, ""]] | None = None
    """The sums of the loss's terms, which are logged apart."""


class Validation(NamedTuple):
    score: float | None
    """The holdout score, where higher is better, or None for a run without a holdout."""
    figures: dict[str, Any]
    """The metrics to log and to store with the checkpoint."""
    example_scores: Float[np.ndarray, "examples"] | None = None
    """Each example's contribution to `score`. If given, an earlier checkpoint is chosen only when clearly better."""


class Task(Protocol):
    unit: str
    """What throughput is counted in, such as "questions"."""
    units_per_epoch: int
    steps_per_epoch: int

    def batch(self, step: int) -> Batch:
        """Returns the batch for `step`, counting from 0. It must depend only on the step, so that resuming is exact."""

    def loss(self, params: Params, batch: Batch, key: PRNGKeyArray) -> LossSum: ...

    def validate(self, params: Params) -> Validation: ...

    @property
    def validate_start(self) -> Callable[[Params], Validation] | None:
        """A function that scores the starting model as step 0, or None if that model cannot be the run's result."""

    def symptoms(self, params: Params, recent_loss: float | None) -> list[str]:
        """Returns a sentence for each sign that the model is not learning.

        `recent_loss` is None until enough steps have run to average it.
        """
