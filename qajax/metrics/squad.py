"""Exact match and F1 as the official SQuAD 1.1 and 2.0 scripts compute them, quirks included."""

import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import regex

Golds = Mapping[str, Sequence[str]]
"""A mapping from each question's id to its gold answers. An unanswerable question has none."""

OFFICIAL_THRESHOLD = 1.0

_PUNCTUATION = string.punctuation.encode()
_MAY_BE_REMOVED = bytes(set(range(256)) - set((string.ascii_lowercase + string.digits).encode()) | set(b"anthe"))
"""Every byte that normalization may remove. Texts whose other bytes differ cannot have the same words."""
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi")
_UNSPACED = regex.compile("[" + "".join(rf"\p{{sc={script}}}" for script in _UNSPACED_SCRIPTS) + "\u30fc]")
_ANY_PUNCTUATION = regex.compile(r"\p{P}")
# English SQuAD has a few Chinese answers, which are too few to justify reporting `character_f1`.
_LEAST_UNSPACED_SHARE = 0.05


class AnswerScores(NamedTuple):
    """The exact match and F1 of one answer."""

    exact: float
    f1: float


_RIGHT, _WRONG = AnswerScores(1.0, 1.0), AnswerScores(0.0, 0.0)


def normalized_words(text: str) -> list[str]:
    # Bytes are quicker to filter than characters, and in UTF-8 an ASCII byte is never part of another character.
    bare = text.lower().encode(errors="surrogatepass").translate(None, _PUNCTUATION).decode(errors="surrogatepass")
    return _ARTICLE.sub(" ", bare).split()


def same_words(text: str, others: Sequence[str]) -> list[bool]:
    """Says for each of `others` whether its normalized words are those of `text`. Few have to be normalized."""
    words, (skeleton, *skeletons) = (
        normalized_words(text),
        [each.lower().encode(errors="ignore").translate(None, _MAY_BE_REMOVED) for each in (text, *others)],
    )
    return [
        each == skeleton and (other == text or normalized_words(other) == words)
        for other, each in zip(others, skeletons, strict=True)
    ]


def score_answer(prediction: str, golds: Sequence[str], version: str = "") -> AnswerScores:
    """Scores one prediction against its best-matching gold answer. An empty prediction is an abstention."""
    predicted = normalized_words(prediction) if prediction else []
    references = [normalized_words(gold) for gold in set(golds)]
    if version != "1.1":
        references = [words for words in references if words]
        if not references:
            return _WRONG if predicted else _RIGHT
    return AnswerScores(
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
    """Returns the official SQuAD metrics, in percent. A question without a prediction scores 0.

    The official F1 splits words at spaces, so it gives no partial credit in a script without spaces. If enough gold
    answers are in such a script, `character_f1` is added.
    """

    def score_question(question_id: str, spelled: Callable[[str], str] = str) -> AnswerScores:
        if question_id not in predictions:
            return _WRONG
        if no_answer_scores is not None and no_answer_scores[question_id] > threshold:
            return _WRONG if golds[question_id] else _RIGHT
        return score_answer(spelled(predictions[question_id]), [*map(spelled, golds[question_id])], version)

    answer_scores = {question_id: score_question(question_id) for question_id in golds}
    figures = _averages(list(answer_scores.values()))
    figures = {"exact_match": figures["exact"], **figures}
    if _is_unspaced(golds):
        figures["character_f1"] = _averages([score_question(question_id, _spaced_out) for question_id in golds])["f1"]
    if version == "1.1":
        return figures
    for prefix, answerable in (("HasAns_", True), ("NoAns_", False)):
        if group := [answer_scores[question_id] for question_id in golds if bool(golds[question_id]) == answerable]:
            figures |= {prefix + name: value for name, value in _averages(group).items()}
    if no_answer_scores is not None:
        figures |= best_in_hindsight(golds, predictions, no_answer_scores)
    return figures


def best_in_hindsight(
    golds: Golds, predictions: Mapping[str, str], no_answer_scores: Mapping[str, float]
) -> dict[str, float]:
    """Returns the official `best_*` metrics, whose threshold is tuned on the same data that they describe.

    The search can stop inside a run of tied scores, and reports 0.0 when nothing beats abstaining, so its
    threshold should not be deployed. `qajax.metrics.threshold` finds a threshold for deployment.
    """
    scored = [question_id for question_id in no_answer_scores if question_id in golds and question_id in predictions]
    scored.sort(key=no_answer_scores.__getitem__)
    gains = [
        # Any non-empty text is wrong for an unanswerable question here, even one that normalizes to nothing.
        score_answer(predictions[question_id], golds[question_id])
        if golds[question_id]
        else (AnswerScores(-1.0, -1.0) if predictions[question_id] else _WRONG)
        for question_id in scored
    ]
    figures = {}
    for name in AnswerScores._fields:
        running = best = float(sum(not golds[question_id] for question_id in scored))
        best_threshold = 0.0
        for question_id, gain in zip(scored, gains, strict=True):
            running += getattr(gain, name)
            if running > best:
                best, best_threshold = running, no_answer_scores[question_id]
        figures[f"best_{name}"] = 100.0 * best / len(golds)
        figures[f"best_{name}_thresh"] = best_threshold
    return figures


def _is_unspaced(golds: Golds) -> bool:
    """Says whether enough gold answers are in scripts without spaces for `character_f1` to be reported."""
    unspaced = [any(map(_UNSPACED.search, answers)) for answers in golds.values() if answers]
    return sum(unspaced) > _LEAST_UNSPACED_SHARE * len(unspaced)


def _spaced_out(text: str) -> str:
    """Removes punctuation and puts spaces around each character of an unspaced script. Other words stay whole."""
    return _UNSPACED.sub(r" \g<0> ", _ANY_PUNCTUATION.sub("", text))


def _word_f1(predicted: list[str], reference: list[str]) -> float:
    distinct = set(predicted)
    has_repeats = len(distinct) < len(predicted)  # Without any, the far quicker set gives the same count.
    shared = (Counter(predicted) & Counter(reference)).total() if has_repeats else len(distinct.intersection(reference))
    if not shared:
        return 0.0
    precision, recall = shared / len(predicted), shared / len(reference)
    return 2 * precision * recall / (precision + recall)


def _averages(answer_scores: Sequence[AnswerScores]) -> dict[str, float]:
    return {
        "exact": 100.0 * sum(each.exact for each in answer_scores) / len(answer_scores),
        "f1": 100.0 * sum(each.f1 for each in answer_scores) / len(answer_scores),
        "total": len(answer_scores),
    }
