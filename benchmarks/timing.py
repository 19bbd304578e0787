"""What the benchmarks share: qajax's real training step, and timing rivals in turn."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial

import flax.linen as nn
import jax
import numpy as np

from qajax.data.windows import WindowBatch
from qajax.params import Params
from qajax.tasks.span_qa.loss import summed_loss
from qajax.training.devices import calls_ahead, deal, replicate
from qajax.training.optimizer import OptimizerConfig, make_optimizer
from qajax.training.step import State, make_step


def qajax_trainer(module: nn.Module, params: Params) -> Callable[[list[WindowBatch]], None]:
    """A function that makes one update per batch, as the training loop does, and waits for the last."""
    optimizer = make_optimizer(OptimizerConfig(), total_steps=10_000)
    step = make_step(partial(summed_loss, module), optimizer, seed=0)
    state = replicate(State(params, optimizer.init(params)))

    def train(batches: list[WindowBatch]) -> None:
        nonlocal state
        for number, batch in enumerate(batches):
            state, _ = step(state, deal(batch, None), np.full(jax.local_device_count(), number))
            if not calls_ahead():
                jax.block_until_ready(state)
        jax.block_until_ready(state)

    return train


def one_of_each_shape(batches: list[WindowBatch]) -> list[WindowBatch]:
    return list({batch.token_ids.shape: batch for batch in batches}.values())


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


def real_token_share(batches: list[WindowBatch]) -> float:
    return sum(int(batch.is_token.sum()) for batch in batches) / sum(batch.is_token.size for batch in batches)
