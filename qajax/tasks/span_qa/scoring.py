"""Scores decoded predictions against gold answers, as overall metrics and as a record for each question."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from qajax.data.qa.questions import QuestionSet
from qajax.metrics import squad
from qajax.metrics.calibration import sigmoid
from qajax.metrics.threshold import to_json
from qajax.runtime.memory import without_cycle_collection
from qajax.tasks.span_qa.evidence import evidence
from qajax.tasks.span_qa.prediction import Prediction, Span

_NO_SPAN_SCORE = 1e9
_SPAN_FIELDS = [field.name for field in fields(Span)]


def finite_score(no_answer_score: float) -> float:
    """Caps a no-answer score, which is infinite for a context with no span, because JSON has no infinity."""
    return min(no_answer_score, _NO_SPAN_SCORE)


@without_cycle_collection()
def squad_metrics(data: QuestionSet, predictions: Sequence[Prediction], threshold: float) -> dict[str, Any]:
    """Returns the official SQuAD metrics at `threshold`, the official `best_*`, and the F1 of always abstaining."""
    golds = data.golds()
    by_id = dict(zip(golds, predictions, strict=True))

    def texts_at(threshold: float) -> dict[str, str]:
        return {question_id: prediction.text_at(threshold) for question_id, prediction in by_id.items()}

    result: dict[str, Any] = squad.score(golds, texts_at(threshold), data.version)
    if data.version != "1.1":
        # The `best_*` search can only turn answers into abstentions, so it starts from every question's best span.
        scores = {question_id: finite_score(prediction.no_answer_score) for question_id, prediction in by_id.items()}
        result |= squad.best_in_hindsight(golds, texts_at(math.inf), scores)
    result["threshold"] = to_json(threshold)
    result["always_abstain_f1"] = squad.score(golds, dict.fromkeys(golds, ""), data.version)["f1"]
    result["unreachable_answers"] = sum(prediction.is_gold_unreachable for prediction in predictions)
    return result


@without_cycle_collection()
def per_question(
    data: QuestionSet, predictions: Sequence[Prediction], threshold: float, abstains: bool
) -> list[dict[str, Any]]:
    """Returns a JSON record for each question, with its gold answers, the prediction and its scores."""
    rows = []
    for question, golds, prediction in zip(data.questions, data.golds().values(), predictions, strict=True):
        best, answer = prediction.span_at(math.inf), prediction.text_at(threshold)
        if_answered = squad.score_answer(prediction.text_at(math.inf), golds, data.version)
        rows.append(
            {
                "id": question.id,
                "title": question.title,
                "question": question.text,
                "context": question.context,
                "golds": golds,
                "gold_starts": [gold.start for gold in question.answers or ()],
                "answer": answer or None,
                "best_span": {name: getattr(best, name) for name in _SPAN_FIELDS} if best else None,
                "best_span_exact": if_answered.exact,
                "best_span_f1": if_answered.f1,
                "confidence": float(sigmoid(evidence([prediction], abstains))),
                "no_answer_score": finite_score(prediction.no_answer_score),
                **(if_answered if answer else squad.score_answer(answer, golds, data.version))._asdict(),
            }
        )
    return rows
