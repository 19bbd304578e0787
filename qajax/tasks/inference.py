"""Running a function of a batch on all devices, for one result per row."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from qajax.errors import DivergedError
from qajax.params import Params
from qajax.progress import ProgressReporter
from qajax.runtime.memory import release_if_crowded
from qajax.training.devices import default_rows_per_device, pmap_over_rows, replicate
from qajax.training.task import Batch


class RowFunction:
    def __init__(self, function: Callable[[Params, Batch], Array], rows_per_device: int | None) -> None:
        self._function = pmap_over_rows(function)
        self.rows = jax.device_count() * (rows_per_device or default_rows_per_device())
        """In each batch."""

    def __call__(self, params: Params, batches: Iterable[tuple[Sequence[int], Batch]], total: int) -> np.ndarray:
        """Each batch comes with the places, among the `total` results, of the rows that count."""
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
