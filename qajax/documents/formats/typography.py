"""Spells in plain text what print shows by other means: ligatures, invisible characters, raised and lowered text."""

import re
import unicodedata

# The joiners U+200C and U+200D are left alone, since they change the spelling of Persian and Indic words.
INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
FORMULAS = {"mfrac", "msqrt", "mroot", "msup", "msub", "msubsup"}

_PLAIN = str.maketrans(
    dict.fromkeys(INVISIBLE, "")
    | {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
    | {"\u00a0": " ", "\u202f": " ", "\u2011": "-"}
)
_SUFFIX = re.compile(r"st|nd|rd|th|e|er|re|ère|ème|nde?|[oaºª]|[.,](?:\d\d|-)")
_SIGN = re.compile(r"[®™©℠°£$€¥¢%+\u2212-]|TM|SM|\d[+\u2212-]")
_WHOLE_PRICE = re.compile(r"[£$€] ?\d+(?:,\d{3})*\.?\Z")
_EXPONENT = re.compile(r"[-+\u2212\u2013]?(?:\d+(?:\.\d+)?|[^\W\d])(?: ?[-+\u2212/] ?\w+)?|\d[a-z]")
_UNIT = re.compile(r"(?:(?<![^\W\d])(?:[kcdmnµμ]?m|ft|yd|mi|s|sec)|\d ?in)\Z")
_TEN = r"(?:(?<![\w.,:£$€¥])|(?<=\d[xX])|(?<=\b1:))10 ?"
# Outside a sum, any number but 10 and 2 is far more often followed by a footnote's mark than raised to a power.
_NUMERIC_BASE = re.compile(rf"(?:{_TEN}|(?<![\w.,:£$€¥])2|[=+*\u00d7\u00b7] ?\d\d?)\Z")
_LETTER_BASE = re.compile(r"(?:(?<![^\W\d])(?<!['\u2019.])[^\W\d_]|\bmc)\Z")
_LETTERED_NAME = re.compile(r"\b[A-Z][a-z]{3,} [A-Z]\Z")
"""Matches a name such as "Vitamin C", whose letter is no variable."""
_NUMERATOR = re.compile(r"(?:\^(\d+)| ?\[(\d+)\] ?)[/\u2044]\Z")
_BRACKETED_SUM = re.compile(r"\([^()]*[-+\u2212*/][^()]*(?<![^\W\d]{2})\)\Z")

_STARTS = {"sup": "\ufdd2", "sub": "\ufdd3", "note": "\ufdd4"}
"""These noncharacters, which Unicode reserves for a program's own use, enclose text until it is spelled."""
_SHIFTED = re.compile(r"([\ufdd2-\ufdd4])([^\ufdd2-\ufdd4]*)\1")
_REACH = 40


def plain(text: str) -> str:
    """Returns `text` with ligatures spelled out, no invisible characters, and ordinary spaces and hyphens."""
    return text if text.isascii() else text.translate(_PLAIN)


def is_shift(half_points: int, text: str) -> bool:
    """Says whether text that is moved off its baseline is an exponent or the like, and not just nudged."""
    return abs(half_points) >= 3 and len(text.strip()) <= 6


def shifted(kind: str, text: str) -> str:
    """Encloses `text` for `spelled`. Its `kind` is "sup", "sub", or "note" for the mark of a footnote."""
    return f"{_STARTS[kind]}{spelled(text)}{_STARTS[kind]}"


def spelled(text: str) -> str:
    """Returns `text` with what `shifted` enclosed spelled out. This comes last, since it depends on the neighbours."""
    for kind in ("sup", "sub"):
        text = text.replace(_STARTS[kind] * 2, "")  # An exponent may be set in several pieces.
    first, *rest = _SHIFTED.split(text)
    done, tail = [], first
    for start, inside, following in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        done.append(tail[:-_REACH])
        if start == _STARTS["sub"]:
            tail = with_lowered(tail[-_REACH:], inside) + following
        else:
            tail = with_raised(tail[-_REACH:], inside, is_link=start == _STARTS["note"]) + following
    return "".join([*done, tail])


def with_raised(before: str, text: str, is_link: bool = False) -> str:
    """Returns `before` and then the raised `text`: 1st, m², 10^6, $19.99, or [3] for a footnote's mark.

    Raised digits are never simply joined to a number, which would turn 10 to the 6th into 106.
    """
    near, mark = before[-_REACH:], text.strip()
    if not mark:
        return before + text
    after = " " * text[-1].isspace()
    if not is_link:
        if _SIGN.fullmatch(mark) or (near[-1:].isdigit() and _SUFFIX.fullmatch(mark)):
            return before + mark + after
        if re.fullmatch(r"\d\d", mark) and _WHOLE_PRICE.search(near):
            return f"{before.removesuffix('.')}.{mark}{after}"
        if mark in ("2", "3") and _UNIT.search(near):
            return before + "²³"[int(mark) - 2] + after
        if _is_exponent(near, mark):
            return f"{before.removesuffix(' ')}^{mark}{after}"
        if mark.isalpha() and len(mark) > 1 and not re.fullmatch("[ivx]+", mark):
            return before + text  # This is part of an abbreviation, such as Mme, or small print.
    starts_line = not near.strip(" ") or near.rstrip(" ")[-1] in "\n\0"
    bracketed = mark if mark[0] in "[(" else f"[{mark}]"
    return before + " " * (not starts_line and near[-1] != " ") + bracketed + (" " if starts_line else after)


def _is_exponent(before: str, mark: str) -> bool:
    if not _EXPONENT.fullmatch(mark):
        return False
    is_negative = mark[0] in "-\u2212\u2013" and before[-1:].isalnum()
    is_variable = _LETTER_BASE.search(before) and (mark == "2" or not _LETTERED_NAME.search(before))
    return bool(is_negative or is_variable or _NUMERIC_BASE.search(before) or _BRACKETED_SUM.search(before))


def with_lowered(before: str, text: str) -> str:
    """Returns `before` and then the lowered `text`. It is joined on, as in H2O, but not to a digit."""
    if text[:1].isdigit() and (top := _NUMERATOR.search(before, max(len(before) - _REACH, 0))):
        # What was taken for an exponent or a footnote's mark is the top of a fraction.
        whole = before[: top.start()]
        return f"{whole}{' ' * (bool(whole) and whole[-1] != '(')}{top[1] or top[2]}/{text}"
    return before + "_" * (before[-1:].isdigit() and text[:1].isdigit()) + text


def formula(tag: str, parts: list[str]) -> str:
    """Returns the text of a MathML element that is one of `FORMULAS`, given that of each of its children."""
    parts = ["".join(parts)] if tag == "msqrt" else parts
    first, second, third = (
        part if re.fullmatch(r"[-\u2212]?[\w.]*|\([^()]*\)", part) else f"({part})"
        for part in map(str.strip, [*parts, "", "", ""][:3])
    )
    if tag == "mfrac":
        return f" {first}/{second}"  # The space keeps a whole number apart from the fraction after it.
    if tag in ("msqrt", "mroot"):
        return f"{first}^(1/{second})" if second else f"√{first}"
    if tag == "msup":
        return f"{first}^{second}"
    return with_lowered(first, second) + f"^{third}" * bool(third)
