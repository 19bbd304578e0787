"""Defines `Reader`, which answers questions with a trained model and scores the model on labelled data."""

import logging
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Self, overload

from qajax.data.formats.in_memory import DataSource
from qajax.data.qa.overlap import count_trained_on
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.ensemble import Ensemble, Member, as_one
from qajax.errors import QajaxError, check_counts, fault_list, quoted
from qajax.files.reading import PathLike
from qajax.inference.answers import Answer
from qajax.inference.decision import Decision
from qajax.inference.paragraph_curve import ParagraphCurve, paragraph_curve
from qajax.inference.predictors import make_predictor, training_paragraphs
from qajax.inference.question_lengths import length_faults, refuse_long_questions
from qajax.inference.reading import Asked, read_contexts, read_in_turn
from qajax.inference.reasons import DeclineReasons
from qajax.retrieval.choice import choose_retriever
from qajax.retrieval.collection import Collection
from qajax.retrieval.retriever import Excerpt, Retriever
from qajax.retrieval.texts import Texts, as_collection
from qajax.runtime.machine import Precision
from qajax.storage.fast import fast_copies
from qajax.storage.loading import Source, load_trained
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.runner import WindowRunner
from qajax.terminal.progress import ProgressReporter, on_progress

log = logging.getLogger(__name__)

DEFAULT_MODEL = "deepset/roberta-base-squad2"


class Reader:
    """Answers questions with spans of your own text, or abstains where the text has no answer.

    Make one with `Reader.load(name)` or `Reader(model)`. `ask` answers from texts and files, `predict` answers every
    question of a data set, and `evaluate` scores the model on a labelled one.
    """

    def __init__(
        self,
        model: Member | Ensemble | Sequence[Member | Ensemble],
        *,
        threshold: float | None = None,
        precision: Precision = "auto",
        ranker: PathLike | None = "auto",
        retriever: Retriever | None = None,
        runners: Sequence[WindowRunner] | None = None,
    ) -> None:
        """Makes a reader from a `Model` or an `Ensemble`. A list of them makes an ensemble.

        `threshold` replaces the model's own threshold and any calibrated cut-off; `math.inf` never abstains.
        `precision` is the floating-point type to compute in. "auto" chooses it for this machine, whatever the model was
        trained in. An ONNX export keeps its own. `ranker` is the Hub name or folder of the cross-encoder that reranks
        passages for `ask`, or None for BM25 alone. "auto" is the one in an ONNX export, or what the model was
        calibrated with, or else a small one that is used for English only.

        The other two are seams for extending qajax, which `docs/development/design.md` describes. `retriever` takes the
        place of `ranker`. `runners` has one runner for each model, which takes the place of JAX.
        """
        model = as_one(model)
        self.model = replace(model)  # A copy checks its calibrations again, in case the weights were changed in place.
        self.decision = Decision(model.threshold, self.model.calibrations).overridden_by(threshold)
        self.predictor = make_predictor(model, precision, runners)
        self.retriever = retriever or choose_retriever(
            ranker, precision, self.model.calibrations.get("document"), model.members
        )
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
        fast: bool = False,
    ) -> Self:
        """Loads a reader from a run folder, an export, or a fine-tuned Hugging Face folder or Hub name.

        A list of them makes an ensemble. `checkpoint` chooses within a run folder: "best" on the holdout, "latest", or
        a step. With `fast`, a CPU runs what `export` writes with that option, which is made once and cached. The other
        arguments are as for the constructor.
        """
        if fast and (copies := fast_copies(model, checkpoint)):
            return cls(
                load_trained(copies), threshold=threshold, retriever=choose_retriever(ranker, precision, fast=True)
            )
        return cls(load_trained(model, checkpoint), threshold=threshold, precision=precision, ranker=ranker)

    @property
    def threshold(self) -> float:
        """The no-answer score above which it declines, unless a calibrated cut-off applies."""
        return self.decision.threshold

    def warm_up(self, *, batches: bool = True) -> None:
        """Runs the model and the ranker on every shape of input, so that no later call waits for a compilation.

        With `batches=False` it covers only calls that read a few windows, as one question usually does. That is much
        quicker on a CPU.
        """
        self.predictor.warm_up(batches)
        for step in self.retriever.warm_up_steps():
            step()

    @staticmethod
    def index(text: Texts) -> Collection:
        """Reads and indexes documents once, and returns a collection that `ask` can reuse for many questions.

        A str is always the text itself. A `pathlib.Path`, or a list of them, names files or folders, in a bucket too,
        as in `Path("gs://bucket/notes")`. A dict maps names to texts. A list of `Retrieved` holds passages already
        chosen.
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

    def ask_documents(
        self,
        question: str,
        text: Texts,
        *,
        passages: int | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
    ) -> list[Answer]:
        """Returns for each document of `text` the `Answer` that `ask` gives from that document alone.

        Here a decline has a `source` too. After the documents comes a decline for each file that could not be read,
        whose `skipped` has the cause. The other arguments are as for `ask`.
        """
        return [
            *self.ask_each([question], text, passages=passages, top_k=top_k, threshold=threshold, per_document=True)
        ]

    def ask_each(
        self,
        questions: Sequence[str],
        text: Texts,
        *,
        passages: int | None = None,
        top_k: int | None = None,
        threshold: float | None = None,
        per_document: bool = False,
        start: int = 0,
    ) -> Generator[Answer, None, None]:
        """Yields the answers that `ask` returns for a list of questions, each as soon as it is known.

        With `per_document` they are those of `ask_documents`: all the first document's, then all the second's, and so
        on. The first `start` answers are left out, so that work which was interrupted can go on.
        """
        if isinstance(questions, str) or not all(isinstance(each, str) and each.strip() for each in questions):
            raise QajaxError("The question must be a string with some text in it, or a list of such.")
        if type(start) is not int or start < 0:
            raise QajaxError(f"start must be a whole number, 0 or above, not {quoted(start)}.")
        decision = self.decision.overridden_by(threshold)
        check_counts(passages=passages, top_k=top_k)
        refuse_long_questions(self.model, [" ".join(each.split()) for each in questions])
        collection, limit = self.index(text), decision.passage_limit(passages)
        answers_from = partial(self._answers, questions, decision, limit, top_k)
        if not per_document:
            yield from answers_from(collection, start)
            return
        total = len(questions) * (len(collection.documents) + len(collection.unreadable))
        with ProgressReporter("reading", total, start) as progress:
            for number, (source, alone) in enumerate(collection.apart()):
                first = number * len(questions)
                answers = answers_from(alone, max(start - first, 0))
                for index in range(max(start, first), first + len(questions)):
                    with on_progress(None):  # One stage counts the answers of all the documents.
                        answer = next(answers)
                    yield replace(answer, source=source)
                    progress.update(index + 1)

    def predict(self, data: DataSource | QuestionSet) -> dict[str, Answer]:
        """Returns an `Answer` for each question id in `data`, reading each question's own context.

        `data` is a file, a Hub data set or rows from Python, and needs no labels. A question that the model cannot read
        whole is refused.
        """
        data, decision = self._readable(as_questions(data)), self.decision.for_contexts()
        return {
            question.id: self._explained(decision.answer(ranked), question.text, [Excerpt.whole(question.context)])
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

    def _answers(
        self,
        questions: Sequence[str],
        decision: Decision,
        limit: int,
        top_k: int | None,
        collection: Collection,
        start: int,
    ) -> Generator[Answer, None, None]:
        retriever = self.retriever.suited_to(collection, limit)
        decision = decision.for_search(collection, retriever, limit)

        def asked(index: int) -> Asked:
            return questions[index], retriever.retrieve(questions[index], collection, limit)

        with closing(read_in_turn(self.predictor, decision, asked, len(questions), top_k, start)) as readings:
            for (question, read), ranked in readings:
                answer = self._explained(decision.answer(ranked), question, read, collection)
                yield replace(answer, skipped=collection.skipped)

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


def as_questions(data: DataSource | QuestionSet) -> QuestionSet:
    return data if isinstance(data, QuestionSet) else read_questions(data)
