"""The base kind for readers, which train on questions, predict spans, and abstain above a threshold."""

import logging
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from qajax.data.batching.label_limits import answer_lengths, needed_limits
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.splits import expected_unanswerable_rate, load_splits
from qajax.data.splits import Splits
from qajax.data.tokenizers.tokens import ReaderBatch, Tokenizer
from qajax.errors import QajaxError, first_few
from qajax.kinds.kind import Kind
from qajax.metrics.threshold import from_json
from qajax.model import Model, build_module
from qajax.models.reader import ReaderConfig
from qajax.recipe import Recipe, load_config, with_defaults
from qajax.runtime.target import local_target
from qajax.tasks.distillation.task import StudentTask
from qajax.tasks.distillation.teacher import Teacher
from qajax.tasks.span_qa.programs import make_programs
from qajax.tasks.span_qa.task import SpanTask

log = logging.getLogger(__name__)

TokenizerT = TypeVar("TokenizerT", bound=Tokenizer)
TaskT = TypeVar("TaskT", bound=SpanTask)


class ReaderKind(Kind[TokenizerT, QuestionSet]):
    def load_data(self, config: Recipe) -> tuple[Recipe, Splits[QuestionSet]]:
        splits = load_splits(config.data, bool(config.distill.teacher), config.distill.unlabelled)
        if config.data.unanswerable_rate == "auto":
            config = load_config(config, {"data.unanswerable_rate": expected_unanswerable_rate(splits.train)})
        return config, splits

    def encode_example(self, model: Model[TokenizerT], question: str, context: str) -> ReaderBatch:
        windows = cut_windows([Question("example", question, context)], model.tokenizer, model.config.windows)
        return windows.batch([0], 1, int(windows.lengths()[0]))

    def training_paragraphs(self, model: Model[TokenizerT], whole_file: bool = False) -> frozenset[str]:
        return model.find_trained_on(whole_file) if model.trained_on is None else model.trained_on

    def inherit(self, config: Recipe, start: Recipe) -> Recipe:
        """Completes `config` from `start`, the recipe of the run or export that its `model.pretrained` names.

        `start` may be for any kind of reader. Any architecture key that `config` sets must agree with it.
        """
        name = config.model.pretrained
        if not isinstance(start.model, ReaderConfig):
            raise start.not_a_reader(name)
        free = {"pretrained", *start.model.training_keys, *config.model.filled_keys}
        stored, asked = start.model.model_dump(), config.model.model_dump(exclude_unset=True, exclude=free)
        if changes := [
            f"model.{key} is {stored.get(key)} there and {value} here"
            for key, value in asked.items()
            if stored.get(key) != value
        ]:
            raise QajaxError(f"{name}: is another model than the recipe describes: {first_few(changes)}.")
        source = {"pretrained": name} | ({"revision": None} if "revision" in stored else {})
        return load_config(self.with_model_of(start, config), {"model": source})

    def with_model_of(self, given: Recipe, config: Recipe) -> Recipe:
        kept = config.model.model_dump(include=set(given.reader.training_keys), exclude_none=True)
        config = load_config(config.model_copy(update={"model": given.model}), {"model": kept})
        # The given model's threshold was tuned with its own windows and decoding, so those become the defaults.
        return with_defaults(config, given.model_dump(include={"windows", "decoding"}))

    def _adapt(self, given: Model[Any], config: Recipe) -> Model[TokenizerT]:
        return replace(given, config=config, calibrations={}, trained_on=self.training_paragraphs(given))

    def fit_limits(
        self, model: Model[TokenizerT], splits: Splits[QuestionSet], keys: Collection[str]
    ) -> Model[TokenizerT]:
        config = model.config
        questions = [question for part in (splits.train, splits.holdout) if part for question in part.questions]
        needed = needed_limits(questions, model.tokenizer, config.windows, config.decoding.max_answer_length)
        if raised := {key: value for key, value in needed.items() if key in keys}:
            log.info(f"The labels need {' and '.join(f'{key}={value}' for key, value in raised.items())}.")
            config = load_config(config, raised)
        limit = config.decoding.max_answer_length
        if too_long := answer_lengths(splits.train.questions, model.tokenizer, limit) if needed else []:
            remedy = "Raise windows.max_length" if limit >= config.windows.max_length else "Unset that key, or raise it"
            log.warning(
                f"{splits.train.source}: {len(too_long):,} answers have more tokens than decoding.max_answer_length "
                f"({limit}), so the model can never give them. {remedy}: the longest has {max(too_long):,}."
            )
        return replace(model, config=config)

    def make_task(self, model: Model[TokenizerT], splits: Splits[QuestionSet]) -> SpanTask:
        return self._task(SpanTask, model, splits)

    def make_student_task(self, model: Model[TokenizerT], splits: Splits[QuestionSet], teacher: Teacher) -> StudentTask:
        return self._task(partial(StudentTask, teacher, model.config.distill), model, splits)

    def _task(self, make: Callable[..., TaskT], model: Model[TokenizerT], splits: Splits[QuestionSet]) -> TaskT:
        config = model.config
        module, target = build_module(config), local_target(config.train.precision)
        return make(
            module,
            config.reader,
            model.tokenizer,
            make_programs(module, config.reader, target, config.windows.max_length, config.micro_batch_size),
            splits,
            data=config.data,
            windows=config.windows,
            decoding=config.decoding,
            loss=config.loss,
            batch_size=config.train.batch_size,
            start_threshold=model.threshold if self.scores_start(model) else None,
            trained_on=model.trained_on or frozenset(),
            seed=config.seed,
        )

    def scores_start(self, model: Model[TokenizerT]) -> bool:
        return model.can_answer

    def with_validation(
        self, model: Model[TokenizerT], validation: Mapping[str, Any] | None, step: int, run: str
    ) -> Model[TokenizerT]:
        config, abstains = model.config, model.config.reader.abstains
        if validation is None:
            if abstains:
                log.warning(f"{run}: no threshold had been tuned by step {step}, so 0 is used.")
            return replace(model, threshold=untuned_threshold(config))
        if abstains and validation["step"] != step:
            log.warning(f"{run}: step {step} has no threshold of its own, so step {validation['step']}'s is used.")
        if "answerability_weight" in validation:
            config = load_config(config, {"decoding.answerability_weight": validation["answerability_weight"]})
        return replace(model, config=config, threshold=from_json(validation["threshold"]))


def untuned_threshold(config: Recipe) -> float:
    """Returns the threshold to use before any is tuned: 0, or infinity for a reader that never abstains."""
    return 0.0 if config.reader.abstains else math.inf
