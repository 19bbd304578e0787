"""The words that QuAC and SubjQA append to a context, and give as the answer to a question that has none."""

SENTINELS = ("CANNOTANSWER", "ANSWERNOTFOUND")


def without_sentinel(context: str) -> str:
    """Returns the context as it was before a sentinel was appended. Every offset into it stays valid."""
    for sentinel in SENTINELS:
        if context.rstrip().endswith(sentinel):
            return context.rstrip().removesuffix(sentinel).rstrip()
    return context


def is_sentinel(answer: str, context: str) -> bool:
    """Says whether `answer` means no answer. In a text about these data sets, the word is an answer like any other."""
    word = answer.strip()
    return word in SENTINELS and (context.rstrip().endswith(word) or word not in context)
