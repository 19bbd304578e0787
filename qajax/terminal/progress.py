"""Reports the progress of long work to a callback. Without one, nothing is reported and nothing is printed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Literal, Self

Stage = Literal["training", "reading", "extracting", "learning", "comparing", "recognizing"]


@dataclass(frozen=True)
class Progress:
    """How far some long work has come, as the callback of `on_progress` is told."""

    stage: Stage
    """Training counts steps, and extracting documents. Learning, and comparing with no learning, count fields.

    Reading counts the windows or sequences that a model reads, and recognizing the pages of a file that OCR reads.
    """
    event: Literal["start", "update", "end"]
    """Each stage has one start and one end, even if it fails. In training, each validation is a stage of reading."""
    done: int
    total: int
    metrics: Mapping[str, float] = field(default_factory=dict)
    """In training, the `loss` and a rate such as `questions_per_second`, since the last line of `metrics.jsonl`."""
    is_logged: bool = False
    """Whether this step gets a line in `metrics.jsonl`."""


ProgressCallback = Callable[[Progress], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("qajax_progress", default=None)


@contextmanager
def on_progress(callback: ProgressCallback | None) -> Iterator[None]:
    """Calls `callback` with the progress of whatever qajax does inside the `with` block, in this thread."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def current_callback() -> ProgressCallback | None:
    return _callback.get()


class ProgressReporter:
    """Reports one stage. Use it in a `with` statement, and call `update` as the work advances."""

    def __init__(self, stage: Stage, total: int, done: int = 0) -> None:
        self._callback, self._last = current_callback(), Progress(stage, "start", done, total)

    def __enter__(self) -> Self:
        self._report(self._last)
        return self

    def __exit__(self, *exception: object) -> None:
        self._report(replace(self._last, event="end", is_logged=False))

    def update(self, done: int, metrics: Mapping[str, float] | None = None, is_logged: bool = False) -> None:
        self._report(replace(self._last, event="update", done=done, metrics=metrics or {}, is_logged=is_logged))

    def _report(self, progress: Progress) -> None:
        self._last = progress
        if self._callback:
            self._callback(progress)
