"""Runs the windows of concurrent requests in shared batches, on the one thread that uses the devices."""

import threading
import timeit
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from qajax.data.batching.windows import Windows
from qajax.errors import QajaxError
from qajax.runtime.memory import release_if_crowded
from qajax.tasks.span_qa.decoding import WindowLogits
from qajax.tasks.span_qa.predictor import ModelPredictor
from qajax.tasks.span_qa.programs import Program

_TYPICAL_LENGTH = 160


class AbandonedError(QajaxError):
    """Raised for windows that will not be run, because their client has gone or the server is stopping."""


@dataclass(eq=False)
class _Request:
    windows: Windows
    waiting: dict[int, int]
    """The length of each window that has not run yet, by its index."""
    is_abandoned: Callable[[], bool]
    logits: list[WindowLogits] = field(default_factory=list)
    done: Future[None] = field(default_factory=Future)


class _Call(NamedTuple):
    work: Callable[[], Any]
    is_abandoned: Callable[[], bool]
    done: Future[Any]


class _Waiting(NamedTuple):
    request: _Request
    window: int
    length: int


class Batcher:
    """Takes windows from any thread through `logits`. One thread runs them, by calling `step` again and again.

    Requests take turns, so a long one delays a short one by no more than a batch at each turn.
    """

    def __init__(
        self,
        predictor: ModelPredictor,
        longest: int,
        warm_ups: Sequence[Callable[[], Any]] = (),
        arrival: threading.Condition | None = None,
    ) -> None:
        """`warm_ups` compile whatever else will be run through `call`. Batchers on one thread share `arrival`."""
        self._predictor, (self._single, self._shared, _) = predictor, predictor.programs
        self._longest = longest
        self._requests: deque[_Request] = deque()
        self._calls: deque[_Call] = deque()
        self._arrival, self._is_closed = arrival or threading.Condition(), False
        self._cold: deque[Callable[[], Any]] = deque(
            partial(predictor.run, program, {}, length)
            for program in (self._single, self._shared)
            for length in program.lengths_for(longest)
        )
        self._cold.extend(warm_ups)
        self._batch_cost: float | None = None
        """The time of a shared batch, in single batches of the same length. It is None until every shape has run."""

    @property
    def is_warm(self) -> bool:
        return self._batch_cost is not None

    @property
    def has_work(self) -> bool:
        return bool(self._requests or self._calls) or not self.is_warm

    def logits(self, windows: Windows, is_abandoned: Callable[[], bool]) -> Generator[WindowLogits, None, None]:
        """Yields the windows' logits, once `step` has run them all. It gives up on them if `is_abandoned` says so."""
        request = _Request(windows, dict(enumerate(windows.lengths().tolist())), is_abandoned)
        if request.waiting:
            self._join(self._requests, request)
            request.done.result()
        # In a fixed order, a tie between two windows is settled alike whatever else was waiting.
        yield from sorted(request.logits, key=lambda each: each.window)

    def call(self, work: Callable[[], Any], is_abandoned: Callable[[], bool]) -> Any:
        """Returns the result of other work for the devices, such as a ranker's, once `step` has run it."""
        self._join(self._calls, call := _Call(work, is_abandoned, Future()))
        return call.done.result()

    def step(self, timeout: float) -> None:
        """Runs one call and one batch, if they arrive within `timeout` seconds. Until it is warm, it also compiles."""
        with self._arrival:
            self._arrival.wait_for(lambda: self.has_work, timeout)
            for request in [each for each in self._requests if each.is_abandoned()]:
                self._remove(request).set_exception(AbandonedError("The client has gone."))
            chosen = self._choose() if self._requests else None
            call = self._calls.popleft() if self._calls else None
        if call:
            _run_call(call)
        if chosen:
            self._run(*chosen)
            release_if_crowded()
        if self._cold:
            self._cold.popleft()()
        elif not self.is_warm:
            self._batch_cost = self._seconds(self._shared) / self._seconds(self._single)

    def close(self) -> None:
        """Fails every request that waits or comes later, so that no thread is left waiting."""
        with self._arrival:
            self._is_closed = True
            for queue in (self._requests, self._calls):
                while queue:
                    queue.pop().done.set_exception(AbandonedError("The server is stopping."))

    def _join(self, queue: deque[Any], entry: _Request | _Call) -> None:
        with self._arrival:
            if self._is_closed:
                raise AbandonedError("The server is stopping.")
            queue.append(entry)
            self._arrival.notify()

    def _choose(self) -> tuple[Program, list[_Waiting]]:
        """Returns the batch that saves most time, among those with the next request's first window.

        Every row is padded to the longest. On a CPU, that often costs more than sharing saves.
        """
        single, shared = self._single, self._shared
        waiting = [
            _Waiting(request, *window)
            for request in self._requests
            for window in islice(request.waiting.items(), shared.rows)
        ]
        self._requests.rotate(-1)
        first, *others = waiting
        others.sort(key=lambda each: each.length)

        def gain(group: list[_Waiting]) -> float:
            apart = sum(single.padded(each.length) for each in group) / single.rows
            return apart / (self._batch_cost or shared.rows) / shared.padded(max(each.length for each in group))

        groups = [[first, *others[max(end - shared.rows + 1, 0) : end]] for end in range(len(others) + 1)]
        if len(waiting) > single.rows and gain(best := max(groups, key=gain)) > 1:
            return shared, best
        return single, waiting[: single.rows]

    def _run(self, program: Program, group: list[_Waiting]) -> None:
        rows = {row: each.request.windows.row(each.window) for row, each in enumerate(group)}
        try:
            found = self._predictor.run(program, rows, program.padded(max(each.length for each in group)))
        except Exception as error:  # The failure belongs to these requests, and the others can still be served.
            for request in {each.request for each in group}:
                self._remove(request).set_exception(error)
            return
        for (request, window, _), logits in zip(group, found, strict=True):
            request.logits.append(logits._replace(window=window))
            del request.waiting[window]
            if not request.waiting:
                self._remove(request).set_result(None)

    def _remove(self, request: _Request) -> Future[None]:
        with self._arrival:
            self._requests.remove(request)
        return request.done

    def _seconds(self, program: Program) -> float:
        length = self._shared.padded(min(_TYPICAL_LENGTH, self._longest))
        return min(timeit.repeat(partial(self._predictor.run, program, {}, length), number=1, repeat=3))


def _run_call(call: _Call) -> None:
    try:
        if call.is_abandoned():
            raise AbandonedError("The client has gone.")
        call.done.set_result(call.work())
    except Exception as error:  # The failure belongs to this request, and the others can still be served.
        call.done.set_exception(error)
