"""Text for a terminal, and progress on standard error: a bar on a terminal, plain lines anywhere else."""

import io
import statistics
import sys
import time
import unicodedata
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 20.0

# Shared, so that a bar opened inside another nests, and log lines print above the bars.
console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spells out control characters, so that text from a file cannot drive the terminal."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs") and character not in "\n\t"
        else character
        for character in text
    )


def escape_what_cannot_be_encoded() -> None:
    """Makes the standard streams spell out a character that their encoding lacks, where they would raise."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def columns(rows: Sequence[Sequence[str]], numeric: Sequence[int] = ()) -> str:
    """Rows of equal length as aligned columns; those listed in `numeric` align right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if index in numeric else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


class ProgressBar:
    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self._label, self._total, self._done = label, total, done
        self._last_update = self._last_line = time.monotonic()
        self._paces: deque[float] = deque(maxlen=100)
        self._bar = Progress(
            TextColumn(label),
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total, completed=done)
        self._is_live = sys.stderr.isatty() and total > 1 and not console.quiet

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._is_live:
            self._bar.stop()

    def update(self, done: int, *figures: str, milestone: bool = False) -> None:
        """Off a terminal, only a milestone or a long silence earns a line."""
        now = time.monotonic()
        self._paces.append((now - self._last_update) / (done - self._done))
        self._last_update, self._done = now, done
        status = "  ".join([*figures, self._time_left()])
        if self._is_live:
            self._bar.update(self._task, completed=done, description=status)
        elif not console.quiet and (milestone or now - self._last_line >= _SECONDS_BETWEEN_LINES):
            self._last_line = now
            print(f"{self._label} {done}/{self._total}  {status}", file=sys.stderr, flush=True)

    def _time_left(self) -> str:
        if len(self._paces) < 3 and self._done < self._total:
            return "estimating time left"
        # An update that included a compilation says nothing about the rest.
        limit = 3 * statistics.median(self._paces)
        pace = statistics.fmean(pace for pace in self._paces if pace <= limit)
        return f"{timedelta(seconds=round(pace * (self._total - self._done)))} left"
