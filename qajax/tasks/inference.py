"""Applies a module to a batch, and runs such a function over batches on all devices."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from qajax.errors import DivergedError
from qajax.params import Params
from qajax.runtime.memory import release_if_crowded
from qajax.terminal.progress import ProgressReporter
from qajax.training.devices import default_rows_per_device, pmap_over_rows, replicate
from qajax.training.task import Batch


def apply_module(module: nn.Module, params: Params, inputs: Sequence[Any], key: PRNGKeyArray | None = None) -> Any:
    """Applies a model's module. If `key` is given, it runs in training mode, with dropout."""
    rngs = None if key is None else {"dropout": key}
    return module.apply({"params": params}, *inputs, train=key is not None, rngs=rngs)


class RowFunction:
    """A function of parameters and a batch, with one result for each row, compiled to run on all devices."""

    def __init__(self, function: Callable[[Params, Batch], Array], rows_per_device: int | None) -> None:
        self._function = pmap_over_rows(function)
        self.rows = jax.device_count() * (rows_per_device or default_rows_per_device())
        """The number of rows that each batch must have, over all devices."""

    def __call__(self, params: Params, batches: Iterable[tuple[Sequence[int], Batch]], total: int) -> np.ndarray:
        """Runs every batch, and returns the `total` results as one array.

        Each batch is paired with the result indices of its leading rows. Any further rows are padding, and are dropped.
        """
        replicated = replicate(params)
        results: list[Any] = [None] * total
        done = 0
        with ProgressReporter("reading", total) as progress:
            for places, batch in batches:
                found = self._function(replicated, batch)().astype(np.float64)
                if not np.isfinite(found).all():
                    raise DivergedError("The model's output is not finite, so its weights are unusable.")
                for place, row in zip(places, found, strict=False):
                    results[place] = row
                progress.update(done := done + len(places))
                release_if_crowded()
        return np.array(results)
