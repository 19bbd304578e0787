"""Spells in plain text what print shows by other means: ligatures, invisible characters, raised and lowered text."""

import re
import unicodedata

# The joiners U+200C and U+200D are left alone, since they change the spelling of Persian and Indic words.
INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"

_PLAIN = str.maketrans(
    dict.fromkeys(INVISIBLE, "")
    | {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
    | {"\u00a0": " ", "\u202f": " ", "\u2011": "-"}
)
_SUFFIX = re.compile(r"st|nd|rd|th|e|er|re|ère|ème|nde?|[oaºª]")
_SIGN = re.compile(r"[®™©℠°+\u2212-]|TM|SM|\d[+\u2212-]")
_EXPONENT = re.compile(r"[-+\u2212\u2013]?(?:\d+(?:\.\d+)?|[^\W\d])(?: ?[-+\u2212/] ?\w+)?|\d[a-z]")
_UNIT = re.compile(r"(?:(?<![^\W\d])(?:[kcdmnµμ]?m|ft|yd|mi|s|sec)|\d ?in)\Z")
# A longer number, or a sum of money, is far more often followed by a footnote's mark than raised to a power.
_BASE = re.compile(r"(?:(?<![\w.,:£$€¥])\d{1,2}|(?<=\d[x\u00d7])10|(?<![^\W\d])(?<!['\u2019.])[^\W\d_]|\bmc)\Z")
_BRACKETED_SUM = re.compile(r"\([^()]*[-+\u2212*/][^()]*(?<![^\W\d]{2})\)\Z")


def plain(text: str) -> str:
    """Returns `text` with ligatures spelled out, no invisible characters, and ordinary spaces and hyphens."""
    return text if text.isascii() else text.translate(_PLAIN)


def raised(before: str, text: str, is_link: bool = False) -> str:
    """Returns how to spell the raised `text` that follows `before`: 1st, m², 10^6, or [3] for a footnote's mark.

    Raised text is never simply joined to a number, which would turn 10 to the 6th into 106.
    """
    before, mark = before[-40:], text.strip()
    if not mark:
        return text
    after = " " * text[-1].isspace()
    if not is_link:
        if _SIGN.fullmatch(mark) or (before[-1:].isdigit() and _SUFFIX.fullmatch(mark)):
            return mark + after
        if mark in ("2", "3") and _UNIT.search(before):
            return "²³"[int(mark) - 2] + after
        is_negative = mark[0] in "-\u2212\u2013" and before[-1:].isalnum()
        if _EXPONENT.fullmatch(mark) and (is_negative or _BASE.search(before) or _BRACKETED_SUM.search(before)):
            return f"^{mark}{after}"
        if mark.isalpha() and len(mark) > 1 and not re.fullmatch("[ivx]+", mark):
            return text  # This is part of an abbreviation, such as Mme, or small print.
    starts_line = not before.strip(" ") or before.rstrip(" ")[-1] == "\n"
    bracketed = mark if mark[0] in "[(" else f"[{mark}]"
    return " " * (not starts_line and before[-1] != " ") + bracketed + (" " if starts_line else after)


def lowered(before: str, text: str) -> str:
    """Returns how to spell the lowered `text` that follows `before`. It is joined on, as in H2O, but not to a digit."""
    return f"_{text}" if before[-1:].isdigit() and text[:1].isdigit() else text
