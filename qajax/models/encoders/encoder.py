"""Defines what the readers know of an encoder, whatever its architecture."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

import flax.linen as nn
from jaxtyping import Array, Float
from pydantic import Field, NonNegativeInt, PositiveInt

from qajax.errors import QajaxError
from qajax.layers.kernels.remat import apply_layers
from qajax.layers.kernels.stages import Stage
from qajax.models.transformer import BlockConfig, Rate
from qajax.runtime.target import Target

Depth = Annotated[int, Field(ge=1, le=1000)]
"""A number of layers. The limit keeps a mistyped number from tracing a shared block for hours."""


class EncoderConfig(BlockConfig):
    family: str
    """The checkpoint's `model_type` in transformers, which decides the architecture."""
    vocab_size: PositiveInt
    max_positions: PositiveInt
    segment_types: NonNegativeInt
    """The rows of the segment table. An encoder with none ignores the segment ids."""
    blocks: tuple[NonNegativeInt, ...] = Field(min_length=1)
    """The block that runs at each depth. albert-base-v2 runs block 0 twelve times."""
    span_dropout: Rate | None = None
    """The dropout before the span head, in the families that have it."""

    first_typical_block: ClassVar[int] = 0
    """The number of the first block that has the same parameters as every later one."""

    @property
    def longest_input(self) -> int:
        return self.max_positions

    @property
    def repeats_one_block(self) -> bool:
        """Whether one shared block runs at every depth, so that it can be run more often too."""
        return False

    def blocks_at_depth(self, depth: int | None, name: str) -> tuple[int, ...]:
        """Returns the block that runs at each depth if the encoder has `depth` layers. An error names `name`."""
        if depth is None or depth <= len(self.blocks):
            return self.blocks[:depth]
        if not self.repeats_one_block:
            raise QajaxError(
                f"model.depth is {depth}, but the depth of {name} is {len(self.blocks)}. "
                "Only an encoder that runs one shared block at every depth, as ALBERT does, can be made deeper."
            )
        return self.blocks[:1] * depth

    def with_dropout(self, rate: float) -> Self:
        """Returns the config with `rate` in place of each dropout rate that the family has."""
        rates = [name for name, value in self if name.endswith("dropout") and value is not None]
        return self.model_copy(update=dict.fromkeys(rates, rate))

    def build(self, target: Target, remat: bool) -> "Encoder":
        raise NotImplementedError

    def span_transform(self, target: Target, name: str) -> nn.Module | None:
        """Returns the layers between the encoder and the span head, if the family has any."""
        return None

    def prediction_stages(self, target: Target) -> list[Stage]:
        """Returns the encoder's prediction as a chain: the embeddings, and then each block."""
        raise NotImplementedError


class Encoder(nn.Module):
    """The base class of the modules from `(token_ids, segment_ids, is_token, train)` to one vector for each token."""

    config: Any
    target: Target
    remat: bool = False
    """Whether to recompute each block in the backward pass instead of keeping its activations."""

    @nn.nowrap
    def apply_blocks(
        self, blocks: Sequence[nn.Module], states: Float[Array, "batch length width"], *inputs: Any, train: bool
    ) -> Float[Array, "batch length width"]:
        has_dropout = self.config.has_dropout
        return apply_layers(
            blocks, states, *inputs, target=self.target, remat=self.remat, train=train, has_dropout=has_dropout
        )
