"""Handles sentinels: words that QuAC and SubjQA append to a context, and give as an unanswerable question's answer."""

import re
import unicodedata

_SENTINELS = ("CANNOTANSWER", "ANSWERNOTFOUND")
_AS_TYPED = re.compile(r"(?:cannot[ _]?answer|answer[ _]?not[ _]?found)\.?", re.IGNORECASE)


def without_sentinel(context: str) -> str:
    """Returns the context without an appended sentinel. Offsets into the remaining text stay valid."""
    for sentinel in _SENTINELS:
        if context.rstrip().endswith(sentinel):
            return context.rstrip().removesuffix(sentinel).rstrip()
    return context


def is_sentinel(answer: str, context: str) -> bool:
    """Says whether `answer` is a sentinel, and so means that there is no answer.

    If the word occurs in the body of the context, as in a text about these data sets, it can be an ordinary answer.
    """
    word = answer.strip()
    if not _AS_TYPED.fullmatch(unicodedata.normalize("NFKC", word)):
        return False
    return word not in without_sentinel(context) or (word in _SENTINELS and context.rstrip().endswith(word))
