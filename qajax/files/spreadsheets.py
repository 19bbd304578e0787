"""Writes CSV in which no text can act as a spreadsheet's formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from qajax.terminal.text import printable

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class Number(str):
    """A number that qajax formatted. CSV output does not escape its leading sign as it would a formula's."""


def as_csv(rows: Iterable[Sequence[str | float | None]]) -> str:
    """Returns the rows as CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    # All text is quoted, or a spreadsheet that splits on semicolons could start a cell inside one of ours.
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: str | float | None) -> str | float | None:
    if isinstance(cell, Number):
        return cell.removeprefix("+")
    if not isinstance(cell, str):
        return cell
    return printable(f"'{cell}" if _FORMULA.match(cell) else cell)
