"""Combines the answers of an ensemble's members. `docs/reference/combining.md` states the rules.

Everything is a mean of probabilities. A model's logits have an arbitrary offset, which a probability does not, and a
member with large logits can claim no more than its own share. Sums are exact, so the order of members changes nothing.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from statistics import fmean

from qajax.tasks.span_qa.evidence import log_sum_exp
from qajax.tasks.span_qa.prediction import Prediction, Span
from qajax.tasks.span_qa.probabilities import ScoredAnswer

_Place = tuple[int, int, str]
"""A span's start, end and text."""


def pooled_spans(lists: Sequence[Sequence[Span]], depth: int, n_best: int) -> list[Span]:
    """Returns the spans of all members, best first, scored by the mean of their probabilities.

    A member's probabilities are a softmax over its first `depth` spans. It gives nothing to a span that it does not
    list, which lowers that span by the member's share and no more. Spans past `depth` only lengthen the result: its
    first `n_best` are the same however many were asked for.
    """
    lists = [spans for spans in lists if spans]
    if not lists:
        return []
    totals = [log_sum_exp([span.score for span in spans[:depth]]) for spans in lists]
    # Putting the mean total back keeps the scores of different passages comparable, as each member's own are.
    level = fmean(totals) - math.log(len(lists))

    def scores_within(limit: int | None) -> dict[_Place, float]:
        votes: dict[_Place, list[float]] = defaultdict(list)
        for spans, total in zip(lists, totals, strict=True):
            for span in spans[:limit]:
                votes[span.start, span.end, span.text].append(span.score - total)
        scores = {place: log_sum_exp(each) + level for place, each in votes.items()}
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0])))

    scores = scores_within(depth)
    if any(len(spans) > depth for spans in lists):
        ceiling = [*scores.values()][:n_best][-1]
        scores |= {place: min(score, ceiling) for place, score in scores_within(None).items() if place not in scores}
    return [Span(text, start, end, score) for (start, end, text), score in sorted(scores.items(), key=lambda x: -x[1])]


def pooled_no_answer_score(predictions: Sequence[Prediction], thresholds: Sequence[float]) -> float:
    """Returns the log-odds of the members' mean probability of abstaining, plus the mean of their thresholds.

    A member's probability is the sigmoid of its no-answer score less its own threshold, so it is one half where the
    member alone would begin to abstain.
    """
    margins = [each.no_answer_score - threshold for each, threshold in zip(predictions, thresholds, strict=True)]
    abstaining, answering = (log_sum_exp([_log_sigmoid(sign * each) for each in margins]) for sign in (1, -1))
    return abstaining - answering + fmean(thresholds)


def pooled_answers(lists: Sequence[Sequence[ScoredAnswer]], voters: Sequence[bool]) -> list[ScoredAnswer]:
    """Returns the pipeline's answers, best first, scored by the mean of the members' scores for the same text.

    The empty answer's score comes from the `voters` alone. The spans are then scaled so that the best one scores as the
    voters' best does, because a member that never abstains would otherwise outvote the empty answer.
    """
    answers = _mean_answers(lists)
    if all(voters) or not any(voters):
        return answers
    theirs = _mean_answers([*compress(lists, voters)])
    if not (empty := [each for each in theirs if not each["answer"]]):
        return answers
    spans = [each for each in answers if each["answer"]]
    best = next((each["score"] for each in theirs if each["answer"]), 0.0)
    scale = best / spans[0]["score"] if spans and spans[0]["score"] else 0.0
    scaled: list[ScoredAnswer] = [{**each, "score": scale * each["score"]} for each in spans]
    return sorted([*scaled, *empty], key=lambda each: -each["score"])


def _mean_answers(lists: Sequence[Sequence[ScoredAnswer]]) -> list[ScoredAnswer]:
    votes: dict[str, list[ScoredAnswer]] = defaultdict(list)
    for answer in (answer for answers in lists for answer in answers):
        votes[answer["answer"].lower()].append(answer)

    def rank(answer: ScoredAnswer) -> tuple[float, bool, int, int]:
        return -answer["score"], not answer["answer"], answer["start"], answer["end"]

    # An answer keeps the place at which the surest member found it.
    means: list[ScoredAnswer] = [
        {**min(same, key=rank), "score": math.fsum(each["score"] for each in same) / len(lists)}
        for same in votes.values()
    ]
    return sorted(means, key=rank)


def _log_sigmoid(log_odds: float) -> float:
    return min(log_odds, 0) - math.log1p(math.exp(-abs(log_odds)))
