"""What every reader gives the rest of qajax: a config that builds it, an objective, and logits."""

from typing import ClassVar, Literal, NamedTuple

from jaxtyping import Array, Float

from qajax.data.batching.sampling import Sampling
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


class Objective(NamedTuple):
    loss: Literal["verified", "twice verified", "boundaries", "spans", "sigmoid"]
    """One of `qajax.tasks.span_qa.loss`."""
    abstains: bool = True
    sampling: Sampling = "own"


class ReaderConfig(ModelConfig):
    """Its module returns a `ReaderOutput`."""

    training_keys: ClassVar[tuple[str, ...]] = ("dropout",)
    """The keys that say how to train, which a recipe still sets when it starts from a given model."""

    @property
    def sections(self) -> tuple[str, ...]:
        return "windows", "decoding"

    @property
    def objective(self) -> Objective:
        raise NotImplementedError
