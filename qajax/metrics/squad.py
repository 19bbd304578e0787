"""Exact match and F1 as the official SQuAD 1.1 and 2.0 scripts compute them, quirks included."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Golds = Mapping[str, Sequence[str]]
"""Question id to its gold answers; none means unanswerable."""

OFFICIAL_THRESHOLD = 1.0

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


class Marks(NamedTuple):
    exact: float
    f1: float


_RIGHT, _WRONG = Marks(1.0, 1.0), Marks(0.0, 0.0)


def normalized_words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def mark(prediction: str, golds: Sequence[str], version: str = "") -> Marks:
    """One prediction against its best-matching gold answer. The empty string abstains."""
    predicted = normalized_words(prediction)
    references = [normalized_words(gold) for gold in golds]
    if version != "1.1":
        references = [words for words in references if words]
        if not references:
            return _WRONG if predicted else _RIGHT
    return Marks(
        exact=float(predicted in references),
        f1=max((_word_f1(predicted, words) for words in references), default=0.0),
    )


def score(
    golds: Golds,
    predictions: Mapping[str, str],
    version: str = "",
    no_answer_scores: Mapping[str, float] | None = None,
    threshold: float = OFFICIAL_THRESHOLD,
) -> dict[str, float]:
    """The official figures, in percent. A question without a prediction scores 0."""
    marks = {}
    for question_id, answers in golds.items():
        if question_id not in predictions:
            marks[question_id] = _WRONG
        elif no_answer_scores is not None and no_answer_scores[question_id] > threshold:
            marks[question_id] = _WRONG if answers else _RIGHT
        else:
            marks[question_id] = mark(predictions[question_id], answers, version)

    figures = _averages(list(marks.values()))
    figures = {"exact_match": figures["exact"], **figures}
    if version == "1.1":
        return figures
    for prefix, answerable in (("HasAns_", True), ("NoAns_", False)):
        if group := [marks[question_id] for question_id in golds if bool(golds[question_id]) == answerable]:
            figures |= {prefix + name: value for name, value in _averages(group).items()}
    if no_answer_scores is not None:
        figures |= best_in_hindsight(golds, predictions, no_answer_scores)
    return figures


def best_in_hindsight(
    golds: Golds, predictions: Mapping[str, str], no_answer_scores: Mapping[str, float]
) -> dict[str, float]:
    """The official `best_*` figures, whose threshold is tuned on the very data they describe.

    The search can stop inside a run of tied scores, and reports 0.0 when nothing beats abstaining, so its
    threshold is not one to deploy. `qajax.metrics.threshold` finds that one.
    """
    scored = [question_id for question_id in no_answer_scores if question_id in golds and question_id in predictions]
    scored.sort(key=no_answer_scores.__getitem__)
    gains = [
        # Any non-empty text forfeits an unanswerable question here, even one that normalizes to nothing.
        mark(predictions[question_id], golds[question_id])
        if golds[question_id]
        else (Marks(-1.0, -1.0) if predictions[question_id] else _WRONG)
        for question_id in scored
    ]
    figures = {}
    for name in Marks._fields:
        running = best = float(sum(not golds[question_id] for question_id in scored))
        best_threshold = 0.0
        for question_id, gain in zip(scored, gains, strict=True):
            running += getattr(gain, name)
            if running > best:
                best, best_threshold = running, no_answer_scores[question_id]
        figures[f"best_{name}"] = 100.0 * best / len(golds)
        figures[f"best_{name}_thresh"] = best_threshold
    return figures


def _word_f1(predicted: list[str], reference: list[str]) -> float:
    shared = (Counter(predicted) & Counter(reference)).total()
    if not shared:
        return 0.0
    precision, recall = shared / len(predicted), shared / len(reference)
    return 2 * precision * recall / (precision + recall)


def _averages(marks: Sequence[Marks]) -> dict[str, float]:
    return {
        "exact": 100.0 * sum(each.exact for each in marks) / len(marks),
        "f1": 100.0 * sum(each.f1 for each in marks) / len(marks),
        "total": len(marks),
    }
