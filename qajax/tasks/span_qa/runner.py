"""Defines `WindowRunner`, which turns batches of windows into logits. It imports no JAX."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qajax.data.batching.buckets import prediction_lengths, sorted_batches
from qajax.data.batching.windows import Windows
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.errors import DivergedError
from qajax.runtime.memory import release_if_crowded
from qajax.tasks.span_qa.decoding import WindowLogits
from qajax.terminal.progress import ProgressReporter

WaitForLogits = Callable[[], Sequence[Any]]
"""A function that returns a batch's start and end logits, both [rows, length], and log-odds of no answer, [rows]."""


class Shape(NamedTuple):
    """The number of rows in a batch, and the lengths that it may be padded to."""

    rows: int
    lengths: list[int]

    def padded(self, length: int) -> int:
        return self.lengths[bisect_left(self.lengths, length)]

    def lengths_for(self, max_length: int) -> list[int]:
        """Returns the lengths that windows of up to `max_length` tokens are padded to."""
        return self.lengths[: bisect_left(self.lengths, max_length) + 1]


class Shapes(NamedTuple):
    for_few: Shape
    """Each device gets one row, so a few windows spend little time on padding."""
    for_some: Shape
    """Half a batch, which a server can fill with waiting windows of like lengths."""
    for_many: Shape


class WindowRunner(ABC):
    """Runs one model. A subclass needs only `launch`, and is given to `Reader`, which can then be served too."""

    @abstractmethod
    def launch(self, batch: ReaderBatch) -> WaitForLogits:
        """Starts the model on `batch.inputs`, which are its module's arguments. It need not wait for the result."""

    def shapes(self, max_length: int) -> Shapes:
        """Returns the shapes that batches are padded to, for windows of up to `max_length` tokens."""
        return Shapes(*(Shape(rows, prediction_lengths(max_length)) for rows in (1, 4, 8)))

    def questions_at_once(self, count: int) -> int:
        """Returns how many of a list of `count` questions to read together, which fills batches but delays answers."""
        return 1

    def logits(self, windows: Windows) -> Generator[WindowLogits, None, None]:
        """Yields the logits of every window, in any order."""
        total, (for_few, _, for_many) = len(windows.windows), self.shapes(windows.config.max_length)
        rows, lengths = for_many if total >= for_many.rows else for_few
        in_flight: list[tuple[list[int], WaitForLogits]] = []
        done = 0
        with ProgressReporter("reading", total) as progress:
            for indices, length in sorted_batches(windows.lengths(), lengths, rows):
                in_flight.append((indices.tolist(), self.launch(windows.batch(indices, rows, length))))
                done += len(indices)
                # The host decodes one batch while the devices compute the next.
                while len(in_flight) > (0 if done == total else 1):
                    yield from unbatch(*in_flight.pop(0))
                progress.update(done)
                release_if_crowded()


def unbatch(windows: Sequence[int], wait: WaitForLogits) -> Iterator[WindowLogits]:
    """Yields the logits of a batch's first rows, which hold `windows`."""
    start, end, unanswerable = map(np.asarray, wait())
    if not all(np.isfinite(leaf).all() for leaf in (start, end, unanswerable)):
        raise DivergedError("The model's output is not finite, so its weights are unusable.")
    for row, window in enumerate(windows):
        yield WindowLogits(window, start[row], end[row], float(unanswerable[row]))
