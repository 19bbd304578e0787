"""Times a rehearsal of a run's work on this machine, and says how long the run will take."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from qajax.params import Params
from qajax.runtime import hosts
from qajax.runtime.memory import release_if_crowded
from qajax.training.devices import calls_ahead, shard_batch
from qajax.training.state import TrainState
from qajax.training.step import Step
from qajax.training.task import Batch

_LEAST_SECONDS, _MOST_REPEATS = 1.0, 10
_LONG_SCORING = 600


class Workload(NamedTuple):
    """What a task gives to be timed."""

    batch: Batch
    """A batch of a typical size."""
    batches_per_step: float
    """The size of the mean step, as a multiple of `batch`."""
    shapes: int
    """The number of shapes of batches, each of which is compiled."""
    time_scoring: Callable[[Params], tuple[float, float]]
    """Returns the seconds that one validation takes, and those of the scoring that follows the last step."""


class Pace(NamedTuple):
    """The seconds that each part of a run takes."""

    compiling: float
    """The time that the rehearsal's shape took to compile, which the run then need not spend."""
    still_to_compile: float
    step: float
    validation: float
    at_end: float


def rehearse(
    workload: Workload, step: Step, state: Callable[[], TrainState], params: Params, micro_batch_size: int | None
) -> Pace:
    """Times a few steps on a `state` that is made for them and thrown away, so that they change nothing in the run."""
    scoring = workload.time_scoring(params)
    spare, batch = state(), shard_batch(workload.batch, micro_batch_size)
    number = np.ones(jax.local_device_count(), np.int32)

    def train(steps: int) -> None:
        nonlocal spare
        for _ in range(steps):
            spare, _ = step(spare, batch, number, np.zeros_like(number))
            if not calls_ahead():
                jax.block_until_ready(spare)
                release_if_crowded()
        jax.block_until_ready(spare)

    first, seconds = time_repeats(train)
    compiling = max(first - seconds, 0.0)
    return Pace(compiling, compiling * (workload.shapes - 1), seconds * workload.batches_per_step, *scoring)


def time_repeats(work: Callable[[int], object]) -> tuple[float, float]:
    """Returns the seconds that `work(1)` takes the first time, when it compiles, and then for each repeat.

    The quicker of two timings counts, since any early call may wait for fresh memory. The second has several repeats of
    quick work, because an accelerator runs one while the host prepares the next.
    """
    first, own = _timed(work, 1), _timed(work, 1)
    once = hosts.by_leader(lambda: own)  # All hosts must repeat it equally often.
    repeats = math.ceil(_LEAST_SECONDS / max(once, _LEAST_SECONDS / _MOST_REPEATS))
    return first, min(once, _timed(work, repeats) / repeats)


def _timed(work: Callable[[int], object], repeats: int) -> float:
    started = time.monotonic()
    work(repeats)
    return time.monotonic() - started


def forecast(pace: Pace, steps: int, validations: int) -> str:
    """Returns the sentences that say how long the remaining `steps` and `validations` will take."""
    training = steps * pace.step + pace.still_to_compile
    holdout, at_end = validations * pace.validation, pace.at_end
    parts = [f"{_spelled(training)} for {steps:,} step{'s' * (steps != 1)}"]
    if holdout:
        parts.append(f"{_spelled(holdout)} for {validations:,} scoring{'s' * (validations != 1)} of the holdout")
    if at_end:
        parts.append(f"{_spelled(at_end)} for data.eval")
    text = (
        f"At the pace just measured, this will take about {_spelled(training + holdout + at_end)}: {', '.join(parts)}."
    )
    remedies = {"data.holdout_limit": holdout, "data.eval_limit": at_end}
    if keys := [key for key, seconds in remedies.items() if seconds > max(training, _LONG_SCORING)]:
        text += f" To spend less on scoring, start a new run on fewer questions, with {' and '.join(keys)}."
    return text


def _spelled(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} h"
