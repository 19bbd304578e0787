"""All that the loop knows of what it trains."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from qajax.params import Params

Batch = Any
"""A pytree of arrays whose first axis is the example. An example of all zeros must have no weight."""


class LossSum(NamedTuple):
    """A sum and its weight, rather than a mean, so that uneven shares of a batch add up exactly."""

    total: Float[Array, ""]
    weight: Float[Array, ""]


class Validation(NamedTuple):
    score: float | None
    """Higher is better. It is None for a run without a holdout."""
    figures: dict[str, Any]
    """Logged, and kept with the checkpoint."""
    marks: Float[np.ndarray, "examples"] | None = None
    """Each example's share of the score. With them, only a clear lead makes an earlier checkpoint the best."""


class Task(Protocol):
    unit: str
    """What throughput is counted in, such as "questions"."""
    units_per_epoch: int
    steps_per_epoch: int

    def batch(self, step: int) -> Batch:
        """The same step always gets the same batch, which is what makes resuming exact."""

    def loss(self, params: Params, batch: Batch, key: PRNGKeyArray) -> LossSum: ...

    def validate(self, params: Params) -> Validation: ...

    @property
    def validate_start(self) -> Callable[[Params], Validation] | None:
        """Scores the starting model as step 0. It is None where that model is no rival to a trained one."""

    def symptoms(self, params: Params, recent_loss: float | None) -> list[str]:
        """A sentence for each sign that the model is not learning. There is no loss until enough steps have run."""
