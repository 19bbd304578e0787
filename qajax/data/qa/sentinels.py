"""The words that QuAC and SubjQA append to a context, and give as the answer to a question that has none."""

import re
import unicodedata

_SENTINELS = ("CANNOTANSWER", "ANSWERNOTFOUND")
_AS_TYPED = re.compile(r"(?:cannot[ _]?answer|answer[ _]?not[ _]?found)\.?", re.IGNORECASE)


def without_sentinel(context: str) -> str:
    """Returns the context as it was before a sentinel was appended. Every offset into it stays valid."""
    for sentinel in _SENTINELS:
        if context.rstrip().endswith(sentinel):
            return context.rstrip().removesuffix(sentinel).rstrip()
    return context


def is_sentinel(answer: str, context: str) -> bool:
    """Says whether `answer` means no answer. In a text about these data sets, the word is an answer like any other."""
    word = answer.strip()
    if not _AS_TYPED.fullmatch(unicodedata.normalize("NFKC", word)):
        return False
    return word not in without_sentinel(context) or (word in _SENTINELS and context.rstrip().endswith(word))
