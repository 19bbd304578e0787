"""Decides where an answer may start and end: never inside a word or a number, however a tokenizer has split them."""

import regex

# These scripts put no spaces between words, so an answer may start or end at any character. Korean has spaces, but
# joins particles to its nouns, and its answers leave them out.
_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi")
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_ATTACHED = r"[\p{M}\p{Emoji_Modifier}\u00ad\u200c\u200d\u2060]"
_AFTER_LETTER = rf"(?<={_LETTER}{_ATTACHED}{{0,8}})"
_APOSTROPHE = r"['\u2019]"
_JOINER = r"[\p{Dash}/&_'\u2019]"
_SEPARATOR = r"[.,:'\u2019\u066b\u066c]"
_INITIAL = r"[\p{Lu}\p{Ll}]"
_GROUP_SPACE = r"[\u00a0\u2009\u202f]"

_INSIDE = rf"""
      (?<=\S) (?={_ATTACHED})
    | {_AFTER_LETTER} (?={_LETTER})
    | (?<=\d) (?={_SEPARATOR}\d) | (?<=\d{_SEPARATOR}) (?=\d)              # 1,500 and 5.8
    | (?<=\d) (?={_GROUP_SPACE}\d{{3}}\b) | (?<=\d{_GROUP_SPACE}) (?=\d{{3}}\b)
    | (?<=\b\d{{1,2}}) (?=/\d) | (?<=\b\d{{1,2}}/) (?=\d)                  # 1/2 and 12/05/2020
    | (?<=\b{_INITIAL}{{1,2}}) (?=\.{_INITIAL}\b) | (?<=\b{_INITIAL}{{1,2}}\.) (?={_INITIAL}\b)  # U.S. and Ph.D.
    | (?<=(?<![^\s(\[])[-\u2212.]) (?=\d)                                  # -5 and .5
    | (?<=\u00b0) (?=[CFKNSEW]\b)                                          # A degree sign and its scale or bearing.
"""
# "1973" is a fair answer from "1973-74", and "Ada" from "Ada's". Neither may include the dash or the apostrophe.
_BAD_END = regex.compile(
    rf"""{_INSIDE}
    | (?<={_LETTER}{_JOINER}) (?={_LETTER})
    | {_AFTER_LETTER} (?={_APOSTROPHE}(?:t\b|\p{{Lu}}\p{{L}}))             # don't and O'Brien
    """,
    regex.VERBOSE | regex.VERSION1,
)
_BAD_START = regex.compile(
    rf"""{_INSIDE}
    | {_AFTER_LETTER} (?={_JOINER}{_LETTER})
    | (?<={_LETTER}{_APOSTROPHE}) (?=(?:s|t|d|m|re|ve|ll)\b) | (?<=\bO{_APOSTROPHE}) (?=\p{{Lu}})
    """,
    regex.VERBOSE | regex.VERSION1,
)
_LONGEST_WORD = 200  # A longer run of letters is encoded data, and an answer is not widened to cover it.


def is_whole(text: str, start: int, end: int) -> bool:
    """Says whether `text[start:end]` cuts no word or number."""
    return not _BAD_START.match(text, start) and not _BAD_END.match(text, end)


def whole_start(text: str, start: int) -> int:
    """Returns the nearest place at or before `start` at which an answer cuts no word or number."""
    if text[start - 1 : start] == " ":  # This is the usual case, and is much quicker to see than to match.
        return start
    return next((edge for edge in range(start, start - _LONGEST_WORD, -1) if not _BAD_START.match(text, edge)), start)


def whole_end(text: str, end: int) -> int:
    if text[end : end + 1] == " ":
        return end
    return next((edge for edge in range(end, end + _LONGEST_WORD) if not _BAD_END.match(text, edge)), end)
