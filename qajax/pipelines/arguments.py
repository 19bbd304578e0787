"""Reads the arguments of transformers' question-answering pipeline, in each form that version 4.57 took."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from qajax.config import Config, validate
from qajax.data.qa.questions import Question
from qajax.errors import QajaxError, did_you_mean, quoted

log = logging.getLogger(__name__)

_WITHOUT_EFFECT = ("batch_size", "num_workers", "padding", "framework", "use_fast", "trust_remote_code")
"""Arguments that say how transformers should work, and that change no answer."""


class PipelineError(QajaxError, ValueError):
    """A mistake in a pipeline's arguments. It is a `ValueError` too, since programs catch transformers' as one."""


class PipelineParameters(Config):
    """How to read the context and choose the answers. A null takes the default."""

    top_k: PositiveInt = 1
    """How many answers to return."""
    doc_stride: NonNegativeInt | None = None
    """The tokens that neighbouring windows share: 128, or half of `max_seq_len` if that is less."""
    max_answer_len: PositiveInt = 15
    """The longest answer, in tokens."""
    max_seq_len: int | None = Field(default=None, ge=24)
    """The tokens in a window, with the question: 384, or the length that qajax trained the model with."""
    max_question_len: PositiveInt | None = None
    """A longer question is cut to this many tokens. Without it, a question is read whole, or else refused."""
    handle_impossible_answer: bool = False
    """Whether the empty answer competes with the spans."""
    align_to_words: bool = True
    """Whether to widen a span to whole words. Turn it off for text that has no spaces."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, values: Any) -> Any:
        return {key: value for key, value in values.items() if value is not None} if type(values) is dict else values


@cache
def warn_once(message: str) -> None:
    """Logs a warning only the first time, since programs call a pipeline in a loop."""
    log.warning(message)


def read_parameters(given: Mapping[str, Any], defaults: PipelineParameters) -> PipelineParameters:
    """Returns `defaults` with the values in `given`. transformers ignores unknown names, so they only get a warning."""
    known = PipelineParameters.model_fields
    for name in sorted({*given} - {*known, *_WITHOUT_EFFECT, "topk"}):
        warn_once(f"pipeline: the argument {quoted(name)} has no effect.{did_you_mean(name, known)}")
    given = {"top_k": given.get("topk")} | {name: value for name, value in given.items() if value is not None}
    values = defaults.model_dump() | {name: given[name] for name in known if given.get(name) is not None}
    try:
        return validate(PipelineParameters, values, "pipeline")
    except QajaxError as error:
        raise PipelineError(str(error)) from None


def read_inputs(inputs: tuple[Any, ...], question: Any, context: Any) -> list[Question]:
    """Returns the questions of a call, from either its positional arguments or its keywords."""
    if not inputs:
        return _paired(question, context, "")
    if question is not None or context is not None:
        raise PipelineError("pipeline: give the question and the context both by name, or both by position.")
    if len(inputs) == 2 and all(isinstance(each, str) for each in inputs):
        return _paired(inputs[0], inputs[1], "")
    is_collection = len(inputs) == 1 and _is_list(inputs[0])
    return [each for number, row in enumerate(inputs[0] if is_collection else inputs) for each in read_row(number, row)]


def read_row(number: int, row: Any) -> list[Question]:
    if not isinstance(row, Mapping):
        raise PipelineError(
            f"pipeline: input {number} must be a dict with a question and a context, not {quoted(row)}."
        )
    return _paired(row.get("question"), row.get("context"), f" of input {number}")


def _paired(question: Any, context: Any, place: str) -> list[Question]:
    if not _is_list(question):
        return [as_question(question, context, place)]
    questions = list(question)
    contexts = list(context) if _is_list(context) else [context] * len(questions)
    if len(questions) != len(contexts):
        raise PipelineError(f"pipeline: there are {len(questions):,} questions{place}, but {len(contexts):,} contexts.")
    return [
        as_question(*pair, f" at index {index}{place}")
        for index, pair in enumerate(zip(questions, contexts, strict=True))
    ]


def as_question(question: Any, context: Any, place: str = "") -> Question:
    if not isinstance(question, str) or not question.strip():
        raise PipelineError(f"The question{place} must be a string with some text in it, not {quoted(question)}.")
    if not isinstance(context, str):
        raise PipelineError(f"The context{place} must be a string, not {quoted(context)}.")
    return Question(repr(question[:40]), question, context)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
