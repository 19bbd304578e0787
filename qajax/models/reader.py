"""What every reader gives the rest of qajax: a config that builds it, an objective, and logits."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, Float

from qajax.data.batching.sampling import Sampling
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.models.model_config import ModelConfig


class ReaderOutput(NamedTuple):
    start_logits: Float[Array, "batch length"]
    end_logits: Float[Array, "batch length"]
    """At the null position, the two add up to the score of giving no answer."""
    unanswerable_logit: Float[Array, "batch"]
    """The log-odds that the row holds no answer."""


class TwiceVerifiedOutput(NamedTuple):
    """The full Retro-Reader's. It begins as a `ReaderOutput` does, with the sketchy reader's log-odds."""

    start_logits: Float[Array, "batch length"]
    end_logits: Float[Array, "batch length"]
    unanswerable_logit: Float[Array, "batch"]
    internal_logit: Float[Array, "batch"]
    """The intensive reader's own log-odds, which only the loss reads."""


Objective = Callable[[Any, ReaderBatch], Float[Array, "examples"]]
"""A function from a reader's output and its batch to one loss for each example. `objectives.py` has qajax's own."""


class ReaderConfig(ModelConfig):
    """Its module returns a `ReaderOutput`."""

    training_keys: ClassVar[tuple[str, ...]] = ("dropout",)
    """The keys that say how to train, which a recipe still sets when it starts from a given model."""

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
    def paragraph_sampling(self) -> Sampling:
        """Which paragraphs each question is shown with in training."""
        return "own"
