"""Defines `Reader`, which answers questions with a trained model and scores the model on labelled data."""

import logging
import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from numbers import Real
from typing import Any, Self, overload

from qajax.data.formats.in_memory import DataSource
from qajax.data.qa.overlap import count_trained_on
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.ensemble import Ensemble, as_one
from qajax.errors import QajaxError, fault_list, quoted
from qajax.files.reading import PathLike
from qajax.inference.answers import AbstentionRule, Answer
from qajax.inference.paragraph_curve import ParagraphCurve, paragraph_curve
from qajax.inference.predictors import make_predictor, training_paragraphs
from qajax.inference.question_lengths import length_faults, refuse_long_questions
from qajax.inference.reading import Asked, read_contexts, read_in_turn
from qajax.inference.reasons import DeclineReasons
from qajax.metrics.calibration import Level
from qajax.model import Model
from qajax.retrieval.collection import Collection, warm_up_search
from qajax.retrieval.excerpts import Excerpt
from qajax.retrieval.reranked import Retriever
from qajax.retrieval.texts import Texts, as_collection
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import Precision
from qajax.storage.loading import Source, load_trained
from qajax.tasks.span_qa import scoring

log = logging.getLogger(__name__)

DEFAULT_MODEL = "deepset/roberta-base-squad2"
DEFAULT_PASSAGES = 3


class Reader:
    """Answers questions with spans of your own text, or abstains where the text has no answer.

    Make one with `Reader.load(name)` or `Reader(model)`. `ask` answers from texts and files, `predict` answers every
    question of a data set, and `evaluate` scores the model on a labelled one.
    """

    def __init__(
        self,
        model: Model | Ensemble | Sequence[Model | Ensemble],
        *,
        threshold: float | None = None,
        precision: Precision = "auto",
        ranker: PathLike | None = "auto",
    ) -> None:
        """Makes a reader from a `Model` or an `Ensemble`. A list of them makes an ensemble.

        `threshold` replaces the model's own threshold and any calibrated cut-off; `math.inf` never abstains.
        `precision` is the floating-point type to compute in. "auto" chooses it for this machine, whatever the model was
        trained in. `ranker` is the Hub name or folder of the cross-encoder that reranks passages for `ask`, or None for
        BM25 alone. "auto" is what the model was calibrated with, or else a small one that is used for English only.
        """
        _check_threshold(threshold)
        model = as_one(model)
        self.model = replace(model)  # A copy checks its calibrations again, in case the weights were changed in place.
        self.threshold = model.threshold if threshold is None else threshold
        self._given_threshold = threshold
        self.predictor = make_predictor(model, precision)
        self.retriever = Retriever(ranker, precision, self.model.calibrations.get("document"))
        self._reasons = DeclineReasons([member.tokenizer for member in model.members])

    @classmethod
    def load(
        cls,
        model: Source = DEFAULT_MODEL,
        checkpoint: str | int = "best",
        *,
        threshold: float | None = None,
        precision: Precision = "auto",
        ranker: PathLike | None = "auto",
    ) -> Self:
        """Loads a reader from a run folder, an export, or a fine-tuned Hugging Face folder or Hub name.

        A list of them makes an ensemble. `checkpoint` chooses within a run folder: "best" on the holdout, "latest", or
        a step. The other arguments are as for the constructor.
        """
        enable_compilation_cache()  # Loading compiles too, if it has to draw a head that the checkpoint lacks.
        return cls(load_trained(model, checkpoint), threshold=threshold, precision=precision, ranker=ranker)

    def warm_up(self, *, batches: bool = True) -> None:
        """Runs the model and the ranker on every shape of input, so that no later call waits for a compilation.

        With `batches=False` it covers only calls that read a few windows, as one question usually does. That is much
        quicker on a CPU.
        """
        self.predictor.warm_up(batches)
        warm_up_search()
        for step in self.retriever.warm_up_steps():
            step()

    @staticmethod
    def index(text: Texts) -> Collection:
        """Reads and indexes documents once, and returns a collection that `ask` can reuse for many questions.

        A str is always the text itself. A `pathlib.Path`, or a list of them, names files or folders. A dict maps names
        to texts. A list of `Retrieved` holds passages already chosen.
        """
        return as_collection(text)

    @overload
    def ask(
        self,
        question: str,
        text: Texts,
        *,
        passages: int | None = ...,
        top_k: int | None = ...,
        threshold: float | None = ...,
    ) -> Answer: ...

    @overload
    def ask(
        self,
        question: list[str],
        text: Texts,
        *,
        passages: int | None = ...,
        top_k: int | None = ...,
        threshold: float | None = ...,
    ) -> list[Answer]: ...

    def ask(
        self,
        question: str | list[str],
        text: Texts,
        *,
        passages: int | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
    ) -> Answer | list[Answer]:
        """Returns the `Answer` to a question about `text`, or a list of answers for a list of questions.

        `text` is anything that `index` takes or returns, and may be of any length. The model reads only the passages
        that best match the question, `passages` at most: 3 by default, or as many as it was calibrated with. `top_k`
        limits `Answer.candidates`. `threshold` is as for the constructor, for this call. If the model abstains,
        `Answer.answer` is None. A question that the model cannot read whole is refused.
        """
        questions = question if isinstance(question, list | tuple) else [question]
        answers = list(self.ask_each(questions, text, passages=passages, top_k=top_k, threshold=threshold))
        return answers if questions is question else answers[0]

    def ask_each(
        self,
        questions: Sequence[str],
        text: Texts,
        *,
        passages: int | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
        start: int = 0,
    ) -> Generator[Answer, None, None]:
        """Yields the answers that `ask` returns for a list of questions, each as soon as it is known.

        They begin with that of `questions[start]`, so that work which was interrupted can go on.
        """
        if isinstance(questions, str) or not all(isinstance(each, str) and each.strip() for each in questions):
            raise QajaxError("The question must be a string with some text in it, or a list of such.")
        if type(start) is not int or start < 0:
            raise QajaxError(f"start must be a whole number, 0 or above, not {quoted(start)}.")
        _check_threshold(threshold)
        _check_counts(passages=passages, top_k=top_k)
        refuse_long_questions(self.model, [" ".join(each.split()) for each in questions])
        fitted, collection = self.model.calibrations.get("document"), self.index(text)
        limit = passage_limit(self.model, passages)
        whole = collection.context if len(collection.passages) <= limit else None

        def asked(index: int) -> Asked:
            if whole is None:
                return questions[index], self.retriever.excerpts(questions[index], collection, limit)
            return questions[index], [Excerpt.of_document(collection.documents[0])]

        if len(collection.passages) < 2:
            rule = self._rule("paragraph", threshold)
        else:
            skips_ranker = whole is not None and self.retriever.settings is not None
            is_as_fitted = self.retriever.is_as_fitted and not (collection.is_retrieved or skips_ranker)
            rule = self._rule("document", threshold, is_apt=bool(is_as_fitted and fitted and fitted.passages == limit))
        with closing(read_in_turn(self.predictor, asked, len(questions), top_k, start)) as readings:
            for (question, read), ranked in readings:
                answer = self._explained(ranked.answer(rule), question, read, collection)
                yield replace(answer, skipped=collection.skipped)

    def predict(self, data: DataSource | QuestionSet) -> dict[str, Answer]:
        """Returns an `Answer` for each question id in `data`, reading each question's own context.

        `data` is a file, a Hub data set or rows from Python, and needs no labels. A question that the model cannot read
        whole is refused.
        """
        data, rule = self._readable(as_questions(data)), self._rule("paragraph", borrows=False)
        return {
            question.id: self._explained(ranked.answer(rule), question.text, [Excerpt.whole(question.context)])
            for question, ranked in zip(data.questions, read_contexts(self.predictor, data), strict=True)
        }

    def evaluate(self, data: DataSource | QuestionSet) -> dict[str, Any]:
        """Returns the official SQuAD metrics on labelled `data`, at this reader's threshold.

        A calibrated cut-off is not applied. The `best_*` metrics use thresholds that are tuned on `data` itself.
        """
        data = as_questions(data).require_labels()
        predictions = self.predictor.predict(data.questions, data.source)
        return scoring.squad_metrics(data, predictions, self.threshold) | self._count_trained_on(data)

    def evaluate_documents(self, data: DataSource | QuestionSet, paragraphs: int = 15) -> ParagraphCurve:
        """Returns the official SQuAD metrics for reading the best 1, 2, ... `paragraphs` of each question's article.

        The result has one dict of metrics for each number of paragraphs.
        """
        if type(paragraphs) is not int or paragraphs < 1:
            raise QajaxError(f"The number of paragraphs must be a whole number above 0, not {quoted(paragraphs)}.")
        labelled = as_questions(data).require_labels()
        self._count_trained_on(labelled)
        return paragraph_curve(
            lambda asked: self.predictor.predict(asked, labelled.source), labelled, paragraphs, self.threshold
        )

    def _count_trained_on(self, data: QuestionSet) -> dict[str, int | None]:
        return count_trained_on(data, training_paragraphs(self.model))

    def _readable(self, data: QuestionSet) -> QuestionSet:
        """Returns `data` if no question is too long. With `data.skip_bad`, those that are too long are left out."""
        if not (faults := length_faults(self.model, [question.text for question in data.questions])):
            return data
        placed = [f"id {quoted(data.questions[index].id)}: {fault}" for index, fault in faults.items()]
        if not data.skip_bad or len(faults) == len(data.questions):
            raise QajaxError(fault_list(data.source, placed))
        log.warning(fault_list(f"{data.source}: skipped {len(faults):,}", placed))
        return data.with_questions([each for index, each in enumerate(data.questions) if index not in faults])

    def _explained(
        self, answer: Answer, question: str, read: Sequence[Excerpt], collection: Collection | None = None
    ) -> Answer:
        if answer.answer is not None:
            return answer
        return replace(answer, reason=self._reasons.reason(question, read, collection))

    def _rule(
        self, level: Level, threshold: float | None = None, *, is_apt: bool = True, borrows: bool = True
    ) -> AbstentionRule:
        """Returns the abstention rule for `level`. `is_apt` says whether the text is read as its calibration's was.

        With `borrows`, the other level's cut-off stands in for a missing one. It guarantees nothing here, but it is
        applied since the user asked for caution.
        """
        calibrations, given = self.model.calibrations, self._given_threshold if threshold is None else threshold
        own = calibrations.get(level)
        fitted = own or (next(iter(calibrations.values()), None) if borrows else None)
        least_evidence = fitted.least_evidence if fitted and given is None else None
        return AbstentionRule(
            self.threshold if threshold is None else threshold, least_evidence, own.curve if own and is_apt else None
        )


def passage_limit(model: Model | Ensemble, passages: int | None) -> int:
    """Returns the most passages that `ask` reads: `passages`, or else as many as `model` was calibrated with."""
    fitted = model.calibrations.get("document")
    return passages or (fitted and fitted.passages) or DEFAULT_PASSAGES


def as_questions(data: DataSource | QuestionSet) -> QuestionSet:
    return data if isinstance(data, QuestionSet) else read_questions(data)


def _check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and threshold > -math.inf):
        raise QajaxError(f"The threshold must be a number or inf, not {quoted(threshold)}.")


def _check_counts(**counts: int | None) -> None:
    for name, given in counts.items():
        if given is not None and (type(given) is not int or given < 1):
            raise QajaxError(f"{name} must be a whole number above 0, not {quoted(given)}.")
