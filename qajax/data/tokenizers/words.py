"""Splits text into words with exact offsets, roughly as GloVe's training corpus was split."""

from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Int

# These scripts put no spaces between words. Each character is a token, so an answer is never widened to a whole phrase.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"(?:[\p{{L}}\p{{N}}--[{_UNSPACED}]]\p{{M}}*)"
_APOSTROPHE = "['\u2019]"
_NOT = rf"[nN]{_APOSTROPHE}[tT]\b"
_WORD = regex.compile(
    rf"""
      (?:[A-Za-z]\.){{2,}}(?!\p{{M}})                      # U.S.
    | \d+(?:[.,]\d+)+(?!\p{{M}})                           # 1,000.5
    | {_NOT} | (?<=\w){_APOSTROPHE}(?i:s|d|m|re|ve|ll)\b   # the endings of don't and Ada's
    | (?:(?!{_NOT}){_LETTER})+
    | `` | ''
    | [^\s\p{{Cc}}\p{{Cf}}]\p{{M}}*                        # anything else that is visible
    """,
    regex.VERBOSE | regex.VERSION1,
)


class SplitText(NamedTuple):
    words: list[str]
    starts: Int[np.ndarray, "words"]
    ends: Int[np.ndarray, "words"]
    """Exclusive end offsets, in code points."""


def split_words(text: str) -> SplitText:
    spans = [match.span() for match in _WORD.finditer(text)]
    starts, ends = np.array(spans, np.int32).reshape(-1, 2).T
    return SplitText([text[start:end] for start, end in spans], starts, ends)
