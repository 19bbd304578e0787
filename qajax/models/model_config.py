"""What every model's section of a recipe gives the rest of qajax."""

from typing import Any, ClassVar

import flax.linen as nn

from qajax.config import Config


class ModelConfig(Config):
    type: str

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
    def sections(self) -> tuple[str, ...]:
        """Which of the recipe's sections on inputs and outputs apply to this model."""
        raise NotImplementedError

    def build(self, dtype: Any, remat: bool) -> nn.Module:
        """A module that takes a batch's inputs, and `train`."""
        raise NotImplementedError

    def blank_inputs(self) -> tuple[Any, ...]:
        """Inputs of the right kind, to initialize that module with."""
        raise NotImplementedError
