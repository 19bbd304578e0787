"""Formats a workbook's value as its cell displays it.

A spreadsheet stores a typed "12%" or "5 May" as a number and a format, so the text has to be rebuilt from the two.
"""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_LITERAL = r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
_NUMBER_PART = re.compile(rf"{_LITERAL}|(?P<code>(?:[#0?][#0?,]*)?\.[#0?]+|[#0?][#0?,]*)|(?P<plain>.)")
_DATE_PART = re.compile(rf"{_LITERAL}|(?P<code>y+|m+|d+|h+|s+|am/pm)|(?P<plain>.)", re.IGNORECASE)
_DATE_CODES = {
    "yy": "{0:%y}",
    "yyyy": "{0.year}",
    "m": "{0.month}",
    "mm": "{0:%m}",
    "mmm": "{0:%b}",
    "mmmm": "{0:%B}",
    "d": "{0.day}",
    "dd": "{0:%d}",
    "ddd": "{0:%a}",
    "dddd": "{0:%A}",
    "h": "{1}",
    "hh": "{1:02}",
    "minute m": "{0.minute}",
    "minute mm": "{0:%M}",
    "s": "{0.second}",
    "ss": "{0:%S}",
    "am/pm": "{0:%p}",
}
_SHORT_DATE = "mm-dd-yy"  # This format means the short date of the viewer's region, which the file does not record.
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def as_shown(value: Any, number_format: str) -> str:
    """Returns the cell's text. A format that is not understood, such as a fraction's, gives the plain value."""
    if value is None or isinstance(value, str | bool):
        return "" if value is None else str(value).upper() if isinstance(value, bool) else value
    sections = _SECTION.findall(number_format) or [""]
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value)
    if isinstance(value, datetime.datetime):
        return _date(value, "yyyy-mm-dd" if sections[0] == _SHORT_DATE else sections[0])
    if not isinstance(value, int | float):
        return str(value)
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"  # Spreadsheets keep 15 digits.
    if value < 0 and len(sections) > 1:
        return _number(-Decimal(plain), sections[1]) or plain
    return _number(Decimal(plain), sections[0]) or plain


def _number(value: Decimal, section: str) -> str | None:
    parts = list(_NUMBER_PART.finditer(section))
    codes = [part["code"] for part in parts if part["code"]]
    if len(codes) != 1 or codes[0].endswith(",") or not value.is_finite():
        return None
    whole, _, fraction = codes[0].partition(".")
    percents = sum(part["plain"] == "%" for part in parts)
    rounded = abs(value).scaleb(2 * percents).quantize(Decimal(1).scaleb(-len(fraction)), context=_EXACT)
    units, _, decimals = f"{rounded:{',' * (',' in whole)}f}".partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    digits = units.zfill(whole.count("0")) + (f".{decimals}" if decimals else "")
    return "-" * (value < 0) + "".join(digits if part["code"] else _literal(part) for part in parts).strip()


def _date(value: datetime.datetime, section: str) -> str:
    parts = list(_DATE_PART.finditer(section))
    codes = [part["code"].lower() for part in parts if part["code"]]
    hour = (value.hour % 12 or 12) if "am/pm" in codes else value.hour
    shown = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        is_minute = code.startswith("m") and (before.startswith("h") or after.startswith("s"))
        shown.append(_DATE_CODES.get("minute " * is_minute + code, "").format(value, hour))
    if not shown or not all(shown):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "".join(shown.pop(0) if part["code"] else _literal(part) for part in parts).strip()


def _literal(part: re.Match[str]) -> str:
    return part["quoted"] or part["escaped"] or part["currency"] or part["plain"] or ""
