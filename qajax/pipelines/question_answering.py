"""Replaces transformers' `pipeline("question-answering")`, with the calls, defaults and scores of version 4.57."""

import logging
import math
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from types import GeneratorType
from typing import Any

from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Question
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError, first_few, quoted
from qajax.files.reading import PathLike
from qajax.inference.question_lengths import refuse_long_questions
from qajax.inference.reader import DEFAULT_MODEL as DECLINING_MODEL
from qajax.inference.reader import Reader
from qajax.inference.voting import pooled_answers
from qajax.onnx.model import OnnxModel
from qajax.pipelines.arguments import (
    PipelineError,
    PipelineParameters,
    read_inputs,
    read_parameters,
    read_row,
    warn_once,
)
from qajax.runtime.machine import Precision
from qajax.storage.loading import Source, open_models
from qajax.tasks.span_qa.predictor import ModelPredictor
from qajax.tasks.span_qa.probabilities import ScoredAnswer, ScoringRule, likeliest_answers
from qajax.tasks.span_qa.settings import ReaderSettings

log = logging.getLogger(__name__)

TASK, DEFAULT_MODEL = "question-answering", "distilbert/distilbert-base-cased-distilled-squad"
_DEFAULT_STRIDE = 128
# This bounds memory, since a question holds its windows' logits until it is done.
_QUESTIONS_AT_ONCE = 1024
_PRECISIONS: dict[str, Precision] = {
    "float32": "float32",
    "bfloat16": "bfloat16",
    "float16": "bfloat16",
    "auto": "float32",  # transformers means the dtype of the stored weights, and qajax keeps those in float32.
}


def pipeline(
    task: str | None = None,
    model: Source | None = None,
    *,
    tokenizer: PathLike | None = None,
    revision: str | None = None,
    token: str | bool | None = None,
    device: Any = None,
    device_map: Any = None,
    dtype: Any = None,
    torch_dtype: Any = None,
    **parameters: Any,
) -> "Pipeline":
    """Returns a `Pipeline` that is called as transformers' was, as in `qa(question="Who?", context=text)`.

    `model` is a Hub name, a Hugging Face folder, a run, an export, a `Model`, or a list of them, which makes an
    ensemble. It computes in float32 unless `dtype` is "bfloat16". `parameters`, such as `top_k`, become the defaults of
    every call.
    """
    if task not in (TASK, None):
        raise PipelineError(f"pipeline: the only task is {TASK!r}, not {quoted(task)}.")
    listed = model if isinstance(model, list | tuple) else [model]
    for name, given in (*(("model", each) for each in listed), ("tokenizer", tokenizer)):
        is_open = name == "model" and isinstance(given, Member | Ensemble)
        if not (is_open or isinstance(given, str | os.PathLike | None)):
            raise PipelineError(
                f"pipeline: {name} must be a Hub name or a folder, not this {type(given).__name__}. Pass the name that "
                "it was loaded from, or write it to a folder with save_pretrained."
            )
    precision = str(dtype or torch_dtype or "float32").removeprefix("torch.")
    if precision not in _PRECISIONS:
        raise PipelineError(f"pipeline: dtype must be one of {', '.join(_PRECISIONS)}, not {quoted(precision)}.")
    defaults, source = read_parameters(parameters, PipelineParameters()), (model or DEFAULT_MODEL) if listed else []
    other = None
    if tokenizer is not None and str(tokenizer) != str(source):
        from qajax.huggingface.hub import fetch_files
        from qajax.huggingface.tokenizer import read_tokenizer

        other = read_tokenizer(fetch_files(str(tokenizer), None, False, token).folder, str(tokenizer))
    if len(listed) > 1 and (other or revision):
        raise PipelineError("pipeline: tokenizer and revision are for a single model, and model is a list of several.")
    loaded = open_models(source, must_answer=True, revision=revision, token=token, tokenizer=other)
    if other:
        if isinstance(loaded, Ensemble):
            raise PipelineError("pipeline: tokenizer is for a single model. Each member of an ensemble has its own.")
        loaded = replace(loaded, tokenizer=other)
    _warn_of_other_device(device if device_map is None else device_map, loaded)
    return Pipeline(Reader(loaded, precision=_PRECISIONS[precision]), defaults)


class Pipeline:
    """Answers questions with dicts of `score`, `start`, `end` and `answer`. Make one with `qajax.pipeline`."""

    task = TASK

    def __init__(self, reader: Reader, defaults: PipelineParameters) -> None:
        self.reader = reader
        """The same model as a `Reader`, which can also search documents and decline at a tuned threshold."""
        self._defaults = defaults

    def __call__(self, *inputs: Any, question: Any = None, context: Any = None, **parameters: Any) -> Any:
        """Returns the best answer to each question, or its best `top_k`. A list of one is returned as its item.

        The input is a question and a context, lists of them, a dict of both, or a list or data set of such dicts. A
        generator of dicts gives a generator of results.
        """
        inputs += tuple(parameters.pop(name) for name in ("data", "X") if name in parameters)
        chosen = read_parameters(parameters, self._defaults)
        if len(inputs) == 1 and isinstance(inputs[0], GeneratorType):
            return (self.answer(read_row(number, row), chosen) for number, row in enumerate(inputs[0]))
        return self.answer(read_inputs(inputs, question, context), chosen)

    def answer(self, questions: Sequence[Question], parameters: PipelineParameters) -> Any:
        model = self.reader.model
        members = [*zip(model.members, self.reader.predictor.members, strict=True)]
        configs = [window_config(member.settings, parameters) for member in model.members]
        if parameters.max_question_len is None:
            limits = [config.longest_question for config in configs]
            try:
                refuse_long_questions(model, [each.text for each in questions], "pipeline", limits=limits)
            except QajaxError as error:
                raise PipelineError(str(error)) from None
        if parameters.handle_impossible_answer and model.threshold == math.inf:
            names = " and ".join(member.settings.name for member in model.members)
            warn_once(
                f"handle_impossible_answer is set, but {names} {'were' if members[1:] else 'was'} trained only on "
                f"answerable questions, so the empty answer's score means nothing. {DECLINING_MODEL} is a model that "
                "can decline."
            )
        answers: list[list[ScoredAnswer]] = []
        for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
            asked = questions[first : first + _QUESTIONS_AT_ONCE]
            by_member = [
                _read(*member, asked, config, parameters) for member, config in zip(members, configs, strict=True)
            ]
            for lists in zip(*by_member, strict=True):
                ranked = pooled_answers(lists, model.voters) if isinstance(model, Ensemble) else lists[0]
                answers.append(ranked[: parameters.top_k])
        return _unwrapped([*map(_unwrapped, answers)])


def _read(
    model: Member,
    predictor: ModelPredictor,
    questions: Sequence[Question],
    config: WindowConfig,
    parameters: PipelineParameters,
) -> list[list[ScoredAnswer]]:
    """Returns one model's answers to each question, best first."""
    rule = ScoringRule(
        parameters.top_k,
        parameters.max_answer_len,
        offers_no_answer=parameters.handle_impossible_answer,
        has_null=predictor.abstains,
        word_numbers=model.tokenizer.word_numbers if parameters.align_to_words else None,
    )
    cut_to = parameters.max_question_len and min(parameters.max_question_len, config.longest_question)
    windows = cut_windows(questions, model.tokenizer, config, exact_overlap=True, question_length=cut_to)
    if windows.shortened:
        log.warning(
            f"pipeline: questions cut to {windows.question_length} tokens by max_question_len: "
            f"{first_few(windows.shortened)}."
        )
    with closing(predictor.runner.logits(windows)) as logits:
        return likeliest_answers(windows, logits, rule)


def window_config(settings: ReaderSettings, parameters: PipelineParameters) -> WindowConfig:
    length, longest = parameters.max_seq_len or settings.windows.max_length, settings.longest_input
    stride = min(length // 2, _DEFAULT_STRIDE) if parameters.doc_stride is None else parameters.doc_stride
    if length > longest:
        raise PipelineError(f"max_seq_len is {length:,}, but the model reads at most {longest:,} tokens at once.")
    if stride >= length:
        raise PipelineError(f"doc_stride is {stride:,}, but must be less than max_seq_len, which is {length:,}.")
    return WindowConfig.fitting(length, stride, parameters.max_question_len or settings.windows.max_question_length)


def _unwrapped(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _warn_of_other_device(asked: Any, model: Member | Ensemble) -> None:
    """Warns if the program asks for a CPU and the model will run on an accelerator, or the other way round."""
    if all(isinstance(member, OnnxModel) for member in model.members):
        platform, cause = "cpu", "An ONNX export runs on"
    else:
        import jax

        platform, cause = jax.default_backend(), "JAX has chosen"
    if asked not in (None, "auto") and (str(asked) in ("-1", "cpu")) != (platform == "cpu"):
        log.warning(f"pipeline: the device {quoted(asked)} has no effect. {cause} the {platform.upper()}.")
