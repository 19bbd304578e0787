"""What every reader gives the rest of qajax: a config that builds it, an objective, and logits."""

from typing import Any, ClassVar, Literal, NamedTuple

import flax.linen as nn
from jaxtyping import Array, Float

from qajax.config import Config
from qajax.data.sampling import Sampling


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


class ReaderConfig(Config):
    type: str

    training_keys: ClassVar[tuple[str, ...]] = ("dropout",)
    """The keys that say how to train, which a recipe still sets when it starts from a given model."""
    filled_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that loading fills in where a recipe leaves them unset."""
    rows_per_pass: ClassVar[int | None] = None
    """The default micro-batch size, for a model that the hardware's default does not suit."""
    cpu_devices: ClassVar[int] = 1
    """Among how many devices the command line divides a CPU to train this model."""

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def objective(self) -> Objective:
        raise NotImplementedError

    def build(self, dtype: Any, remat: bool) -> nn.Module:
        """A module from a batch's `inputs`, and `train`, to a `ReaderOutput`."""
        raise NotImplementedError

    def blank_inputs(self) -> tuple[Any, ...]:
        """Inputs of the right kind, to initialize that module with."""
        raise NotImplementedError
