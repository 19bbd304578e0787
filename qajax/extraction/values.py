"""Reads the date or the amount that a quote states. Whatever could be read in two ways is left as its quote."""

import datetime
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import regex

from qajax.documents.document import Span

_LANGUAGES = ("en", "en_GB", "de", "fr", "es", "it", "pt", "nl")
_FLAGS = regex.IGNORECASE | regex.VERBOSE
_DAY = r"(?P<day>\d{1,2})(?:\s?(?:s\ ?t|n\ ?d|r\ ?d|t\ ?h|er|[.\u00ba\u00b0]))?"
_GAP = r"[\s,./_-]{0,20}"
_YEAR = r"(?:(?P<year>[12]\d{3})|(?<=[-/])(?P<year>\d\d))"
_IN_A_RANGE = regex.compile(r"(?<=\b\d{1,2}(?:st|nd|rd|th)?\s*(?:\p{Dash}|to|and|or|&)\s*)", _FLAGS)
_PERIOD = regex.compile(
    r"\b(?:(?:day|week|month|year)s|(?:an?|one|\d+)\)?[\s-]+(?:week|month|year)|anniversary)\b", _FLAGS
)
_AS_THE_END = regex.compile(
    r"(?<=\b(?:until|through|due|end(?:s|ing)?|expir\w+|terminat\w+):?\s+(?:on\s+)?(?:the\s+)?)", _FLAGS
)

_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_SHORT_SCALES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mio": 6, "b": 9, "bn": 9, "mrd": 9}
_CURRENCY = r"(?:(?-i:[A-Z]{0,3})\p{Sc}|(?<!\p{L})(?:(?-i:\L<codes>)|dollars?|euros?|pounds?|rs\.?)(?!\p{L}))"
_AMOUNT = rf"""
    (?<![\w.,]) (?P<minus>(?<![\d%]\s?)[-\u2212\u2013])?
    (?:(?P<unit>{_CURRENCY})\s{{0,3}})? (?P<open>\()? (?P<minus>(?<!\d)[-\u2212])?
    (?P<digits>(?>\d{{1,3}}(?:[\ \u00a0\u2009\u202f'\u2019]\d{{3}}(?!\d))+(?:[.,]\d+)?|\.?\d+(?:[.,]\d+)*))
    (?:[\s-]?(?P<scale>\L<scales>)s?\b)? (?(open)(?P<close>\)))
    (?:\s?(?:(?P<percent>%|per\s?cent\b)|(?P<unit>{_CURRENCY})(?!\s?\d)))?
"""
# A fraction, a range, a scale that is not known or a trailing sign would each make the digits alone a wrong amount.
_UNFINISHED = regex.compile(
    r"""\w | [/:]\d | \s*(?:\p{Dash}|to|or|and)\s*\d | -(?!\S) | \s\d+/\d | \s?[\p{No}\u00a2\u4e07\u5104\u4ebf]
      | \s(?:[mb]il(?:[lijh]\w*)?|mln|bln|tsd|cents?|pence|cr)\b""",
    _FLAGS,
)
_ENDS_A_RANGE = regex.compile(r"(?<=\d\s?(?:\p{Dash}|to)\s?)")
_IN_WORDS = regex.compile(
    r"(?<=(?:\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand|dollars)"
    r"|teen|[nrfxh]ty|illion)\s*)",
    regex.IGNORECASE,
)
_GROUPED = r"[1-9]\d{0,2}(?:%(group)s\d{3})+|[1-9]\d?(?:%(group)s\d\d)+%(group)s\d{3}|\d*"
_NOTATIONS = [
    regex.compile(rf"(?P<whole>{_GROUPED % {'group': group}})(?:{point}(?P<part>\d+))?")
    for group, point in ((r"[^\d.]", r"\."), (r"[^\d,]", ","))
]
_MOST_DIGITS = 40

T = TypeVar("T")


class Mention(NamedTuple, Generic[T]):
    """A date or a number in a text, with every value that it could mean."""

    span: Span
    readings: frozenset[T]
    has_unit: bool = False


def date_in(text: str) -> str | None:
    """Returns the ISO date that `text` states, or None if it states none, several, or an ambiguous or partial one."""
    mentions = list(dates_in(text))
    readings = {mention.readings for mention in mentions}
    if len(readings) != 1 or len(only := readings.pop()) != 1:
        return None
    start = mentions[0].span[0]
    # In "five years from 1 March 2019", the date that is meant is not the one that is written.
    if _IN_A_RANGE.match(text, start) or (_PERIOD.search(text) and not _AS_THE_END.match(text, start)):
        return None
    return min(only)


def amount_in(text: str) -> float | None:
    """Returns the amount that `text` states, or None if it states none, several, or an ambiguous one.

    Dates are no amounts, and beside a sum of money, neither are numbers without a currency.
    """
    mentions = list(amounts_in(text))
    readings = {mention.readings for mention in [each for each in mentions if each.has_unit] or mentions}
    return min(only) if len(readings) == 1 and len(only := readings.pop()) == 1 else None


def dates_in(text: str) -> Iterator[Mention[str]]:
    """Yields each date in `text`, with its readings as ISO dates. One that lacks a day or a year has no reading."""
    months, pattern = _calendar()
    for found in pattern.finditer(text):
        orders = []
        if found["first"]:
            orders = [(found["first"], found["second"]), (found["second"], found["first"])]
        elif found["day"] and found["year"]:
            orders = [(found["number"] or months.get(_key(found["month"]), 0), found["day"])]
        readings = set()
        for month, day in orders:
            for century in ("",) if len(found["year"]) == 4 else ("19", "20"):
                with suppress(ValueError):
                    readings.add(datetime.date(int(century + found["year"]), int(month), int(day)).isoformat())
        yield Mention(found.span(), frozenset(readings))


def amounts_in(text: str) -> Iterator[Mention[float]]:
    """Yields each number in `text` that is no part of a date. A percentage has no reading, since it is no amount."""
    text = _calendar()[1].sub(lambda date: "\0" * len(date[0]), text)
    for found in _amounts().finditer(text):
        scale, has_unit = (found["scale"] or "").lower(), bool(found["unit"] or found["percent"])
        numbers = _numbers(found["digits"], is_english=scale in _SCALES)
        is_cut = _ENDS_A_RANGE.match(text, found.start()) or _UNFINISHED.match(text, found.end())
        # Without a currency, "5 m" may be metres.
        if found["percent"] or is_cut or (scale in _SHORT_SCALES and not has_unit):
            numbers = []
        power = (_SCALES | _SHORT_SCALES).get(scale, 0)
        readings = {float(sign * number.scaleb(power)) for number in numbers for sign in _signs(found, text)}
        yield Mention(found.span(), frozenset(readings), has_unit)


def _numbers(digits: str, is_english: bool) -> list[Decimal]:
    """Returns what the digits mean with a decimal point and with a decimal comma, where each is well formed."""
    matches = [notation.fullmatch(digits) if len(digits) <= _MOST_DIGITS else None for notation in _NOTATIONS]
    # "1,234" is always read as in English, which is the language that the readers know.
    if matches[0] and (is_english or "," in digits):
        del matches[1]
    return [Decimal(regex.sub(r"\D", "", each["whole"]) + f".{each['part'] or 0}") for each in matches if each]


def _signs(found: regex.Match[str], text: str) -> tuple[int, ...]:
    """Returns the signs that an amount could have. Accounts put a loss in brackets, and prose puts an aside there."""
    if found["minus"]:
        return (-1,)
    if found["close"]:
        if found["unit"] or found[0] == text.strip():
            return (-1,)
        return (1,) if _IN_WORDS.match(text, found.start()) else (1, -1)
    return (1, -1) if text.strip() == f"({found[0]})" else (1,)


def _key(month: str) -> str:
    return unicodedata.normalize("NFC", month).casefold().rstrip(".")


@cache
def _calendar() -> tuple[dict[str, int], regex.Pattern[str]]:
    """Returns the number of each month's name, and a pattern for a date or a part of one."""
    from babel.dates import get_month_names  # Only fields of dates and amounts need this import.

    months, names = {}, set()
    for language in _LANGUAGES:
        for width in ("wide", "abbreviated"):
            for number, name in get_month_names(width, locale=language).items():
                months[_key(name)] = number
                # Other languages' abbreviations need their full stop, since "out", "set" and "ago" are among them.
                names.add(name if width == "wide" or language.startswith("en") else f"{name.rstrip('.')}.")
    month = r"(?<!\p{L})(?P<month>\L<names>)(?!\p{L})"
    pattern = rf"""
        (?<![\p{{L}}\d]|\d[.,/]) (?:
            (?P<year>[12]\d{{3}}) (?P<mark>[-./]) (?P<number>\d{{1,2}}) (?P=mark) (?P<day>\d{{1,2}})
          | (?P<first>\d{{1,2}}) (?P<mark>[-./]) \ ? (?P<second>\d{{1,2}}) (?P=mark) \ ? (?P<year>[12]\d{{3}}|\d\d)
          | (?P<year>[12]\d{{3}}) [-\ ] {month} [-\ ] {_DAY}
          | {_DAY} {_GAP} (?:day{_GAP})? (?:(?:of|de){_GAP})? {month} (?:{_GAP} (?:(?:of|de){_GAP})? {_YEAR})?
          | {month} {_GAP} (?:the\s+)? {_DAY} (?!\d) (?:{_GAP} {_YEAR})?
          | {month} {_GAP} (?:of\s+)? {_YEAR}
        ) (?![.,/]?\d)
    """
    return months, regex.compile(pattern, _FLAGS, names=names)


@cache
def _amounts() -> regex.Pattern[str]:
    from babel.core import get_global

    in_use = (each for currencies in get_global("territory_currencies").values() for each in currencies)
    codes = {code for code, _, until, is_tender in in_use if is_tender and until is None}
    return regex.compile(_AMOUNT, _FLAGS, codes=codes - {"ALL", "TOP"} | {"RMB"}, scales=[*_SCALES, *_SHORT_SCALES])
