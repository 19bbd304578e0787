"""Fits a cascade to labelled questions."""

from collections.abc import Iterable, Iterator, Sequence
from time import process_time
from typing import NamedTuple

import numpy as np

from qajax.data.batching.windows import Windows, cut_windows
from qajax.data.qa.questions import QuestionSet
from qajax.metrics import squad
from qajax.metrics.threshold import to_json
from qajax.onnx.cascade import Cascade, Choice, as_the_large_readers, choice_in
from qajax.onnx.model import OnnxModel
from qajax.onnx.runner import RowLogits
from qajax.onnx.session import rows_of
from qajax.tasks.span_qa.decoding import WindowLogits, decode

_MOST_LOSS = 1.0  # In points of F1.
_SHARES = np.geomspace(0.005, 0.9, 30)


class Trial(NamedTuple):
    """A cascade, and how it did beside its large reader on the questions that it was fitted to."""

    cascade: Cascade
    passed_on: float
    """The share of the windows that the large reader read."""
    agreement: float
    """The share of the questions that got the large reader's answer."""
    f1_change: float
    standard_error: float
    time: float
    """Its time, as a share of the large reader's."""


def fit_cascade(small: OnnxModel, large: OnnxModel, data: QuestionSet) -> Trial | None:
    return best_trial(_trials(small, large, data))


def best_trial(trials: Iterable[Trial]) -> Trial | None:
    """Returns the best cascade that saves time and loses at most a point of F1, even at a standard error more.

    F1 alone would pass nothing on from a small reader that has learned the questions by heart. So a window is also
    worth passing on wherever the large reader changes the answer more often than not.
    """
    good = (each for each in trials if each.time < 1 and each.f1_change - each.standard_error >= -_MOST_LOSS)
    return max(good, key=lambda each: 2 * each.agreement - each.passed_on, default=None)


def _trials(small: OnnxModel, large: OnnxModel, data: QuestionSet) -> Iterator[Trial]:
    """Yields cascades that pass on more and more of the windows. Each reader reads the data once."""
    windows = cut_windows(data.questions, large.tokenizer, large.settings.windows)
    decoding = large.settings.decoding.model_copy(update={"n_best": 1})
    first, second = (_read(model, windows, decoding.max_answer_length) for model in (small, large))
    cascade = _matching_scores(small, first, second)
    kept = [
        as_the_large_readers(*pair, cascade, large.threshold) for pair in zip(first.logits, first.choices, strict=True)
    ]

    def answers(is_passed_on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = (WindowLogits(at, *(second.logits if passed else kept)[at]) for at, passed in enumerate(is_passed_on))
        texts = [each.text_at(large.threshold) for each in decode(windows, logits, decoding)]
        scores = [squad.score_answer(*pair, data.version).f1 for pair in zip(texts, data.golds().values(), strict=True)]
        return np.array(texts, object), 100 * np.array(scores)

    own_texts, own_f1 = answers(np.ones(len(kept), bool))
    candidates = np.quantile(first.margins, _SHARES, method="lower").round(2)
    for least in sorted({0.0, *candidates[np.isfinite(candidates)].tolist()}):
        (texts, f1), share = answers(first.margins < least), float(np.mean(first.margins < least))
        yield Trial(
            cascade.model_copy(update={"least_margin": least}),
            passed_on=share,
            agreement=float(np.mean(texts == own_texts)),
            f1_change=float(np.mean(f1 - own_f1)),
            standard_error=float(np.std(f1 - own_f1) / np.sqrt(len(f1))),
            time=first.seconds / second.seconds + share,
        )


class _Readings(NamedTuple):
    """What one reader made of each window, and the processor time that it took."""

    logits: Sequence[RowLogits]
    choices: Sequence[Choice]
    margins: np.ndarray
    seconds: float


def _read(model: OnnxModel, windows: Windows, max_answer_length: int) -> _Readings:
    runner, weight = model.runner(), model.settings.decoding.answerability_weight
    started = process_time()
    logits = [RowLogits(*each[1:]) for each in sorted(runner.logits(windows), key=lambda each: each.window)]
    seconds = process_time() - started
    rows = (rows_of(windows.batch([index], 1, length))[0] for index, length in enumerate(windows.lengths().tolist()))
    choices = [choice_in(*pair, max_answer_length, weight) for pair in zip(rows, logits, strict=True)]
    return _Readings(logits, choices, np.array([each.margin(model.threshold) for each in choices]), seconds)


def _matching_scores(small: OnnxModel, first: _Readings, second: _Readings) -> Cascade:
    """Returns the cascade under which the small reader's typical margin and best score are the large one's."""
    ours, theirs = (float(np.median(each.margins)) for each in (first, second))
    scale = round(min(max(theirs / ours, 0.1), 10), 2) if 0 < ours < np.inf else 1.0
    offsets = [other.score - scale * own.score for own, other in zip(first.choices, second.choices, strict=True)]
    return Cascade(
        least_margin=0,
        scale=scale,
        span_offset=round(float(np.median(offsets)), 2),
        threshold=to_json(small.threshold),
        answerability_weight=small.settings.decoding.answerability_weight,
    )
