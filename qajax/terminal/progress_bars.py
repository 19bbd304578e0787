"""Draws progress on standard error: bars on a terminal, and an occasional plain line anywhere else."""

import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from types import ModuleType

import rich.progress

from qajax.terminal.progress import Progress, current_callback, on_progress
from qajax.terminal.text import console

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_FRAMES = 20.0, 0.1


def show_progress() -> AbstractContextManager[None]:
    """Draws the progress of whatever qajax does inside the `with` block, as the command line does."""
    return on_progress(_Bars())


@contextmanager
def hiding_download_bars(*libraries: ModuleType) -> Iterator[None]:
    """Switches off the bars of `huggingface_hub.utils` or `datasets.utils` for a while, unless bars were asked for."""
    with ExitStack() as restore:
        for library in () if isinstance(current_callback(), _Bars) else libraries:
            if not library.are_progress_bars_disabled():
                library.disable_progress_bars()
                restore.callback(library.enable_progress_bars)
        yield


class _Bars:
    """The callback that keeps one bar for each stage that has started and not ended."""

    def __init__(self) -> None:
        self._open: list[_Bar] = []

    def __call__(self, progress: Progress) -> None:
        if progress.event == "start":
            self._open.append(_Bar(progress))
            return
        bar = next(bar for bar in reversed(self._open) if bar.stage == progress.stage)
        if progress.event == "update":
            bar.update(progress)
        else:
            self._open.remove(bar)
            bar.close()


class _Bar:
    def __init__(self, start: Progress) -> None:
        self.stage, self._done = start.stage, start.done
        self._last_update = self._last_shown = time.monotonic()
        self._seconds_per_unit: deque[float] = deque(maxlen=100)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn(start.stage),
            rich.progress.BarColumn(bar_width=24),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=start.total, completed=start.done)
        self._is_live = sys.stderr.isatty() and start.total > 1 and not console.quiet
        if self._is_live:
            self._bar.start()

    def close(self) -> None:
        if self._is_live:
            self._bar.stop()

    def update(self, progress: Progress) -> None:
        """Without a terminal, a line is printed only for a logged step, or after a long silence."""
        now = time.monotonic()
        self._seconds_per_unit.append((now - self._last_update) / (progress.done - self._done))
        self._last_update, self._done = now, progress.done
        if self._is_live:
            is_due = now - self._last_shown >= _SECONDS_BETWEEN_FRAMES
        else:
            is_due = not console.quiet and (progress.is_logged or now - self._last_shown >= _SECONDS_BETWEEN_LINES)
        if not is_due:
            return
        self._last_shown = now
        metrics = [_spelled(name, value) for name, value in progress.metrics.items()]
        status = "  ".join([*metrics, self._time_left(progress.total - progress.done)])
        if self._is_live:
            self._bar.update(self._task, completed=progress.done, description=status)
        else:
            print(f"{self.stage} {progress.done}/{progress.total}  {status}", file=sys.stderr, flush=True)

    def _time_left(self, units_left: int) -> str:
        if len(self._seconds_per_unit) < 3 and units_left:
            return "estimating time left"
        # An update that included a compilation says nothing about the rest.
        limit = 3 * statistics.median(self._seconds_per_unit)
        pace = statistics.fmean(pace for pace in self._seconds_per_unit if pace <= limit)
        return f"{timedelta(seconds=round(pace * units_left))} left"


def _spelled(name: str, value: float) -> str:
    unit = name.removesuffix("_per_second")
    return f"{name} {value:.3f}" if unit == name else f"{value:,.1f} {unit}/s"
