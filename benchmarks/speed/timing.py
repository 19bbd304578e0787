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

from benchmarks import programs
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.models.encoders.modernbert import ModernBertConfig
from qajax.models.model_config import ModelConfig
from qajax.models.transformer import BlockConfig
from qajax.params import Params
from qajax.runtime.hardware import on_cpu
from qajax.runtime.target import Target
from qajax.training.devices import calls_ahead, shard_batch
from qajax.training.state import StateFormat


def qajax_trainer(config: ModelConfig, target: Target, params: Params) -> Callable[[list[Any]], None]:
    """Returns a function that makes one update per batch, as the training loop does, and waits for the last."""
    step = programs.training_step(config, config.build(target, remat=False))
    state = StateFormat(params, programs.default_optimizer()).first(params)

    def train(batches: list[Any]) -> None:
        nonlocal state
        for number, batch in enumerate(batches):
            sharded = shard_batch(programs.as_examples(config, batch), config.default_micro_batch_size)
            state, _ = step(state, sharded, np.full(jax.local_device_count(), number))
            if not calls_ahead():
                jax.block_until_ready(state)
        jax.block_until_ready(state)

    return train


def one_of_each_shape(batches: list[ReaderBatch]) -> list[ReaderBatch]:
    return list({batch.can_point.shape: batch for batch in batches}.values())


def forward_flops(sizes: BlockConfig, depth: int, length: float) -> float:
    """Returns the forward FLOPs per token in a sequence of `length`, counting a multiply-add as two.

    The backward pass takes twice as many. DeBERTa's position terms are not counted.
    """
    ffn_layers = 3 if isinstance(sizes, ModernBertConfig) else 2
    return 2 * depth * sizes.width * (4 * sizes.width + ffn_layers * sizes.ffn_width + 2 * length)


def product_rate(dtype: Any) -> float:
    """Returns the FLOPs per second that one device reaches on a feed-forward layer's matrix product alone."""
    rows, calls = (2048, 3) if on_cpu() else (32_768, 50)
    # A GPU multiplies constants faster than real data, since they draw less power.
    rng = np.random.default_rng(0)
    inputs, kernel = (jnp.asarray(rng.standard_normal(shape), dtype) for shape in ((rows, 768), (768, 3072)))
    multiply = jax.jit(partial(jnp.dot, preferred_element_type=jnp.float32 if on_cpu() else dtype))

    def work() -> None:
        for _ in range(calls):
            product = multiply(inputs, kernel)
        product.block_until_ready()

    return calls * 2 * rows * kernel.size / min(timeit.repeat(work, number=1, repeat=6))


def median_seconds(rivals: Mapping[str, Callable[[], float | None]], rounds: int) -> dict[str, float]:
    """Returns each rival's median time. Rivals take turns, so that drift in the machine's speed affects all alike.

    A rival that times itself returns its seconds.
    """
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for index in range(rounds):
        for name, work in rivals.items():
            started = time.perf_counter()
            seconds[name].append(work() or time.perf_counter() - started)
            print(f"round {index + 1}/{rounds}: {name} {seconds[name][-1]:.3f} s", file=sys.stderr)
    return {name: statistics.median(times) for name, times in seconds.items()}
