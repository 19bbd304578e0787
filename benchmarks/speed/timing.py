"""Helpers that the benchmarks share: qajax's real training step, FLOP counts, and timing of rivals in turn."""

import statistics
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.models.model_config import ModelConfig
from qajax.models.reader import ReaderConfig
from qajax.models.transformer import BlockConfig
from qajax.params import Params
from qajax.runtime.hardware import on_cpu
from qajax.tasks.language_model.perplexity import sequence_losses
from qajax.tasks.span_qa.loss import summed_loss
from qajax.tasks.span_qa.task import by_example
from qajax.training.devices import calls_ahead, replicate, shard_batch
from qajax.training.optimizer import OptimizerConfig, make_optimizer
from qajax.training.step import TrainState, make_step
from qajax.training.task import LossSum


def qajax_trainer(config: ModelConfig, dtype: Any, params: Params) -> Callable[[list[Any]], None]:
    """Returns a function that makes one update per batch, as the training loop does, and waits for the last."""
    module, optimizer = config.build(dtype, remat=False), make_optimizer(OptimizerConfig(), total_steps=10_000)

    def loss(params: Params, batch: Any, key: jax.Array) -> LossSum:
        if isinstance(config, ReaderConfig):
            return summed_loss(module, config.objective, params, batch, key)
        return LossSum(sequence_losses(module, params, batch, key).sum(), batch.targets.sum().astype(float))

    step, state = make_step(loss, optimizer, seed=0), replicate(TrainState(params, optimizer.init(params)))

    def train(batches: list[Any]) -> None:
        nonlocal state
        for number, batch in enumerate(batches):
            sharded = shard_batch(
                by_example(batch) if isinstance(config, ReaderConfig) else batch, config.default_micro_batch_size
            )
            state, _ = step(state, sharded, np.full(jax.local_device_count(), number))
            if not calls_ahead():
                jax.block_until_ready(state)
        jax.block_until_ready(state)

    return train


def one_of_each_shape(batches: list[ReaderBatch]) -> list[ReaderBatch]:
    return list({batch.can_point.shape: batch for batch in batches}.values())


def forward_flops(sizes: BlockConfig, depth: int, length: float) -> float:
    """Returns the forward FLOPs per token in a sequence of `length`, counting a multiply-add as two.

    The backward pass takes twice as many.
    """
    return 2 * depth * sizes.width * (4 * sizes.width + 2 * sizes.ffn_width + 2 * length)


def product_rate(dtype: Any) -> float:
    """Returns the FLOPs per second that one device reaches on a feed-forward layer's matrix product alone."""
    rows, calls = (2048, 3) if on_cpu() else (32_768, 50)
    inputs, kernel = jnp.ones((rows, 768), dtype), jnp.ones((768, 3072), dtype)
    multiply = jax.jit(partial(jnp.dot, preferred_element_type=jnp.float32 if on_cpu() else dtype))

    def work() -> None:
        for _ in range(calls):
            product = multiply(inputs, kernel)
        product.block_until_ready()

    return calls * 2 * rows * kernel.size / min(timeit.repeat(work, number=1, repeat=6))


def median_seconds(rivals: Mapping[str, Callable[[], None]], rounds: int) -> dict[str, float]:
    """Returns each rival's median time. Rivals take turns, so that drift in the machine's speed affects all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for index in range(rounds):
        for name, work in rivals.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
            print(f"round {index + 1}/{rounds}: {name} {seconds[name][-1]:.2f} s", file=sys.stderr)
    return {name: statistics.median(times) for name, times in seconds.items()}
