"""Spells a spreadsheet's date or time as its format code displays it. The converter gives every date as 2024-03-14."""

import locale
import re
from datetime import datetime, timedelta
from functools import cache

_TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^]]*\]|AM/PM|A/P|(?<=s)[.,]0+|([ymdhs])\1*|[^;]|(;)', re.IGNORECASE | re.DOTALL
)
_LANGUAGE = re.compile(r"\[\$-(?:[\da-f]{0,4}?([\da-f]{1,4})|([a-z]{2,3})-[\w-]+)\]", re.IGNORECASE)
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_LAST_DAY = 2_958_465


@cache
def date_tokens(code: str) -> tuple[str, ...]:
    """Returns the parts of the first section of a date's format code, with minutes as "n". Any other code has none."""
    tokens: list[str] = []
    for token in _TOKEN.finditer(code):
        if token[2]:
            break
        tokens.append(token[0].lower() if token[1] or re.fullmatch(r"(?i)\[[hms]+\]", token[0]) else token[0])
    fields = [index for index, token in enumerate(tokens) if re.fullmatch(r"\[?[ymdhs]+\]?", token)]
    units = ["", *(tokens[index].strip("[]")[0] for index in fields), ""]
    for index, before, after in zip(fields, units, units[2:], strict=False):
        if tokens[index] in ("m", "mm") and (before == "h" or after == "s"):
            tokens[index] = "n" * len(tokens[index])
    if not fields or any(re.fullmatch(r"[0#?]|\[[<>=].*", token) for token in tokens):
        return ()  # The code is a number's, or has a condition.
    has_era = any(token in "egbEGB" for token in tokens)
    return ("yyyy", "-", "mm", "-", "dd") if has_era else tuple(tokens)


def displayed_date(days: float, code: str, counts_from_1904: bool = False) -> str | None:
    """Returns how a number of days is displayed, or None if `code` is no date's or the number is out of its range."""
    from babel.dates import format_date  # Only dates need this import.

    if not (tokens := date_tokens(code)) or not 0 <= days < _LAST_DAY - 1462:
        return None
    seconds = round(days * _SECONDS["d"], max(len(token) - 1 if token.endswith("0") else 0 for token in tokens))
    # Excel takes 1900 for a leap year, so it counts the first two months from a day later.
    epoch = datetime(1904, 1, 1) if counts_from_1904 else datetime(1899, 12, 31 if days < 60 else 30)
    moment, has_noon = epoch + timedelta(seconds=seconds), any(each.upper() in ("AM/PM", "A/P") for each in tokens)
    hour = (moment.hour - 1) % 12 + 1 if has_noon else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "n": moment.minute, "s": moment.second}

    def spell(token: str) -> str:
        if token.upper() in ("AM/PM", "A/P"):
            return token.split("/")[moment.hour >= 12]
        if token[0] == "[":
            return f"{int(seconds // _SECONDS[token[1]]):0{len(token) - 2}}" if token[1] in "hms" else ""
        if token[0] in ".," and token[1:]:
            return token[0] + f"{moment:%f}"[: len(token) - 1]
        if token[0] == "y":
            return f"{moment:%Y}" if len(token) > 2 else f"{moment:%y}"
        if token[0] in "md" and len(token) > 2:
            return format_date(moment, ("M" if token[0] == "m" else "E") * min(len(token), 5), _language(code))
        if token[0] in numbers:
            return f"{numbers[token[0]]:0{min(len(token), 2)}}"
        return {"_": " ", "*": "", "\\": token[1:]}.get(token[0], token.strip('"'))

    return "".join(map(spell, tokens))


def days_of(spelled: str, counts_from_1904: bool) -> float:
    """Returns the number of days that a date or a time in ISO 8601 stands for."""
    from openpyxl.utils import datetime as excel  # Only such dates need this import.

    return excel.to_excel(excel.from_ISO8601(spelled), excel.MAC_EPOCH if counts_from_1904 else excel.WINDOWS_EPOCH)


@cache
def _language(code: str) -> str:
    """Returns the language that a code names. The names of months otherwise depend on the viewer, and are English."""
    from babel.localedata import exists

    found = _LANGUAGE.search(code)
    language = found and (found[2] or locale.windows_locale.get(int(found[1], 16), "").partition("_")[0])
    return language if language and exists(language) else "en"
