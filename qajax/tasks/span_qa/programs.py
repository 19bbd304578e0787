"""Compiles a reader for batches of a few fixed shapes, so that new text seldom waits for the compiler."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax

from qajax.data.batching.buckets import prediction_lengths
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.layers.kernels.stages import chained
from qajax.models.reader import ReaderConfig, ReaderOutput
from qajax.params import Params
from qajax.runtime.target import Target
from qajax.training.devices import default_rows_per_device, pmap_over_rows

# A chain of stages compiles so quickly that it can afford more lengths, and so less padding.
_CHAIN_GRAIN, _SHORTEST_CHAIN, _LONGEST_FINE_CHAIN = 16, 32, 512


class Program(NamedTuple):
    """A compiled reader, with the batch shapes that it is given."""

    launch: Callable[[Params, ReaderBatch], Callable[[], ReaderOutput]]
    """A function that starts the reader, and returns one that waits for its output."""
    rows: int
    lengths: list[int]

    def padded(self, length: int) -> int:
        return self.lengths[bisect_left(self.lengths, length)]

    def lengths_for(self, max_length: int) -> list[int]:
        """Returns the lengths that windows of up to `max_length` tokens are padded to."""
        return self.lengths[: bisect_left(self.lengths, max_length) + 1]


class Programs(NamedTuple):
    for_few: Program
    """Each device gets one row, so a few windows spend little time on padding."""
    for_some: Program
    """Half a batch, which a server can fill with waiting windows of like lengths."""
    for_many: Program


def apply_reader(module: nn.Module, params: Params, batch: ReaderBatch, key: jax.Array | None = None) -> Any:
    """Applies a reader module to a batch. If `key` is given, the module runs in training mode, with dropout.

    The result is a tuple that begins as a `ReaderOutput` does. Any further entries are for the objective.
    """
    rngs = None if key is None else {"dropout": key}
    output: Any = module.apply({"params": params}, *batch.inputs, train=key is not None, rngs=rngs)
    # A user's own module may return a plain tuple.
    return ReaderOutput(*output) if len(output) == len(ReaderOutput._fields) else output


def reader_logits(module: nn.Module, params: Params, batch: ReaderBatch) -> ReaderOutput:
    """Returns the part of a reader's output that decoding reads."""
    return ReaderOutput(*apply_reader(module, params, batch)[:3])


def make_programs(
    module: nn.Module, reader: ReaderConfig, target: Target, max_length: int, rows_per_device: int | None
) -> Programs:
    """Returns the programs of a reader's `module`. A single CPU device runs a few windows in stages.

    The lengths are made for windows of `max_length`. Some more reach the longest that the reader takes, for a
    call that asks for that.
    """
    devices, rows = jax.device_count(), rows_per_device or default_rows_per_device()
    logits = partial(reader_logits, module)
    whole = pmap_over_rows(logits)
    longer = [length for length in prediction_lengths(reader.longest_input) if length > max_length]
    lengths = [*prediction_lengths(max_length), *longer]
    few, some, many = (Program(whole, devices * each, lengths) for each in (1, max(rows // 2, 1), rows))
    if not (reader.predicts_in_stages and target.is_cpu and devices == 1):
        return Programs(few, some, many)
    chain = chained(logits)

    def launch(params: Params, batch: ReaderBatch) -> Callable[[], ReaderOutput]:
        return partial(jax.device_get, chain(params, batch))

    fine = sorted({*range(_SHORTEST_CHAIN, min(max_length, _LONGEST_FINE_CHAIN), _CHAIN_GRAIN), *lengths})
    return Programs(Program(launch, 1, fine), Program(launch, some.rows, fine), many)
