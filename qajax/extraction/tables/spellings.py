"""Says how a spreadsheet shows a cell, and tells a person's change from a spreadsheet's own respelling."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

from qajax.data.formats.cells import as_text
from qajax.errors import shortened
from qajax.extraction.cells import Value
from qajax.extraction.tables.entries import Entry
from qajax.terminal.text import printable

Shown = str | float | date

_LONGEST_TEXT = 16_000  # An Excel cell holds 32,767 units of UTF-16, and a character may take two.
_FIRST_DATE = date(1900, 3, 1)  # Excel has no dates before 1900, and miscounts that year's first two months.
_SPACE_ESCAPE = re.compile("_x00(?:0[9AD]|20)_")
_NUMBER = re.compile(r"([-+(]?) ?[$€£¥]? ?(-?)([\d.,' ]{1,40}?)(?:e([-+]?\d{1,3}))? ?(%?)[$€£¥]?\)?", re.IGNORECASE)
_NOTATIONS = [
    re.compile(rf"(\d{{1,3}}(?:[{group}' ]\d{{3}})+|\d*)(?:[{point}](\d*))?") for group, point in (",.", ".,")
]
_MOMENT = re.compile(r"(?=.*\d)(?:\w{1,9}[-/.,: ]{1,3}){1,5}\w{1,9}")
_DATE_ORDERS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%m %Y", "%Y %m"]
_DATE_ORDERS += [order.replace("%m", name) for order in [*_DATE_ORDERS, "%m %y"] for name in ("%b", "%B")]
_TIME_ORDERS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]


def safe(text: str, limit: int = _LONGEST_TEXT) -> str:
    """Returns `text` so that it fits a cell, with an escape for each character that XML forbids."""
    return shortened(printable(text).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff"), limit)


def quotes_of(entry: Entry) -> list[str]:
    """Returns a line for each of a cell's quotes. Together they fit one cell of a sheet."""
    values = entry.cell.values
    return [safe(" ".join(value.text.split()), _LONGEST_TEXT // len(values)) for value in values]


def real_value(value: Value) -> Shown | None:
    if not isinstance(value.value, str):
        return value.value
    with suppress(ValueError):
        if (day := date.fromisoformat(value.value)) >= _FIRST_DATE:
            return day
    return safe(value.value)


def shown(entry: Entry) -> Shown:
    """Returns what stands in the table for a cell."""
    cell = entry.cell
    if cell.status == "unreadable":
        return safe(f"[unreadable] {cell.cause or ''}".strip())
    if entry.field.type == "presence":
        return "yes" if cell.status == "found" else "no"
    if len(cell.values) == 1 and (real := real_value(cell.values[0])) is not None:
        return real
    return "\n".join(quotes_of(entry))


def spelled(found: Any) -> str:
    """Returns the content of a sheet's cell as text."""
    if isinstance(found, datetime) and found.time() == time():
        found = found.date()
    return "" if found is None else as_text(found) or str(found)


def lines_of(found: Any) -> list[str]:
    """Returns the lines of a sheet's cell, without the spacing and the escapes that spreadsheets add and drop."""
    text = _SPACE_ESCAPE.sub(lambda escape: chr(int(escape[0][2:6], 16)), spelled(found).replace("_x005F_", "_"))
    return [line for each in re.split("[\r\n]", text) if (line := " ".join(each.split()))]


def is_same(written: Any, found: Any) -> bool:
    """Says whether `found` is what a spreadsheet program may have made of `written`, with nobody touching it."""
    before, after = ("\n".join(line.lstrip("' ") for line in lines_of(each)) for each in (written, found))
    # Excel's plain CSV has a question mark for each character that its code page lacks.
    if after in (before, before.encode("ascii", "replace").decode()):
        return True
    if before.lower() in ("true", "false"):
        return before.lower() == after.lower()
    # A long number that is saved as 1.23457E+11 has lost its later digits.
    tolerance = 1e-5 if isinstance(found, str) and "e" in after.lower() else 1e-14
    old, new = _numbers(written, before), _numbers(found, after)
    if any(math.isclose(one, other, rel_tol=tolerance) for one in old for other in new):
        return True
    return bool((moments := _moments(after)) and moments & _moments(before))


def _numbers(content: Any, text: str) -> list[float]:
    """Returns the numbers that a spreadsheet could take a whole cell for, with a decimal point or a decimal comma."""
    if type(content) in (int, float):
        return [content]
    if not (found := _NUMBER.fullmatch(text)) or not any(map(str.isdigit, found[3])):
        return []
    sign = -1 if found[1] in ("-", "(") or found[2] else 1
    power = int(found[4] or 0) - 2 * len(found[5])
    readings = filter(None, (notation.fullmatch(found[3]) for notation in _NOTATIONS))
    return [sign * float(f"0{re.sub(r'[^0-9]', '', each[1])}.{each[2] or 0}e{power}") for each in readings]


def _moments(text: str) -> set[datetime]:
    """Returns the dates and times that a spreadsheet could take a whole cell for, in any country."""
    if not _MOMENT.fullmatch(text):
        return set()
    words = " ".join(re.split(r"[-/., ]+", re.sub(r" 0?0:00(:00)?$", "", text)))
    tries = [(words, order) for order in _DATE_ORDERS + _TIME_ORDERS]
    # A spreadsheet gives this year to a date that has none, such as "3/4".
    tries += [
        (f"{words} {date.today().year}", order)
        for order in _DATE_ORDERS
        if order.endswith(("d %Y", "m %Y", "b %Y", "B %Y"))
    ]
    moments = set()
    for spelling, order in tries:
        with suppress(ValueError):
            moments.add(moment := datetime.strptime(spelling, order))
            if "%y" in order:
                moments |= {moment.replace(year=century + moment.year % 100) for century in (1900, 2000)}
    return moments
