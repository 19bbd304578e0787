"""Asking a trained model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from qajax.data.questions import Question, QuestionSet
from qajax.data.sources import read_questions
from qajax.data.windows import Windows, cut_windows
from qajax.errors import QajaxError
from qajax.files import PathLike
from qajax.reading.paragraph_curve import Curve, paragraph_curve
from qajax.recipe import load_config
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import Precision
from qajax.saved.loading import load_trained
from qajax.saved.model import Model, check_fits
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.decoding import Prediction, Span
from qajax.tasks.span_qa.predictor import Predictor
from qajax.training.devices import replicate


@dataclass(frozen=True, kw_only=True)
class Answer:
    answer: str | None
    """`text[start:end]`, or None when the model abstains."""
    start: int | None
    end: int | None
    no_answer_score: float
    """Higher means less answerable. It is a difference of logits, not a probability."""
    candidates: tuple[Span, ...] = field(repr=False)
    """The best distinct spans, best first, whether or not the model abstains."""


class Reader:
    def __init__(self, model: Model, *, threshold: float | None = None, precision: Precision = "auto") -> None:
        """`threshold` replaces the model's own; `math.inf` never abstains.

        `precision` is chosen for this machine, whatever the model was trained in.
        """
        if threshold is not None and not threshold > -math.inf:
            raise QajaxError(f"The threshold must be a number or inf, not {threshold}.")
        check_fits(model)
        enable_compilation_cache()
        self.model = model
        self.threshold = model.threshold if threshold is None else threshold
        config = load_config(model.config, {"train.precision": precision})
        module = replace(model, config=config).module
        self._predictor = Predictor(module, config.windows.max_length, config.decoding, config.model.rows_per_pass)
        self._params = replicate(model.params)

    @classmethod
    def load(
        cls,
        model: PathLike,
        checkpoint: str | int = "best",
        *,
        threshold: float | None = None,
        precision: Precision = "auto",
    ) -> Self:
        """From a run folder, an export, or a fine-tuned Hugging Face folder or Hub name."""
        return cls(load_trained(model, checkpoint), threshold=threshold, precision=precision)

    def ask(self, question: str, text: str) -> Answer:
        """Answers from a text of any length, or abstains."""
        if not isinstance(question, str) or not question.strip():
            raise QajaxError("The question must be a string with some text in it.")
        if not isinstance(text, str):
            raise QajaxError(f"The text to read must be a string, not {type(text).__name__}.")
        _, (prediction,) = self._read([Question("the question", question, text)], "ask")
        return self._answer(prediction)

    def predict(self, data: PathLike | QuestionSet) -> dict[str, Answer]:
        """An answer for every question id in a data file or Hub data set, labelled or not."""
        data = _as_questions(data)
        _, predictions = self._read(data.questions, data.source)
        return {q.id: self._answer(each) for q, each in zip(data.questions, predictions, strict=True)}

    def evaluate(self, data: PathLike | QuestionSet) -> dict[str, Any]:
        """The official metrics at this reader's threshold. The `best_*` ones are tuned on `data` itself."""
        data = _as_questions(data).require_labels()
        windows, predictions = self._read(data.questions, data.source)
        return scoring.figures(data, predictions, self.threshold) | {"unreachable_answers": len(windows.unreachable)}

    def evaluate_documents(self, data: PathLike | QuestionSet, paragraphs: int = 15) -> Curve:
        """The official metrics when reading the best 1, 2, ... `paragraphs` of each question's article."""
        if type(paragraphs) is not int or paragraphs < 1:
            raise QajaxError(f"The number of paragraphs must be a whole number above 0, not {paragraphs!r}.")
        labelled = _as_questions(data).require_labels()
        return paragraph_curve(
            lambda asked: self._read(asked, labelled.source)[1], labelled, paragraphs, self.threshold
        )

    def _read(self, questions: Sequence[Question], source: str) -> tuple[Windows, list[Prediction]]:
        windows = cut_windows(questions, self.model.tokenizer, self.model.config.windows)
        windows.warn_of_losses(source, "They still count.")
        return windows, self._predictor.predict(self._params, windows)

    def _answer(self, prediction: Prediction) -> Answer:
        span = prediction.span_at(self.threshold)
        return Answer(
            answer=span.text if span else None,
            start=span.start if span else None,
            end=span.end if span else None,
            no_answer_score=scoring.storable(prediction.no_answer_score),
            candidates=prediction.spans,
        )


def _as_questions(data: PathLike | QuestionSet) -> QuestionSet:
    return data if isinstance(data, QuestionSet) else read_questions(data)
