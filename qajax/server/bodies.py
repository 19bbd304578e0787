"""The bodies of requests and replies, with the limits on a request. No field can name a file or a model."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from qajax.config import Config
from qajax.extraction.cells import Cell
from qajax.extraction.fields import FieldType
from qajax.inference.answers import Answer
from qajax.pipelines.arguments import PipelineParameters

MOST_BYTES = 1_000_000
MOST_KEYS = 500
MOST_CHUNKS = 20_000
MOST_TOKENS = 500_000
MOST_WINDOWS = 2000
MOST_PASSAGES_IN_ALL = 300
_MOST_ANSWERS = _MOST_PASSAGES = _MOST_FIELDS = 100


class Inputs(Config):
    question: str = Field(examples=["Who built the mill?"])
    context: str = Field(examples=["The mill was built in 1841 by Ada Byrne."])


class Parameters(PipelineParameters):
    top_k: int = Field(default=1, ge=1, le=_MOST_ANSWERS)
    """How many answers to return."""


class InferenceRequest(Config):
    """A request in Hugging Face's inference protocol."""

    inputs: Inputs
    parameters: Parameters | None = Field(default=None, examples=[{"top_k": 1}])
    options: dict[str, Any] | None = Field(default=None, examples=[{}])
    """Older clients send such options as `wait_for_model`. They have no effect."""

    @model_validator(mode="before")
    @classmethod
    def _with_inputs(cls, values: Any) -> Any:
        """Before release 0.26, Hugging Face's client sends the question and the context without `inputs`."""
        if not isinstance(values, dict) or "inputs" in values:
            return values
        inputs = {key: values[key] for key in Inputs.model_fields if key in values}
        return {"inputs": inputs} | {key: value for key, value in values.items() if key not in inputs}


class AskRequest(Config):
    question: str = Field(examples=["Who built the mill?"])
    context: str | None = Field(default=None, examples=["The mill was built in 1841 by Ada Byrne."])
    """The text to read. Without it, the documents that the server was started with are read."""
    top_k: int | None = Field(default=None, ge=1, le=_MOST_ANSWERS)
    """How many different answers to list as candidates."""
    passages: int | None = Field(default=None, ge=1, le=_MOST_PASSAGES, examples=[3])
    """The most passages to read."""
    per_document: bool = False
    """Whether to give an answer for each document, from `passages` passages of each."""


@dataclass(frozen=True)
class Answers:
    """An answer for each document, and then a decline for each file that could not be read."""

    answers: list[Answer]


class RequestedField(Config):
    name: str
    question: str
    type: FieldType | None = None
    """What is quoted."""
    several: bool | None = None
    """Whether the cell may hold several values."""


class ExtractRequest(Config):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "fields": [{"name": "Builder", "question": "Who built the mill?"}],
                    "context": "The mill was built in 1841 by Ada Byrne.",
                }
            ]
        }
    )

    fields: list[RequestedField] | None = Field(default=None, min_length=1, max_length=_MOST_FIELDS)
    """The fields to fill. Without them, those that the model has learned are filled."""
    context: str | None = None
    """The text to read."""
    source: str | None = None
    """In place of `context`, one of the documents that the server was started with, as its answers name it."""

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if (self.context is None) == (self.source is None):
            raise ValueError("give either context or source")
        return self


@dataclass(frozen=True)
class Cells:
    """A cell for each field, in order."""

    cells: list[Cell]


class Failure(Config):
    error: str
    """The cause."""
