"""The base kind for readers, which train on questions, predict spans, and abstain above a threshold."""

import logging
import math
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from qajax.building import build_module
from qajax.config import differences, overridden
from qajax.data.batching.label_limits import answer_lengths, needed_limits
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.splits import expected_unanswerable_rate, load_splits
from qajax.data.splits import Splits
from qajax.data.tokenizers.tokens import ReaderBatch, Tokenizer
from qajax.errors import QajaxError
from qajax.kinds.kind import DataSections, Keys, Kind
from qajax.metrics.threshold import from_json
from qajax.model import Model
from qajax.models.model_config import ModelConfig
from qajax.models.reader import ReaderConfig
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.machine import Precision
from qajax.runtime.target import local_target
from qajax.tasks.distillation.task import StudentTask
from qajax.tasks.distillation.teacher import Teacher
from qajax.tasks.span_qa.jax_runner import compile_runner
from qajax.tasks.span_qa.runner import WindowRunner
from qajax.tasks.span_qa.task import SpanTask
from qajax.training.config import AUTO_EVALUATIONS

log = logging.getLogger(__name__)

ConfigT = TypeVar("ConfigT", bound=ReaderConfig)
TokenizerT = TypeVar("TokenizerT", bound=Tokenizer)
TaskT = TypeVar("TaskT", bound=SpanTask)


class ReaderKind(Kind[ConfigT, TokenizerT, QuestionSet]):
    def load_data(self, config: ConfigT, sections: DataSections) -> tuple[ConfigT, Splits[QuestionSet]]:
        distill = sections.distill
        return config, load_splits(sections.data, bool(distill.teacher), distill.unlabelled, sections.read_source)

    def encode_example(self, model: Model[TokenizerT], question: str, context: str) -> ReaderBatch:
        windows = cut_windows([Question("example", question, context)], model.tokenizer, model.config.windows)
        return windows.batch([0], 1, int(windows.lengths()[0]))

    def training_paragraphs(self, model: Model[TokenizerT], whole_file: bool = False) -> frozenset[str]:
        return model.find_trained_on(whole_file) if model.trained_on is None else model.trained_on

    def continued(self, asked: ModelConfig, given: ReaderConfig) -> ModelConfig:
        return overridden(given, asked.model_dump(include=set(given.training_keys), exclude_none=True))

    def inherited(self, asked: ConfigT, saved: ModelConfig) -> ModelConfig:
        """`saved` may be for any kind of reader. Any key of the architecture that `asked` sets must agree with it."""
        if not isinstance(saved, ReaderConfig):
            raise saved.not_a_reader(asked.pretrained)
        free, stored = {"pretrained", *saved.training_keys, *asked.filled_keys}, saved.model_dump()
        given = asked.model_dump(exclude_unset=True, exclude=free)
        there, here = ({f"model.{key}": value for key, value in each.items()} for each in (stored, given))
        if changes := differences(there, here, here):
            raise QajaxError(f"{asked.pretrained}: is another model than the recipe describes: {changes}.")
        source = {"pretrained": asked.pretrained} | ({"revision": None} if "revision" in stored else {})
        return overridden(self.continued(asked, saved), source)

    def keys_from_labels(self, model: Model[TokenizerT], splits: Splits[QuestionSet], limits: Collection[str]) -> Keys:
        windows, limit = model.config.windows, model.config.decoding.max_answer_length
        questions = [question for part in (splits.train, splits.holdout) if part for question in part.questions]
        needed = needed_limits(questions, model.tokenizer, windows, limit)
        if raised := {key: value for key, value in needed.items() if key in limits}:
            log.info(f"The labels need {' and '.join(f'{key}={value}' for key, value in raised.items())}.")
        limit = raised.get("decoding.max_answer_length", limit)
        if too_long := answer_lengths(splits.train.questions, model.tokenizer, limit) if needed else []:
            remedy = "Raise windows.max_length" if limit >= windows.max_length else "Unset that key, or raise it"
            log.warning(
                f"{splits.train.source}: {len(too_long):,} answers have more tokens than decoding.max_answer_length "
                f"({limit}), so the model can never give them. {remedy}: the longest has {max(too_long):,}."
            )
        if model.config.train.evaluations == "auto":
            # One scoring of a few long documents can take as long as all the training on their sampled windows.
            is_costly = splits.holdout and any(map(model.config.data.is_sampled, splits.holdout.contexts()))
            raised["train.evaluations"] = 1 if is_costly else AUTO_EVALUATIONS
        if model.config.data.unanswerable_rate != "auto":
            return raised
        return {**raised, "data.unanswerable_rate": expected_unanswerable_rate(splits.train)}

    def make_task(self, model: Model[TokenizerT], splits: Splits[QuestionSet]) -> SpanTask:
        return self._task(SpanTask, model, splits)

    def make_student_task(self, model: Model[TokenizerT], splits: Splits[QuestionSet], teacher: Teacher) -> StudentTask:
        return self._task(partial(StudentTask, teacher, model.config.distill), model, splits)

    def _task(self, make: Callable[..., TaskT], model: Model[TokenizerT], splits: Splits[QuestionSet]) -> TaskT:
        config, target = model.config, local_target(model.config.train.precision)
        module = build_module(config.model, config.train.precision, config.train.remat)
        return make(
            module,
            config.reader,
            model.tokenizer,
            compile_runner(module, config.reader, target, config.windows.max_length, config.micro_batch_size),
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

    def runner(self, model: Model[TokenizerT], precision: Precision) -> WindowRunner:
        enable_compilation_cache()
        config, reader, target = model.config, model.config.reader, local_target(precision)
        module = reader.build(target, config.train.remat)
        runner_for = compile_runner(module, reader, target, config.windows.max_length, reader.default_micro_batch_size)
        return runner_for(reader.for_prediction(model.params, target))

    def scores_start(self, model: Model[TokenizerT]) -> bool:
        return model.can_answer

    def fitted(self, config: ConfigT, validation: Keys | None, step: int, run: str) -> tuple[float, Keys]:
        if validation is None:
            if config.abstains:
                log.warning(f"{run}: no threshold had been tuned by step {step}, so 0 is used.")
            return untuned_threshold(config), {}
        if config.abstains and validation["step"] != step:
            log.warning(f"{run}: step {step} has no threshold of its own, so step {validation['step']}'s is used.")
        weight = validation.get("answerability_weight")
        return from_json(validation["threshold"]), {} if weight is None else {"decoding.answerability_weight": weight}


def untuned_threshold(config: ReaderConfig) -> float:
    """Returns the threshold to use before any is tuned: 0, or infinity for a reader that never abstains."""
    return 0.0 if config.abstains else math.inf
