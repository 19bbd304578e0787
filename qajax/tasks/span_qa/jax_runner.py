"""Runs a reader in JAX, compiled for batches of a few fixed shapes, so that new text seldom waits for the compiler."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax

from qajax.data.batching.buckets import prediction_lengths
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.layers.kernels.stages import chained
from qajax.models.reader import ReaderConfig, ReaderOutput
from qajax.params import Params
from qajax.runtime.hardware import on_cpu
from qajax.runtime.target import Target
from qajax.tasks.inference import apply_module
from qajax.tasks.span_qa.runner import Shape, Shapes, WaitForLogits, WindowRunner
from qajax.training.devices import default_rows_per_device, pmap_over_rows, replicate

# A chain of stages compiles so quickly that it can afford more lengths, and so less padding.
_CHAIN_GRAIN, _SHORTEST_CHAIN, _LONGEST_FINE_CHAIN = 16, 32, 512
# Many questions at once fill large batches. On a CPU those are slow to compile, and only a long list repays that.
_QUESTIONS_AT_ONCE, _LONG_LIST = 64, 500


def apply_reader(module: nn.Module, params: Params, batch: ReaderBatch, key: jax.Array | None = None) -> Any:
    """Returns a reader's output, which begins as a `ReaderOutput` does. Any further entries are for the objective."""
    output = apply_module(module, params, batch.inputs, key)
    # A user's own module may return a plain tuple.
    return ReaderOutput(*output) if len(output) == len(ReaderOutput._fields) else output


def reader_logits(module: nn.Module, params: Params, batch: ReaderBatch) -> ReaderOutput:
    """Returns the part of a reader's output that decoding reads."""
    return ReaderOutput(*apply_reader(module, params, batch)[:3])


class JaxRunner(WindowRunner):
    """Runs a compiled reader on all devices, where it keeps the parameters."""

    def __init__(self, launch: Callable[[Params, ReaderBatch], WaitForLogits], shapes: Shapes, params: Params) -> None:
        self._launch, self._shapes, self._params = launch, shapes, replicate(params)

    def launch(self, batch: ReaderBatch) -> WaitForLogits:
        return self._launch(self._params, batch)

    def shapes(self, max_length: int) -> Shapes:
        return self._shapes

    def questions_at_once(self, count: int) -> int:
        return 1 if on_cpu() and count < _LONG_LIST else _QUESTIONS_AT_ONCE


def compile_runner(
    module: nn.Module, reader: ReaderConfig, target: Target, max_length: int, rows_per_device: int | None
) -> Callable[[Params], WindowRunner]:
    """Returns a function that makes a runner of `module` from any parameters. Its runners share their compilations.

    The lengths are made for windows of `max_length`. Some more reach the longest that the reader takes, for a call that
    asks for that. A single CPU device runs anything less than a full batch in stages.
    """
    devices, rows = jax.device_count(), rows_per_device or default_rows_per_device()
    logits = partial(reader_logits, module)
    whole, chain = pmap_over_rows(logits), chained(logits)
    longer = [length for length in prediction_lengths(reader.longest_input) if length > max_length]
    lengths = [*prediction_lengths(max_length), *longer]
    few, some, many = (Shape(devices * each, lengths) for each in (1, max(rows // 2, 1), rows))
    if not (reader.predicts_in_stages and target.is_cpu and devices == 1):
        return partial(JaxRunner, whole, Shapes(few, some, many))

    def launch(params: Params, batch: ReaderBatch) -> WaitForLogits:
        return whole(params, batch) if len(batch.weight) == rows else partial(jax.device_get, chain(params, batch))

    fine = sorted({*range(_SHORTEST_CHAIN, min(max_length, _LONGEST_FINE_CHAIN), _CHAIN_GRAIN), *lengths})
    return partial(JaxRunner, launch, Shapes(Shape(few.rows, fine), Shape(some.rows, fine), many))
