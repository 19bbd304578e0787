"""Defines a reader's `Prediction`, and the `Predictor` interface that higher layers call. It imports no JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from qajax.data.qa.questions import Question
from qajax.tasks.span_qa.distributions import Distributions


@dataclass(frozen=True, slots=True)
class Span:
    text: str
    start: int
    end: int
    """The exclusive end offset. Both offsets count code points."""
    score: float
    """The start logit plus the end logit. It ranks spans, and is not a probability."""


class NoAnswerScores(NamedTuple):
    """The two scores that indicate that a question has no answer. In both, higher means less answerable."""

    score_diff: float
    """The null position's score, minus the best span's."""
    unanswerable_logit: float
    """The answerability head's log-odds that there is no answer."""

    def weighted(self, answerability_weight: float) -> float:
        return (1 - answerability_weight) * self.score_diff + answerability_weight * self.unanswerable_logit


@dataclass(frozen=True, slots=True)
class Prediction:
    spans: tuple[Span, ...]
    """The best spans, best first. No two cover the same characters, and none is empty."""
    no_answer_score: float
    """The score that is compared with the threshold: higher is less answerable, and infinite if there is no span."""
    no_answer_parts: NoAnswerScores | None = None
    """The scores that `no_answer_score` is a weighted mean of. A context that offers no span has none."""
    is_gold_unreachable: bool = False
    """Whether the question has a gold span that no window held, so that the reader could not have found it."""

    def weighted(self, answerability_weight: float) -> Self:
        """Recomputes the no-answer score with this weight on the answerability head, as the Retro-Reader does."""
        if self.no_answer_parts is None:
            return self
        return replace(self, no_answer_score=self.no_answer_parts.weighted(answerability_weight))

    def penalized(self, penalty: float) -> Self:
        """Returns the prediction with `penalty` added to the no-answer score, and taken from every span's score."""
        if not penalty:
            return self
        spans = tuple(replace(span, score=span.score - penalty) for span in self.spans)
        return replace(self, spans=spans, no_answer_score=self.no_answer_score + penalty)

    def span_at(self, threshold: float) -> Span | None:
        """Returns the best span, or None if the reader abstains at this threshold."""
        return self.spans[0] if self.spans and self.no_answer_score <= threshold else None

    def text_at(self, threshold: float) -> str:
        span = self.span_at(threshold)
        return span.text if span else ""


class Predictor(Protocol):
    """Turns questions into predictions. `Reader`, `calibrate` and distillation run a model only through this."""

    @property
    def abstains(self) -> bool:
        """Whether the no-answer scores were trained. If not, they only rank the questions."""

    @property
    def n_best(self) -> int:
        """How many spans a prediction has at most, unless a call asks for another number."""

    def predict(self, questions: Sequence[Question], source: str, n_best: int | None = None) -> list[Prediction]:
        """Returns a prediction for each question, in order. Warnings name `source` as where the questions are from."""

    def distributions(self, questions: Sequence[Question], source: str) -> list[Distributions]:
        """Returns what a student learns from, with one entry for each model that the predictor runs."""

    def questions_at_once(self, count: int) -> int:
        """Returns how many of a list of `count` questions to read together, when their answers are shown in turn."""

    def warm_up(self, batches: bool) -> None:
        """Compiles and runs every shape that a few windows can need, and with `batches` those that many can."""
