"""The bodies of requests and replies, with the limits on a request. No field can name a file or a model."""

from typing import Any

from pydantic import Field, model_validator

from qajax.config import Config
from qajax.pipelines.arguments import PipelineParameters

MOST_BYTES = 1_000_000
MOST_KEYS = 100
MOST_CHUNKS = 20_000
MOST_TOKENS = 500_000
MOST_WINDOWS = 2000
_MOST_ANSWERS = _MOST_PASSAGES = 100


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


class Failure(Config):
    error: str
    """The cause."""
