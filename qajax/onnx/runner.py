"""Defines `OnnxRunner`, the window runner of an ONNX export."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.onnx.session import Row, RowPool, Session
from qajax.tasks.span_qa.runner import Shape, Shapes, WaitForLogits, WindowRunner

OUTPUTS = "start_logits", "end_logits", "unanswerable_logit"
"""The first two are transformers' names. A graph has the third only if the reader's no-answer score uses it."""

_ROWS_PER_CORE = 4


class RowLogits(NamedTuple):
    start: Float[np.ndarray, "length"]
    end: Float[np.ndarray, "length"]
    unanswerable: float = 0.0


ReadRow = Callable[[Row], RowLogits]


def row_reader(folder: Path) -> ReadRow:
    session = Session(folder, spreads=True)

    def read(row: Row) -> RowLogits:
        start, end, *others = session.run(row)
        return RowLogits(start, end, *map(float, others))

    return read


class OnnxRunner(WindowRunner):
    def __init__(self, read: ReadRow) -> None:
        self._pool = RowPool(read)

    def launch(self, batch: ReaderBatch) -> WaitForLogits:
        return partial(_stacked, batch.is_token.shape, self._pool.launch(batch))

    def shapes(self, max_length: int) -> Shapes:
        """One length will do, since padding is never run."""
        cores = self._pool.size
        return Shapes(*(Shape(rows, [max_length]) for rows in (cores, cores, _ROWS_PER_CORE * cores)))

    def questions_at_once(self, count: int) -> int:
        return _ROWS_PER_CORE * self._pool.size


def _stacked(shape: tuple[int, int], rows: Iterable[tuple[int, RowLogits]]) -> tuple[np.ndarray, ...]:
    start, end, unanswerable = np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)
    for index, logits in rows:
        start[index, : len(logits.start)], end[index, : len(logits.end)], unanswerable[index] = logits
    return start, end, unanswerable
