"""Defines the interface of a reader (a span QA model): its config, its objective and its output."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

from jaxtyping import Array, Float

from qajax.data.batching.sampling import Sampling
from qajax.models.model_config import ModelConfig

LONGEST_INPUT = 8192
"""The most tokens in a window of a model that has no limit of its own."""


class ReaderOutput(NamedTuple):
    start_logits: Float[Array, "batch length"]
    end_logits: Float[Array, "batch length"]
    """The start and end logits at the null position add up to the score of giving no answer."""
    unanswerable_logit: Float[Array, "batch"]
    """The log-odds that the row holds no answer."""


class RetroReaderOutput(NamedTuple):
    """The output of the full Retro-Reader.

    The first three fields match `ReaderOutput`, and `unanswerable_logit` comes from the sketchy reader.
    """

    start_logits: Float[Array, "batch length"]
    end_logits: Float[Array, "batch length"]
    unanswerable_logit: Float[Array, "batch"]
    internal_logit: Float[Array, "batch"]
    """The intensive reader's log-odds of no answer, which only the loss reads."""


Terms = dict[str, Float[Array, "*examples"]]
"""The terms of a loss by name, each with a value for every example."""

Objective = Callable[..., Terms]
"""A function from a reader's output and its batch to the terms of its loss. See `objectives.py`."""


class ReaderConfig(ModelConfig):
    """The base config of a reader, whose `build` makes a module that returns a `ReaderOutput`."""

    training_keys: ClassVar[tuple[str, ...]] = ("dropout",)
    """The keys that control training. They come from the recipe even when it starts from an existing model."""

    @property
    def unused_keys(self) -> tuple[str, ...]:
        return "bpe", "corpus", "sentences"

    @property
    def objective(self) -> Objective:
        raise NotImplementedError

    @property
    def abstains(self) -> bool:
        """Whether the reader is trained to say that a question has no answer."""
        return True

    @property
    def longest_input(self) -> int:
        """The most tokens that the reader can take in one window."""
        return LONGEST_INPUT

    @property
    def paragraph_sampling(self) -> Sampling:
        """Which paragraphs each question is shown with in training."""
        return "own"

    @property
    def predicts_in_stages(self) -> bool:
        """Whether one CPU reads a few windows with a chain of stages, which it compiles sooner than one program."""
        return False
