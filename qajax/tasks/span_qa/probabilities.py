"""Decodes logits into the answers and scores of transformers' pipeline, for the programs that were written for it.

It searches spans as `decoding.py` does. It scores them by a softmax within each window, and widens them to the
tokenizer's words.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from typing_extensions import TypedDict

from qajax.data.batching.windows import Window, Windows
from qajax.data.tokenizers.tokens import NULL_POSITION, Tokens
from qajax.tasks.span_qa.decoding import WindowLogits, token_spans


class ScoredAnswer(TypedDict):
    """An answer, which is `context[start:end]`. An empty one says that the context has no answer."""

    score: float
    start: int
    end: int
    answer: str


class ScoringRule(NamedTuple):
    top_k: int
    max_answer_length: int
    offers_no_answer: bool
    has_null: bool
    """Whether the reader's softmax includes the null position."""
    word_numbers: Callable[[str], Int[np.ndarray, "tokens"]] | None
    """A tokenizer's method of that name, if spans are to be widened to words."""


class _WindowSpans(NamedTuple):
    spans: list[tuple[int, int, float]]
    """The first token, last token and probability of the best spans. The tokens count from the window's first."""
    held: slice
    """The context's tokens that the window holds."""
    null: float


def likeliest_answers(windows: Windows, logits: Iterable[WindowLogits], rule: ScoringRule) -> list[list[ScoredAnswer]]:
    """Returns each question's answers, best first. The caller keeps `top_k`. The logits may come in any order."""
    found = {each.window: _window_spans(windows.windows[each.window], each, rule) for each in logits}
    by_question: list[list[_WindowSpans]] = [[] for _ in windows.questions]
    for index, window in enumerate(windows.windows):
        by_question[window.question].append(found[index])
    return [
        _pooled(question.context, tokens, spans, rule)
        for question, tokens, spans in zip(windows.questions, windows.contexts, by_question, strict=True)
    ]


def _window_spans(window: Window, logits: WindowLogits, rule: ScoringRule) -> _WindowSpans:
    def log_softmax(scores: Float[np.ndarray, "length"]) -> Float[np.ndarray, "choices"]:
        null = scores[NULL_POSITION] if rule.has_null else -np.inf
        choices = np.append(null, scores[window.offset : window.offset + window.size]).astype(np.float64)
        return choices - np.logaddexp.reduce(choices)

    start, end = log_softmax(logits.start), log_softmax(logits.end)
    # Several spans can widen to one answer, so more are taken. Their number is transformers', as it affects the sums.
    count = 2 * rule.top_k + 10 if rule.word_numbers else rule.top_k
    firsts, lasts, scores = next(token_spans(start[1:], end[1:], rule.max_answer_length, count))
    spans = [*zip(*(each[:count].tolist() for each in (firsts, lasts, np.exp(scores))), strict=True)]
    return _WindowSpans(spans, slice(window.first, window.first + window.size), math.exp(start[0] + end[0]))


def _pooled(text: str, tokens: Tokens, windows: list[_WindowSpans], rule: ScoringRule) -> list[ScoredAnswer]:
    """Adds up the spans that have the same text, in any case and at any place, and returns them, best first."""
    words = rule.word_numbers(text) if rule.word_numbers else np.arange(len(tokens.ids))
    pooled: dict[str, ScoredAnswer] = {}
    for start, end, probability in (span for window in windows for span in _widened(window, tokens, words)):
        # Some tokenizers count the space before a word as part of it.
        if answer := text[start:end].strip():
            start = end - len(text[start:end].lstrip())
            unscored = ScoredAnswer(score=0.0, start=start, end=start + len(answer), answer=answer)
            pooled.setdefault(answer.lower(), unscored)["score"] += probability
    answers = [*pooled.values()]
    if rule.offers_no_answer or not answers:
        null = min((window.null for window in windows), default=1.0) if rule.offers_no_answer else 0.0
        answers.append(ScoredAnswer(score=null, start=0, end=0, answer=""))
    return sorted(answers, key=lambda each: -each["score"])


def _widened(
    window: _WindowSpans, tokens: Tokens, words: Int[np.ndarray, "tokens"]
) -> Iterator[tuple[int, int, float]]:
    """Yields each span's character offsets and probability. As in transformers, a word ends where its window does."""
    starts, ends, words = (each[window.held] for each in (tokens.starts, tokens.ends, words))
    firsts, lasts = (words.searchsorted(words, side) for side in ("left", "right"))
    word_starts, word_ends = starts[firsts].tolist(), ends[lasts - 1].tolist()
    for first, last, probability in window.spans:
        yield word_starts[first], word_ends[last], probability
