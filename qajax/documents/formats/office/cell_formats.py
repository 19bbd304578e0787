"""Makes a workbook's cells read as they are displayed, where the converter would not.

The converter displays numbers well, but gives every date as 2024-03-14 and ignores fonts. So such a cell's format code
is replaced by one that prints a tag before its value, and the tagged value is spelled after the conversion.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from qajax.documents.formats.office.blocks import BOLD
from qajax.documents.formats.office.dates import date_tokens, displayed_date
from qajax.documents.formats.office.symbols import drawn, has_symbols

OWN_LOOK = "\ufdda"
"""Two of these enclose each part of a text that does not have its cell's font."""
_TAG = "\ufdd9"
_TAGGED = re.compile(rf"{_TAG}(\d+):(.*)", re.DOTALL)
_BARE_SIGN = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].|(?i:general)|[eE][-+]|((?:[^\W\d_]|[^\x00-\x7f])+)')
"""Finds a sign or a unit without quotes, for which the converter would ignore the whole code."""
_ESCAPED_CONTROL = re.compile(r"_x00[01][\dA-Fa-f]_")
BUILT_IN = {
    **{15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss"},
    **{0: "General", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 49: "@"},
    # The rest depend on the viewer's country, so they are given a form that means the same everywhere.
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **{22: "yyyy-mm-dd h:mm", 32: "h:mm", 33: "h:mm:ss"},
    **dict.fromkeys((5, 6, 41, 42), "#,##0"),
    **dict.fromkeys((7, 8, 43, 44), "#,##0.00"),
}
"""The formats that a file need not spell out, other than those that the converter displays."""


class Font(NamedTuple):
    name: str | None = None
    is_bold: bool = False
    is_struck: bool = False


class CellFormats:
    def __init__(self, counts_from_1904: bool) -> None:
        self.counts_from_1904 = counts_from_1904
        self._spellers: list[Callable[[str], str]] = []
        self.restated = cache(self._restated)

    def _restated(self, code: str, font: Font) -> str:
        """Returns the code that takes the place of `code`. Its sections are for plus, minus, zero and text."""
        key, bold = len(self._spellers), BOLD * font.is_bold
        if font.is_struck:
            self._spellers.append(lambda text: "".join(text.split(OWN_LOOK)[1::2]))
            return f';;;"{_TAG}{key}:"@'
        if date_tokens(code):
            self._spellers.append(partial(self._date, code))
            return f'"{bold}{_TAG}{key}:"General' + ";General;" * code.endswith((";;", ";;@"))
        if has_symbols(font.name):
            self._spellers.append(partial(drawn, font=font.name))
            return f'General;-General;General;"{_TAG}{key}:"@'
        if bold and code.lower() in ("general", "@"):
            return f'"{bold}"General;-General;0;"{bold}"@'
        is_numeric = "0" in code or "#" in code
        return _BARE_SIGN.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], code) if is_numeric else code

    def displayed(self, text: str) -> str:
        if text.isascii() and "_x00" not in text:
            return text
        text = _TAGGED.sub(lambda cell: self._spellers[int(cell[1])](cell[2]), _ESCAPED_CONTROL.sub(" ", text))
        return text.replace(OWN_LOOK, "")

    def _date(self, code: str, days: str) -> str:
        sign = "-" * (self.counts_from_1904 and days.startswith("-"))  # Only this count can show a negative time.
        shown = displayed_date(float(days.removeprefix(sign)), code, self.counts_from_1904)
        return sign + shown if shown else days
