"""Decodes the logits of a question's windows into scored spans of the original text and one no-answer score.

Training, `eval`, `predict` and `Reader` all decode here, so they cannot disagree.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveInt

from qajax.config import Config
from qajax.data.batching.windows import Window, Windows
from qajax.data.qa.word_edges import widened
from qajax.data.tokenizers.tokens import NULL_POSITION, Tokens
from qajax.tasks.span_qa.prediction import NoAnswerScores, Prediction, Span


class DecodingConfig(Config):
    max_answer_length: PositiveInt = 50
    n_best: PositiveInt = 20
    answerability_weight: float = Field(default=0.0, ge=0, le=1)
    fit_weight: bool = False


class WindowLogits(NamedTuple):
    window: int
    start: Float[np.ndarray, "length"]
    end: Float[np.ndarray, "length"]
    unanswerable: float


def decode(windows: Windows, logits: Iterable[WindowLogits], config: DecodingConfig) -> list[Prediction]:
    """Returns one prediction per question. The windows' logits may come in any order."""
    count = len(windows.questions)
    spans: list[list[Span]] = [[] for _ in range(count)]
    # Each no-answer score is the minimum over the question's windows, since one window with an answer is enough.
    null_scores, head_scores = [math.inf] * count, [math.inf] * count
    for each in logits:
        window = windows.windows[each.window]
        question = window.question
        text, tokens = windows.questions[question].context, windows.contexts[question]
        found = _distinct(_ranked_spans(window, each, text, tokens, config.max_answer_length), config.n_best)
        ranked = sorted([*spans[question], *found], key=lambda span: (-span.score, span.start, span.end))
        spans[question] = _distinct(ranked, config.n_best)
        null_score = float(each.start[NULL_POSITION]) + float(each.end[NULL_POSITION])
        null_scores[question] = min(null_scores[question], null_score)
        head_scores[question] = min(head_scores[question], each.unanswerable)

    predictions, unreachable = [], set(windows.unreachable)
    for asked, best, null, head in zip(windows.questions, spans, null_scores, head_scores, strict=True):
        parts = NoAnswerScores(null - best[0].score, head) if best else None
        prediction = Prediction(tuple(best), math.inf, parts, is_gold_unreachable=asked.id in unreachable)
        predictions.append(prediction.weighted(config.answerability_weight))
    return predictions


def _ranked_spans(window: Window, logits: WindowLogits, text: str, tokens: Tokens, longest: int) -> Iterator[Span]:
    """Yields every span of the window's context that is short enough, best first, widened to whole words."""
    context = slice(window.offset, window.offset + window.size)
    longest = min(longest, window.size)
    end_logits = np.concatenate([logits.end[context], np.full(longest - 1, -np.inf)])
    # Before flattening, scores[i, k] is the score of the span from token i to token i + k.
    scores = (logits.start[context, None] + sliding_window_view(end_logits, longest)).ravel()
    for index in _descending(scores):
        if scores[index] == -np.inf:
            return
        first, extra = divmod(index, longest)
        start, end = int(tokens.starts[window.first + first]), int(tokens.ends[window.first + first + extra])
        # Some tokenizers count the space before a word as part of it.
        unpadded = text[start:end].lstrip()
        if answer := unpadded.rstrip():
            start = end - len(unpadded)
            start, end = widened(text, start, start + len(answer))
            yield Span(text[start:end], start, end, float(scores[index]))


def _descending(scores: Float[np.ndarray, "spans"], head: int = 64) -> Iterator[int]:
    """Yields the indices of `scores` from highest to lowest, with ties in index order.

    Callers usually read only a few, so everything below the top `head` is sorted only if it is reached.
    """
    cut = np.partition(scores, -head)[-head] if len(scores) > head else -np.inf
    for (part,) in (np.nonzero(scores >= cut), np.nonzero(scores < cut)):
        yield from part[np.argsort(-scores[part], kind="stable")].tolist()


def _distinct(ranked: Iterable[Span], limit: int) -> list[Span]:
    """Returns the first `limit` spans with distinct offsets. Different tokens or windows can give the same offsets."""
    kept: dict[tuple[int, int], Span] = {}
    for span in ranked:
        kept.setdefault((span.start, span.end), span)
        if len(kept) == limit:
            break
    return list(kept.values())
