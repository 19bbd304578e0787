"""Measures the limits on answers and questions that some labelled questions need."""

from collections.abc import Sequence

from qajax.data.batching.windows import WindowConfig, token_span
from qajax.data.qa.questions import Gold, Question
from qajax.data.tokenizers.tokens import Tokenizer

LABEL_KEYS = ("decoding.max_answer_length", "windows.overlap", "windows.max_question_length")
"""The recipe's keys that follow the labels, unless the recipe sets them."""

_MARGIN = 40  # An answer's tokens depend on the characters beside it, so it is measured with these.


def needed_limits(
    questions: Sequence[Question], tokenizer: Tokenizer, windows: WindowConfig, max_answer_length: int
) -> dict[str, int]:
    """Returns each of `LABEL_KEYS` that is too low for some question, with the value that it needs.

    No value is higher than a window of `windows.max_length` can use.
    """
    longest = max(answer_lengths(questions, tokenizer, min(max_answer_length, windows.overlap)), default=0)
    texts = list({each.text for each in questions if _may_exceed(each.text, windows.max_question_length)})
    asked = max((len(tokens.ids) for tokens in tokenizer.encode(texts)), default=0)
    usable = WindowConfig.fitting(windows.max_length, 0, windows.longest_question).max_question_length
    needed = min(longest, windows.max_length), min(longest - 1, windows.max_length // 2), min(asked, usable)
    now = max_answer_length, windows.overlap, windows.max_question_length
    return {key: need for key, need, limit in zip(LABEL_KEYS, needed, now, strict=True) if need > limit}


def answer_lengths(questions: Sequence[Question], tokenizer: Tokenizer, above: int) -> list[int]:
    """Returns the number of tokens of each gold answer that has more than `above`."""
    excerpts = []
    for question in questions:
        for gold in question.answers or ():
            if _may_exceed(gold.text, above):
                first = max(gold.start - _MARGIN, 0)
                excerpts.append((question.context[first : gold.end + _MARGIN], Gold(gold.text, gold.start - first)))
    encoded = tokenizer.encode([text for text, _ in excerpts])
    spans = filter(None, (token_span(tokens, gold) for tokens, (_, gold) in zip(encoded, excerpts, strict=True)))
    return [length for first, last in spans if (length := last - first + 1) > above]


def _may_exceed(text: str, tokens: int) -> bool:
    """Says whether `text` is long enough to be worth tokenizing. A token nearly always has at least one byte."""
    return len(text.encode(errors="replace")) >= tokens
