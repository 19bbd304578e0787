"""Compares an export's answers with those of the model that it was made from."""

import math
from collections.abc import Sequence

from qajax.onnx.model import Agreement
from qajax.tasks.span_qa.prediction import Prediction

ROUNDING = 0.02
"""How far a score of a float32 graph may be from JAX's. They differ by about 0.0001."""
NEAR_TIE = 1.0  # In log-odds.
_MOST_CHANGED = 0.05


def agreement(ours: Sequence[Prediction], theirs: Sequence[Prediction], threshold: float) -> Agreement:
    same = sum(one.text_at(threshold) == other.text_at(threshold) for one, other in zip(ours, theirs, strict=True))
    return Agreement(questions=len(ours), same=same)


def has_same_scores(graph: Sequence[Prediction], source: Sequence[Prediction]) -> bool:
    """Says whether the scores differ only by rounding, so that whatever was fitted to them still holds."""

    def scores(predictions: Sequence[Prediction]) -> list[float]:
        return [score for each in predictions if each.spans for score in (each.spans[0].score, each.no_answer_score)]

    pairs = zip(scores(graph), scores(source), strict=True)
    return all(math.isclose(*pair, rel_tol=1e-3, abs_tol=ROUNDING) for pair in pairs)


def keeps_answers(graph: Sequence[Prediction], source: Sequence[Prediction], threshold: float) -> bool:
    """Says whether, at the source's threshold, nearly every answer is the source's or was nearly its choice."""
    changed = sum(_regret(*pair, threshold) > NEAR_TIE for pair in zip(graph, source, strict=True))
    return changed <= _MOST_CHANGED * len(source)


def _regret(graph: Prediction, source: Prediction, threshold: float) -> float:
    """Returns by how much the source prefers its own choice to the graph's."""
    if graph.text_at(threshold) == source.text_at(threshold):
        return 0.0
    beyond = source.no_answer_score - threshold
    if not (text := graph.text_at(threshold)):
        return -beyond
    score = next((span.score for span in source.spans if span.text == text), source.spans[-1].score)
    return source.spans[0].score - score + max(beyond, 0.0)
