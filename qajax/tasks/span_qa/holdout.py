"""Fits a reader's no-answer threshold and answerability weight on the holdout, and scores each question."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qajax.data.qa.questions import QuestionSet
from qajax.metrics import squad
from qajax.metrics.selection import is_clearly_better
from qajax.metrics.threshold import adjust_threshold, question_weights
from qajax.tasks.span_qa.prediction import Prediction


class Holdout(NamedTuple):
    data: QuestionSet
    unanswerable_rate: float | None
    """The share of unanswerable questions that the holdout is reweighted to, or None to weight all equally."""

    def example_scores(self, predictions: Sequence[Prediction], threshold: float) -> Float[np.ndarray, "questions"]:
        """Returns each question's share of the F1 at `threshold`, in percent."""
        return 100 * question_weights(self._is_answerable(), self.unanswerable_rate) * self._f1(predictions, threshold)

    def threshold(self, predictions: Sequence[Prediction], start: float) -> float:
        """Returns the no-answer threshold, moved from `start` only as far as the holdout supports."""
        scores = np.array([prediction.no_answer_score for prediction in predictions])
        f1_if_answered = self._f1(predictions, math.inf)
        return adjust_threshold(start, scores, f1_if_answered, self._is_answerable(), self.unanswerable_rate)

    def answerability_weight(self, predictions: Sequence[Prediction], start: float, preferred: float) -> float:
        """Returns the answerability weight with the best F1 if it clearly beats `preferred`, and otherwise `preferred`.

        Weights from 0 to 1 are tried in steps of 0.1, each with its own threshold fitted from `start`.
        """
        example_scores = {}
        for weight in (preferred, *(tenths / 10 for tenths in range(11))):
            weighted = [each.weighted(weight) for each in predictions]
            example_scores[weight] = self.example_scores(weighted, self.threshold(weighted, start))
        best = max(
            example_scores, key=lambda weight: (round(example_scores[weight].sum(), 9), -abs(weight - preferred))
        )
        return best if is_clearly_better(example_scores[best], example_scores[preferred]) else preferred

    def _is_answerable(self) -> np.ndarray:
        return np.array([question.is_answerable for question in self.data.questions])

    def _f1(self, predictions: Sequence[Prediction], threshold: float) -> Float[np.ndarray, "questions"]:
        pairs = zip(predictions, self.data.golds().values(), strict=True)
        return np.array(
            [squad.score_answer(each.text_at(threshold), golds, self.data.version).f1 for each, golds in pairs]
        )
