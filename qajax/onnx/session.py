"""Runs a graph in ONNX Runtime, on one row at a time. It imports no JAX."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Int

from qajax.data.batching.pair_batches import PairBatch
from qajax.errors import QajaxError, first_line
from qajax.runtime.machine import usable_cores
from qajax.runtime.onnx_runtime import import_runtime

GRAPH_FILES = GRAPH_FILE, WEIGHTS_FILE = "model.onnx", "model.onnx_data"
INPUTS = "input_ids", "token_type_ids", "attention_mask"
"""The names that transformers' ONNX exports give the token ids, the segment ids and the mask."""

_FATAL = 4  # ONNX Runtime would print each error that it also raises.
# Its fused sum and layer norm takes several times as long as the two apart.
_SLOWER_FUSIONS = ["SkipLayerNormFusion"]
_CORES_TO_SPREAD = 4  # With this many cores for each row, the rows run in turn, on all of them.

Result = TypeVar("Result")


class Row(NamedTuple):
    """One row of a batch, without its padding."""

    token_ids: Int[np.ndarray, "length"]
    segment_ids: Int[np.ndarray, "length"]
    context: slice
    """The positions of the context's tokens."""
    is_alone: bool = False
    """Whether no other row runs beside it. That changes no result."""


class Session:
    """The graph in a folder. Threads may share it.

    Rows run quickest with a core each. One that is alone runs soonest on all cores, and for that ONNX Runtime needs a
    second copy of the kernels, which `spreads` asks for.
    """

    def __init__(self, folder: Path, spreads: bool = False) -> None:
        self._path, cores = folder / GRAPH_FILE, usable_cores()
        self._on_one_core = self._load(1)
        self._on_all_cores = self._load(cores) if spreads and cores > 1 else self._on_one_core
        self._inputs = [each.name for each in self._on_one_core.get_inputs()]

    def _load(self, threads: int) -> Any:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _FATAL
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle threads would slow the next rows.
        options.enable_mem_pattern = False  # It would plan memory anew for every length.
        try:
            return runtime.InferenceSession(
                self._path, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise QajaxError(f"{self._path}: ONNX Runtime cannot load it: {first_line(error)}") from error

    def run(self, row: Row) -> list[np.ndarray]:
        """Returns the graph's outputs for `row`, without their batch axis."""
        given = dict(zip(INPUTS, (row.token_ids, row.segment_ids, np.ones_like(row.token_ids)), strict=True))
        session = self._on_all_cores if row.is_alone else self._on_one_core
        try:
            outputs = session.run(None, {name: given[name][None].astype(np.int64) for name in self._inputs})
        except Exception as error:
            raise QajaxError(f"{self._path}: ONNX Runtime cannot run it: {first_line(error)}") from error
        return [output[0] for output in outputs]


class RowPool(Generic[Result]):
    """Applies a function to each row of a batch, with as many rows at once as there are cores.

    Alone and unpadded, a row costs least, and its result is the same to the last bit whatever else is in its batch.
    """

    def __init__(self, function: Callable[[Row], Result]) -> None:
        self.size = usable_cores()
        self._function, self._threads = function, ThreadPoolExecutor(self.size)

    def launch(self, batch: PairBatch) -> Iterator[tuple[int, Result]]:
        """Starts on the rows that are not padding. The iterator waits for each one's index and result in turn."""
        rows = rows_of(batch)
        if len(rows) <= max(self.size // _CORES_TO_SPREAD, 1):
            return ((index, self._function(row._replace(is_alone=True))) for index, row in rows.items())
        return zip(rows, self._threads.map(self._function, rows.values()), strict=True)


def rows_of(batch: PairBatch) -> dict[int, Row]:
    """Returns the rows that are not padding, by their index."""
    rows = {}
    for index in np.flatnonzero(batch.weight).tolist():
        length, context = int(batch.is_token[index].sum()), np.flatnonzero(batch.can_point[index])[1:]
        held = slice(context[0], context[-1] + 1)
        rows[index] = Row(batch.token_ids[index, :length], batch.segment_ids[index, :length], held)
    return rows
