"""What the benchmarks share: qajax's real training step, and timing rivals in turn."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from qajax.data.tokens import ReaderBatch
from qajax.models.reader import ReaderConfig
from qajax.params import Params
from qajax.tasks.span_qa.loss import summed_loss
from qajax.tasks.span_qa.task import by_example
from qajax.training.devices import calls_ahead, deal, replicate
from qajax.training.optimizer import OptimizerConfig, make_optimizer
from qajax.training.step import State, make_step


def qajax_trainer(config: ReaderConfig, dtype: Any, params: Params) -> Callable[[list[ReaderBatch]], None]:
    """A function that makes one update per batch, as the training loop does, and waits for the last."""
    optimizer = make_optimizer(OptimizerConfig(), total_steps=10_000)
    step = make_step(partial(summed_loss, config.build(dtype, remat=False), config.objective), optimizer, seed=0)
    state = replicate(State(params, optimizer.init(params)))

    def train(batches: list[ReaderBatch]) -> None:
        nonlocal state
        for number, batch in enumerate(batches):
            state, _ = step(
                state, deal(by_example(batch), config.rows_per_pass), np.full(jax.local_device_count(), number)
            )
            if not calls_ahead():
                jax.block_until_ready(state)
        jax.block_until_ready(state)

    return train


def one_of_each_shape(batches: list[ReaderBatch]) -> list[ReaderBatch]:
    return list({batch.can_point.shape: batch for batch in batches}.values())


def median_seconds(rivals: Mapping[str, Callable[[], None]], rounds: int) -> dict[str, float]:
    """Rivals take turns, so that a machine whose speed drifts treats them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for index in range(rounds):
        for name, work in rivals.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
            print(f"round {index + 1}/{rounds}: {name} {seconds[name][-1]:.2f} s", file=sys.stderr)
    return {name: statistics.median(times) for name, times in seconds.items()}
