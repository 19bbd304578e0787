"""Defines what the readers know of an encoder, whatever its architecture."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field, NonNegativeInt, PositiveInt

from qajax.errors import QajaxError
from qajax.layers.kernels.remat import apply_layers
from qajax.layers.shapes import Ids, IsToken, States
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

    def build(self, target: Target, remat: bool) -> "Encoder":
        raise NotImplementedError

    def span_transform(self, target: Target, name: str) -> nn.Module | None:
        """Returns the layers between the encoder and the span head, if the family has any."""
        return None


class Layers(NamedTuple):
    """What an encoder computes on its way, in float32. A block that is shared counts once for each time it runs."""

    states: Float[Array, "depth+1 batch length width"]
    """The input of each layer, beginning with the embeddings, and then the encoder's output."""
    attention: Float[Array, "depth batch heads length keys"] | None
    """How much each position attends to each key, before dropout. It is None unless it was asked for."""


class LayerRecord(NamedTuple):
    """The lists to which an encoder appends each layer's input, and its attention weights if they are wanted."""

    inputs: list[Array]
    attention: list[Array] | None


class Encoder(nn.Module):
    """The base class of the modules from `(token_ids, segment_ids, is_token, train)` to one vector for each token."""

    config: Any
    target: Target
    remat: bool = False
    """Whether to recompute each block in the backward pass instead of keeping its activations."""

    def layers(
        self, token_ids: Ids, segment_ids: Ids, is_token: IsToken, train: bool = False, *, attention: bool = False
    ) -> Layers:
        """Runs the encoder, and returns every layer's hidden states, and with `attention` its attention weights."""
        record = LayerRecord([], [] if attention else None)
        output = self(token_ids, segment_ids, is_token, train, record)
        states = jnp.stack([*record.inputs, output], dtype=jnp.float32)
        return Layers(states, jnp.stack(record.attention) if record.attention else None)

    @nn.nowrap
    def stack(self, make_block: Callable[[int, str], nn.Module]) -> list[nn.Module]:
        """Returns the block that runs at each depth. Each is made once, from its number and its name."""
        blocks = {index: make_block(index, f"block_{index}") for index in sorted({*self.config.blocks})}
        return [blocks[index] for index in self.config.blocks]

    @nn.nowrap
    def apply_blocks(
        self, blocks: Sequence[nn.Module], states: States, *inputs: Any, train: bool, record: LayerRecord | None = None
    ) -> States:
        apply = partial(
            apply_layers, target=self.target, remat=self.remat, train=train, has_dropout=self.config.has_dropout
        )
        if record is None:
            return apply(blocks, states, *inputs)
        for block in blocks:
            record.inputs.append(states)
            # The weights come from a call of their own, so the states are the same whichever kernel computes them.
            if record.attention is not None:
                record.attention.append(block(states, *inputs, only_weights=True))
            states = apply([block], states, *inputs)
        return states
