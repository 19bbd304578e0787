"""The transformer block (Vaswani et al. 2017, section 3.1), which the encoder and GPT's decoder share."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import flax.linen as nn
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from qajax.config import Config
from qajax.layers.attention import SelfAttention
from qajax.layers.dense import Dense

Activation = Literal["gelu", "gelu_tanh", "relu"]

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_tanh": partial(nn.gelu, approximate=True),
    "relu": nn.relu,
}


class BlockConfig(Config):
    width: PositiveInt
    heads: PositiveInt
    ffn_width: PositiveInt
    activation: Activation
    norm_epsilon: PositiveFloat
    dropout: float = Field(ge=0, lt=1)
    attention_dropout: float = Field(ge=0, lt=1)
    init_std: PositiveFloat

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be divided among {self.heads} heads")
        return self

    @property
    def has_dropout(self) -> bool:
        return bool(self.dropout or self.attention_dropout)


def layer_norm(config: BlockConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=config.norm_epsilon, name=name)


class Block(nn.Module):
    """A transformer block: attention, then a feed-forward network, each with a layer norm after its residual sum."""

    config: BlockConfig
    dtype: Any
    train: bool
    pre_norm: bool = False
    """Whether to normalize each sublayer's input instead, as GPT-2 does."""

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "batch length width"],
        visible: Bool[Array, "#batch #length keys"],
        cached: Int[Array, ""] | None = None,
    ) -> Float[Array, "batch length width"]:
        config = self.config
        dense = partial(Dense, init_std=config.init_std, dtype=self.dtype)
        # Google's ALBERT and BERT apply dropout to the feed-forward output too; transformers' ALBERT does not.
        dropout = nn.Dropout(config.dropout, deterministic=not self.train, name="dropout")
        attention = SelfAttention(config.heads, config.attention_dropout, config.init_std, self.dtype, name="attention")

        def attend(states: Array) -> Array:
            return attention(states, visible, self.train, cached)

        def feed_forward(states: Array) -> Array:
            expanded = _ACTIVATIONS[config.activation](dense(config.ffn_width, name="ffn")(states))
            return dense(config.width, name="ffn_output")(expanded)

        for layer, name in ((attend, "attention_norm"), (feed_forward, "ffn_norm")):
            norm = layer_norm(config, name)
            states = states + dropout(layer(norm(states))) if self.pre_norm else norm(states + dropout(layer(states)))
        return states
