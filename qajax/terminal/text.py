"""Makes text safe to print, and lays it out in columns."""

import io
import re
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# All code shares this console, so that progress bars nest and log lines print above them.
console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Returns `text` with control characters escaped, so that text from a file cannot control the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def escape_what_cannot_be_encoded() -> None:
    """Makes stdout and stderr escape the characters that their encoding lacks, instead of raising an error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def columns(rows: Sequence[Sequence[str]], numeric: Sequence[int] = ()) -> str:
    """Returns the rows as a table without borders. The columns whose indices are in `numeric` align right."""
    table = Table(box=None, show_header=False, pad_edge=False)
    for index in range(max(map(len, rows), default=0)):
        table.add_column(justify="right" if index in numeric else "left")
    for row in rows:
        # As `Text`, a cell is never taken for markup.
        table.add_row(*(Text(printable(cell)) for cell in row))
    # The console is so wide that no cell is ever wrapped or cut.
    lines = Console(width=sys.maxsize, force_terminal=False).render_lines(table, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
