"""The transformer block (Vaswani et al. 2017, section 3.1), which the encoder and GPT's decoder share."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, Self

import flax.linen as nn
import jax
from jaxtyping import Array
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from qajax.config import Config
from qajax.layers.attention import SelfAttention
from qajax.layers.dense import Dense
from qajax.layers.kernels.elementwise import in_float32
from qajax.layers.kernels.graphs import as_operator
from qajax.layers.masking import AttentionMask
from qajax.layers.norm import LayerNorm
from qajax.layers.shapes import KeyScores, States
from qajax.runtime.target import Target

Activation = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh"]
Rate = Annotated[float, Field(ge=0, lt=1)]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    # Flax's exact GELU uses erfc, which takes several times the arithmetic of erf.
    "gelu": lambda inputs: inputs * (1 + jax.lax.erf(inputs * math.sqrt(0.5))) / 2,
    "gelu_tanh": partial(nn.gelu, approximate=True),
    "relu": nn.relu,
    "silu": nn.silu,
    "tanh": nn.tanh,
}
_GELU_APPROXIMATIONS = {"gelu": "none", "gelu_tanh": "tanh"}


def activate(activation: Activation, inputs: Array, target: Target) -> Array:
    function = ACTIVATIONS[activation]
    if activation in _GELU_APPROXIMATIONS:
        function = as_operator("Gelu", function, target, approximate=_GELU_APPROXIMATIONS[activation])
    return in_float32(function, inputs, target)


class BlockConfig(Config):
    width: PositiveInt
    heads: PositiveInt
    ffn_width: PositiveInt
    activation: Activation
    norm_epsilon: PositiveFloat
    dropout: Rate
    attention_dropout: Rate
    init_std: PositiveFloat

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be divided among {self.heads} heads")
        return self

    @property
    def has_dropout(self) -> bool:
        return bool(self.dropout or self.attention_dropout)

    def with_dropout(self, rate: float) -> Self:
        """Returns the config with `rate` in place of each dropout rate that it has."""
        rates = [name for name, value in self if name.endswith("dropout") and value is not None]
        return self.model_copy(update=dict.fromkeys(rates, rate))


class Block(nn.Module):
    """A transformer block: attention, then a feed-forward network, each with a layer norm after its residual sum."""

    config: BlockConfig
    target: Target
    train: bool
    pre_norm: bool = False
    """Whether to normalize each sublayer's input instead, as GPT-2 does."""
    drops_attention_output: bool = True
    """Whether dropout follows the attention's output layer. It does in every model but DistilBERT."""

    def make_attention(self) -> nn.Module:
        config = self.config
        return SelfAttention(config.heads, config.attention_dropout, config.init_std, self.target, name="attention")

    @nn.compact
    def __call__(
        self, states: States, mask: AttentionMask, *attention_inputs: Any, only_weights: bool = False
    ) -> States | KeyScores:
        """Returns the next states, or with `only_weights` the attention weights, without dropout."""
        config = self.config
        dense = partial(Dense, init_std=config.init_std, target=self.target)
        make_norm = partial(LayerNorm, config.norm_epsilon, self.target)
        # Google's ALBERT and BERT apply dropout to the feed-forward output too; transformers' ALBERT does not.
        dropout = nn.Dropout(config.dropout, deterministic=not self.train, name="dropout")
        attention = self.make_attention()
        if only_weights:
            normed = make_norm(name="attention_norm")(states) if self.pre_norm else states
            return attention(normed, mask, False, *attention_inputs, only_weights=True)

        def attend(states: Array) -> Array:
            attended = attention(states, mask, self.train, *attention_inputs)
            return dropout(attended) if self.drops_attention_output else attended

        def feed_forward(states: Array) -> Array:
            expanded = dense(config.ffn_width, name="ffn")(states)
            activated = activate(config.activation, expanded, self.target)
            return dropout(dense(config.width, name="ffn_output")(activated))

        for layer, name in ((attend, "attention_norm"), (feed_forward, "ffn_norm")):
            norm = make_norm(name=name)
            states = states + layer(norm(states)) if self.pre_norm else norm(states + layer(states))
        return states
