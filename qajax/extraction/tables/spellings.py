"""Says how a spreadsheet shows a cell, and tells a person's change from a spreadsheet's own respelling."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time
from itertools import product
from typing import Any

from qajax.data.formats.cells import as_text
from qajax.documents.document import place_in_words
from qajax.errors import shortened
from qajax.extraction.cells import Value
from qajax.extraction.tables.entries import Entry
from qajax.terminal.text import printable

Shown = str | float | date

_LONGEST_TEXT = 16_000  # An Excel cell holds 32,767 units of UTF-16, and a character may take two.
_FIRST_DATE = date(1900, 3, 1)  # Excel has no dates before 1900, and miscounts that year's first two months.
_DAY_ZERO = date(1899, 12, 30)
# Excel reads "_x0041_" as "A", and XML forbids the other two.
_UNSAFE = re.compile("_(?=x[0-9A-Fa-f]{4}_)|[\ufffe\uffff]")
_CURRENCIES = frozenset("$€£¥")
_NUMBER = re.compile(r"[-+(]? ?[$€£¥]? ?-?([\d.,' ]{1,40}?)(?:e([-+]?\d{1,3}))? ?(%?)[$€£¥]?[-)]?", re.IGNORECASE)
_NOTATIONS = [re.compile(rf"(\d+(?:[{group}' ]\d{{3}})*|)(?:[{point}](\d*))?") for group, point in (",.", ".,")]
_MOMENT = re.compile(r"(?=.*\d)(?:\w{1,9}[-/.,: ]{1,3}){1,7}\w{1,9}")
_TIME = re.compile(r"(?:^|[ T])(\d\d?):(\d\d)(?::(\d\d))?(?: ?([AP])M)?$", re.IGNORECASE)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


def page_of(value: Value) -> int | str | None:
    """Returns what a table shows as a quote's page: the number if that says it all, and otherwise words."""
    words = " ".join(place_in_words(value.part, value.ocr).split())
    return value.page if words in ("", f"page {value.page}") else safe(words)


def safe(text: str, limit: int = _LONGEST_TEXT) -> str:
    """Returns `text` so that it fits a cell, with an escape for each character that a workbook cannot hold."""
    return shortened(_UNSAFE.sub(lambda found: rf"\u{ord(found[0]):04x}", printable(text)), limit)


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
        return "present" if cell.status == "found" else "absent"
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
    return [line for each in re.split("[\r\n]|_x000D_", spelled(found)) if (line := " ".join(each.split()))]


def is_same(written: Any, found: Any, keeps_text: bool = False) -> bool:
    """Says whether `found` is what a spreadsheet program may have made of `written`, with nobody touching it.

    `keeps_text` says that the file tells text from numbers and dates, as a workbook does and CSV does not.
    """
    before, after = ("\n".join(line.lstrip("' ") for line in lines_of(each)) for each in (written, found))
    if before == after or (keeps_text and isinstance(written, str) and isinstance(found, str)):
        return before == after
    # Excel's plain CSV has a question mark for each character that its code page lacks.
    if after == before.encode("ascii", "replace").decode():
        return True
    if isinstance(written, date) and after == str((written - _DAY_ZERO).days):  # Its date format was cleared.
        return True
    if before.lower() in ("true", "false"):
        return before.lower() == after.lower()
    # A number is saved to CSV as it is shown, which is to ten digits, or to six as in 1.23457E+11.
    is_text, digits = isinstance(found, str), sum(map(str.isdigit, after))
    tolerance = 1e-5 if is_text and "E" in after else 1e-9 if is_text and digits == 10 and "." in before else 1e-14
    old, new = (_numbers(before), _numbers(after)) if is_text or isinstance(written, str) else ([written], [found])
    pairs = [pair for pair in product(old, new) if all(type(each) in (int, float) for each in pair)]
    if any(math.isclose(*pair, rel_tol=tolerance) for pair in pairs):
        return len(_CURRENCIES & {*before, *after}) < 2
    return bool(_moments(before) & _moments(after))


def _numbers(text: str) -> list[Any]:
    """Returns the numbers that a spreadsheet could take a whole cell for, with a decimal point or a decimal comma."""
    if not (found := _NUMBER.fullmatch(text)) or not any(map(str.isdigit, found[1])):
        return []
    sign = -1 if set("-(") & {*text[: found.start(1)], text[-1]} else 1
    power = int(found[2] or 0) - 2 * len(found[3])
    readings = filter(None, (notation.fullmatch(found[1]) for notation in _NOTATIONS))
    return [sign * float(f"0{re.sub('[^0-9]', '', each[1])}.{each[2] or 0}e{power}") for each in readings]


def _moments(text: str) -> set[tuple[Any, ...]]:
    """Returns the dates, each with its time, that a spreadsheet could take a whole cell for in any country.

    This is no reading of what a text means. It also follows a spreadsheet in completing "3/4" and "March 2020".
    """
    if not _MOMENT.fullmatch(text):
        return set()
    clock = (0, 0, 0)
    if found := _TIME.search(text):
        hour = int(found[1]) % 12 + 12 * (found[4].upper() == "P") if found[4] else int(found[1])
        text, clock = text[: found.start()], (hour, int(found[2]), int(found[3] or 0))
    if not (words := re.findall(r"\w+", text.lower())):
        return {clock}
    orders = {3: ("ymd", "dmy", "mdy"), 2: ("dm", "md", "my", "ym")}.get(len(words), ())
    moments: set[tuple[Any, ...]] = set()
    for order in orders:
        parts = {"d": "1", "y": str(date.today().year)} | dict(zip(order, words, strict=True))
        named = [number for number, name in enumerate(_MONTHS, start=1) if name.startswith(parts["m"])]
        with suppress(ValueError):
            month, year = named[0] if named and len(parts["m"]) > 2 else int(parts["m"]), int(parts["y"])
            years = [year] if year >= 100 else [century + year for century in (1800, 1900, 2000, 2100)]
            moments |= {(each, date(2000, month, int(parts["d"])), clock) for each in years}
    return moments
