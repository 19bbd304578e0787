"""Runs the windows of concurrent requests in shared batches, on the one thread that uses the devices."""

import threading
import time
import timeit
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from qajax.data.batching.windows import Windows
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.errors import QajaxError
from qajax.runtime.memory import release_if_crowded
from qajax.runtime.steps import Step, delegating_steps
from qajax.tasks.span_qa.decoding import WindowLogits
from qajax.tasks.span_qa.predictor import ModelPredictor
from qajax.tasks.span_qa.runner import Shape, Shapes, WaitForLogits, WindowRunner

_TYPICAL_LENGTH = 160
_TURN_SECONDS = 0.25  # One request keeps the devices for about this long, or for its least piece of work.

_is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("qajax_is_abandoned", default=lambda: False)


class AbandonedError(QajaxError):
    """Raised for work that will not be done, because its client has gone or the server is stopping."""


def stop_if(is_abandoned: Callable[[], bool]) -> None:
    if is_abandoned():
        raise AbandonedError("The client has gone.")


@dataclass(eq=False)
class _Request:
    windows: Windows
    waiting: dict[int, int]
    """The length of each window that has not run yet, by its index."""
    is_abandoned: Callable[[], bool]
    logits: list[WindowLogits] = field(default_factory=list)
    done: Future[None] = field(default_factory=Future)


class _Call(NamedTuple):
    steps: deque[Step]
    """The steps that have not run yet."""
    is_abandoned: Callable[[], bool]
    results: list[Any]
    done: Future[None]


class _Waiting(NamedTuple):
    request: _Request
    window: int
    length: int


class Batcher(WindowRunner):
    """A runner that any thread may call. One thread passes the windows on to another runner, by calling `step`.

    Requests take turns, and a turn is short, so a long request only slows the others.
    """

    def __init__(
        self,
        predictor: ModelPredictor,
        longest: int,
        warm_ups: Sequence[Step] = (),
        arrival: threading.Condition | None = None,
    ) -> None:
        """`warm_ups` compile whatever else will be run through `call`. Batchers on one thread share `arrival`."""
        self._predictor, (self._single, self._shared, _) = predictor, predictor.runner.shapes(longest)
        self._longest = longest
        self._requests: deque[_Request] = deque()
        self._calls: deque[_Call] = deque()
        self._arrival, self._is_closed = arrival or threading.Condition(), False
        self._cold: deque[Step] = deque(
            partial(predictor.run, shape, {}, length)
            for shape in (self._single, self._shared)
            for length in shape.lengths_for(longest)
        )
        self._cold.extend(warm_ups)
        self._batch_cost: float | None = None
        """The time of a shared batch, in single batches of the same length. It is None until every shape has run."""
        self._token_seconds = 0.0
        """The time that each position of a shared batch adds to it."""

    @property
    def is_warm(self) -> bool:
        return self._batch_cost is not None

    @property
    def has_work(self) -> bool:
        return bool(self._requests or self._calls) or not self.is_warm

    @contextmanager
    def serving(self, is_abandoned: Callable[[], bool]) -> Iterator[None]:
        """Takes this thread's other steps of work for the devices too. All batchers stop if `is_abandoned` says so."""
        token = _is_abandoned.set(is_abandoned)
        try:
            with delegating_steps(partial(self.call, is_abandoned=is_abandoned)):
                yield
        finally:
            _is_abandoned.reset(token)

    def launch(self, batch: ReaderBatch) -> WaitForLogits:
        (logits,) = self.call([lambda: self._predictor.runner.launch(batch)()], _is_abandoned.get())
        return lambda: logits

    def shapes(self, max_length: int) -> Shapes:
        return self._predictor.runner.shapes(max_length)

    def questions_at_once(self, count: int) -> int:
        return self._predictor.questions_at_once(count)

    def logits(self, windows: Windows) -> Generator[WindowLogits, None, None]:
        """Yields the windows' logits, once `step` has run them all in batches that other requests may share."""
        is_abandoned = _is_abandoned.get()
        request = _Request(windows, dict(enumerate(windows.lengths().tolist())), is_abandoned)
        if request.waiting:
            self._join(self._requests, request)
            request.done.result()
        # In a fixed order, a tie between two windows is settled alike whatever else was waiting.
        for each in sorted(request.logits, key=lambda each: each.window):
            yield each
            stop_if(is_abandoned)  # The caller decodes each window before it takes the next, and that can be slow too.

    def call(self, steps: Sequence[Step], is_abandoned: Callable[[], bool]) -> list[Any]:
        """Returns the results of other steps of work for the devices, such as a ranker's, once `step` has run them."""
        call = _Call(deque(steps), is_abandoned, [], Future())
        if steps:
            self._join(self._calls, call)
            call.done.result()
        return call.results

    def step(self, timeout: float) -> None:
        """Gives a turn to a call and to a batch, if they arrive within `timeout` seconds. It also compiles, if cold."""
        with self._arrival:
            self._arrival.wait_for(lambda: self.has_work, timeout)
        if self._calls:
            self._run_call(self._calls[0])
        with self._arrival:
            for request in [each for each in self._requests if each.is_abandoned()]:
                self._remove(request).set_exception(AbandonedError("The client has gone."))
            chosen = self._choose() if self._requests else None
        if chosen:
            self._run(*chosen)
            release_if_crowded()
        if self._cold:
            self._cold.popleft()()
        elif not self.is_warm:
            self._measure()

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

    def _choose(self) -> tuple[Shape, list[_Waiting]]:
        """Returns the batch that saves most time, among those with the next request's first window.

        Every row is padded to the longest. On a CPU, that often costs more than sharing saves.
        """
        single, shared = self._single, self._shared
        waiting = [each for request in self._requests for each in self._offered(request)]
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

    def _offered(self, request: _Request) -> list[_Waiting]:
        """Returns as many of a request's next windows as fit in a turn, and at least one for each device."""
        offered = [_Waiting(request, *window) for window in islice(request.waiting.items(), self._shared.rows)]
        row_seconds = self._token_seconds * max(each.length for each in offered)
        while len(offered) > self._single.rows and len(offered) * row_seconds > _TURN_SECONDS:
            offered.pop()
        return offered

    def _run(self, shape: Shape, group: list[_Waiting]) -> None:
        rows = {row: each.request.windows.row(each.window) for row, each in enumerate(group)}
        try:
            found = self._predictor.run(shape, rows, shape.padded(max(each.length for each in group)))
        except Exception as error:  # The failure belongs to these requests, and the others can still be served.
            for request in {each.request for each in group}:
                self._remove(request).set_exception(error)
            return
        for (request, window, _), logits in zip(group, found, strict=True):
            request.logits.append(logits._replace(window=window))
            del request.waiting[window]
            if not request.waiting:
                self._remove(request).set_result(None)

    def _run_call(self, call: _Call) -> None:
        """Runs the first call's steps for a turn. If some are left, it then waits behind the other calls."""
        end = time.monotonic() + _TURN_SECONDS
        try:
            while call.steps:
                stop_if(call.is_abandoned)
                call.results.append(call.steps.popleft()())
                if call.steps and time.monotonic() >= end:
                    self._calls.rotate(-1)
                    return
        except Exception as error:  # The failure belongs to this request, and the others can still be served.
            self._calls.popleft().done.set_exception(error)
        else:
            self._calls.popleft().done.set_result(None)

    def _remove(self, request: _Request) -> Future[None]:
        with self._arrival:
            self._requests.remove(request)
        return request.done

    def _measure(self) -> None:
        length = self._shared.padded(min(_TYPICAL_LENGTH, self._longest))
        shared, single = (
            min(timeit.repeat(partial(self._predictor.run, shape, {}, length), number=1, repeat=3))
            for shape in (self._shared, self._single)
        )
        self._token_seconds, self._batch_cost = shared / self._shared.rows / length, shared / single
