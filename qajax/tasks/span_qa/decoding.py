"""Decodes the logits of a question's windows into scored spans of the original text and one no-answer score.

Training, `eval`, `predict` and `Reader` all decode here, so they cannot disagree.
"""

import math
import re
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from pydantic import Field, PositiveInt

from qajax.config import Config
from qajax.data.batching.windows import Window, Windows
from qajax.data.qa.word_edges import whole_end, whole_start
from qajax.data.tokenizers.tokens import NULL_POSITION, Tokens
from qajax.runtime.memory import without_cycle_collection
from qajax.tasks.span_qa.prediction import NoAnswerScores, Prediction, Span


class DecodingConfig(Config):
    max_answer_length: PositiveInt = 50
    """The longest answer, in tokens. Unless the recipe sets it, it rises to fit the longest in the training data and
    the holdout. The usual limit of 30 would cost even a perfect reader 0.2 F1 on SQuAD 2.0."""
    n_best: PositiveInt = 20
    """The number of distinct spans kept per question."""
    answerability_weight: float = Field(default=0.0, ge=0, le=1)
    """The share of the answerability log-odds in the no-answer score."""
    fit_weight: bool = False
    """Fit `answerability_weight` on the holdout, in steps of 0.1, together with the threshold. The recipe's value stays
    unless another is clearly better."""


class WindowLogits(NamedTuple):
    window: int
    start: Float[np.ndarray, "length"]
    end: Float[np.ndarray, "length"]
    unanswerable: float


_REMEMBERED_TEXTS = 2048
_GAP = re.compile(r"\s+")

_Scores = dict[tuple[int, int], float]
"""The score of each span, best first, by its offsets. Different tokens or windows can give the same offsets."""


def decode(windows: Windows, logits: Iterable[WindowLogits], config: DecodingConfig) -> list[Prediction]:
    """Returns one prediction per question. The windows' logits may come in any order."""
    count = len(windows.questions)
    spans: list[_Scores] = [{} for _ in range(count)]
    # Each no-answer score is the minimum over the question's windows, since one window with an answer is enough.
    null_scores, head_scores = [math.inf] * count, [math.inf] * count
    edges_of = lru_cache(_REMEMBERED_TEXTS)(_Edges)
    for each in logits:
        window = windows.windows[each.window]
        question = window.question
        edges = edges_of(windows.questions[question].context)
        found = _best_spans(window, each, windows.contexts[question], edges, config)
        spans[question] = _merged(spans[question], found, config.n_best) if spans[question] else found
        null_score = float(each.start[NULL_POSITION]) + float(each.end[NULL_POSITION])
        null_scores[question] = min(null_scores[question], null_score)
        head_scores[question] = min(head_scores[question], each.unanswerable)

    return _predictions(windows, spans, null_scores, head_scores, config)


@without_cycle_collection()
def _predictions(
    windows: Windows, spans: list[_Scores], null_scores: list[float], head_scores: list[float], config: DecodingConfig
) -> list[Prediction]:
    predictions, unreachable = [], set(windows.unreachable)
    for asked, found, null, head in zip(windows.questions, spans, null_scores, head_scores, strict=True):
        text = asked.context
        best = tuple([Span(text[start:end], start, end, score) for (start, end), score in found.items()])
        parts = NoAnswerScores(null - best[0].score, head) if best else None
        score = parts.weighted(config.answerability_weight) if parts else math.inf
        predictions.append(Prediction(best, score, parts, is_gold_unreachable=asked.id in unreachable))
    return predictions


def _merged(spans: _Scores, others: _Scores, limit: int) -> _Scores:
    """Returns the best `limit` spans of two windows. The earlier span wins a tie."""
    both = spans | {offsets: max(score, spans.get(offsets, score)) for offsets, score in others.items()}
    return dict(sorted(both.items(), key=lambda span: (-span[1], span[0]))[:limit])


class _Edges:
    """Moves a text's token offsets to where an answer may start or end. Its questions ask for the same ones again."""

    def __init__(self, text: str) -> None:
        @cache
        def gaps() -> list[tuple[int, int]]:
            return [match.span() for match in _GAP.finditer(text)]

        def gap_around(index: int) -> tuple[int, int]:
            """Returns the run of white space that holds a character. Walking a long one for each token is quadratic."""
            if not (text[index - 1 : index].isspace() or text[index + 1 : index + 2].isspace()):
                return index, index + 1
            return gaps()[bisect_right(gaps(), (index, len(text))) - 1]

        # Some tokenizers count the space before a word as part of it.
        @cache
        def start_at(offset: int) -> int:
            return whole_start(text, gap_around(offset)[1] if text[offset : offset + 1].isspace() else offset)

        @cache
        def end_at(offset: int) -> int:
            return whole_end(text, gap_around(offset - 1)[0] if text[offset - 1 : offset].isspace() else offset)

        self.start_at, self.end_at = start_at, end_at


def _best_spans(window: Window, logits: WindowLogits, tokens: Tokens, edges: _Edges, config: DecodingConfig) -> _Scores:
    """Returns the window's best `n_best` distinct spans that are short enough, widened to whole words."""
    context, held = (slice(first, first + window.size) for first in (window.offset, window.first))
    found: _Scores = {}
    for firsts, lasts, scores in token_spans(
        logits.start[context], logits.end[context], config.max_answer_length, 2 * config.n_best
    ):
        starts = map(edges.start_at, tokens.starts[held][firsts].tolist())
        ends = map(edges.end_at, tokens.ends[held][lasts].tolist())
        for offsets, score in zip(zip(starts, ends, strict=True), scores.tolist(), strict=True):
            if offsets[0] < offsets[1] and offsets not in found:
                found[offsets] = score
                if len(found) == config.n_best:
                    return found
    return found


def token_spans(
    start: Float[np.ndarray, "tokens"], end: Float[np.ndarray, "tokens"], max_length: int, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields the first tokens, last tokens and scores of all spans that are short enough, best first, in two groups.

    The first group has the best `count` and any that tie with them. The rest are sorted only if they are reached.
    """
    longest = min(max_length, len(start))
    padded = np.full(len(end) + longest - 1, -np.inf)
    padded[: len(end)] = end
    # Before flattening, scores[i, k] is the score of the span from token i to token i + k.
    following = np.ndarray((len(start), longest), padded.dtype, padded, strides=2 * padded.strides)
    scores = (start.astype(padded.dtype)[:, None] + following).ravel()
    head = min(count, len(scores))
    cut = max(np.partition(scores, -head)[-head], -sys.float_info.max)
    for is_first in (True, False):
        (group,) = (scores >= cut if is_first else (scores < cut) & (scores > -np.inf)).nonzero()
        group = group[(-scores[group]).argsort(kind="stable")]
        firsts, extras = np.divmod(group, longest)
        yield firsts, firsts + extras, scores[group]
