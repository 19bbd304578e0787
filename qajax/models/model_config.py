"""The base class of a recipe's `model` section."""

from typing import Any, ClassVar

import flax.linen as nn

from qajax.config import Config
from qajax.errors import QajaxError
from qajax.params import Params
from qajax.runtime.target import Target


class ModelConfig(Config):
    """Describes one model, and builds its module. `qajax.kinds` has the code that loads and trains it."""

    type: str
    pretrained: str | None = None
    """The Hub name or the folder that the model starts from. Without one, it starts from random weights."""

    filled_keys: ClassVar[tuple[str, ...]] = ()
    """The keys that a recipe may leave unset, because they are filled in when the model is loaded."""
    default_micro_batch_size: ClassVar[int | None] = None
    """The default of `train.micro_batch_size`, for a model that the hardware's default does not suit."""

    @property
    def name(self) -> str:
        """What messages call the model."""
        raise NotImplementedError

    @property
    def unused_keys(self) -> tuple[str, ...]:
        """The sections and dotted keys of a recipe that have no effect on this model. A recipe refuses them."""
        raise NotImplementedError

    @property
    def needs_data(self) -> bool:
        """Whether some key must still be filled in from the training data, even if the model is pretrained."""
        return False

    def not_a_reader(self, name: str | None = None) -> QajaxError:
        """Returns the error to raise when a model that is not a reader is asked a question."""
        return QajaxError(f"{name or self.name}: is a {self.type} model, which does not answer questions.")

    def build(self, target: Target, remat: bool) -> nn.Module:
        """Returns the model's Flax module, which is called with a batch's inputs and a `train` flag."""
        raise NotImplementedError

    def for_prediction(self, params: Params, target: Target) -> Params:
        """Returns `params` with any rounding done that the module would otherwise repeat in every call."""
        return params

    def blank_inputs(self) -> tuple[Any, ...]:
        """Returns small inputs of the right types, with which to initialize the module from `build`."""
        raise NotImplementedError
