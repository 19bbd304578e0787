"""The transformer encoder, as in ALBERT (Lan et al. 2020, section 3.1).

ALBERT is BERT with two savings: a narrow embedding that is projected up to the hidden width, and one block
applied at every depth. Both are settings here, so this is BERT, RoBERTa and ELECTRA too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from qajax.config import Config
from qajax.layers.attention import SelfAttention
from qajax.layers.dense import Dense

Family = Literal["albert", "bert", "roberta", "electra"]

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_tanh": partial(nn.gelu, approximate=True),
    "relu": nn.relu,
}


class EncoderConfig(Config):
    family: Family = "albert"
    vocab_size: PositiveInt
    max_positions: PositiveInt
    first_position: NonNegativeInt = 0
    """RoBERTa numbers its tokens from 2, and never reads the rows before."""
    segment_types: PositiveInt
    embedding_width: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    ffn_width: PositiveInt
    blocks: tuple[NonNegativeInt, ...] = Field(min_length=1)
    """The block that runs at each depth. albert-base-v2 runs block 0 twelve times."""
    activation: Literal["gelu", "gelu_tanh", "relu"]
    norm_epsilon: PositiveFloat
    dropout: float = Field(ge=0, lt=1)
    attention_dropout: float = Field(ge=0, lt=1)
    init_std: PositiveFloat

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be divided among {self.heads} heads")
        return self


def _layer_norm(config: EncoderConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=config.norm_epsilon, name=name)


class Embeddings(nn.Module):
    config: EncoderConfig
    dtype: Any

    @nn.compact
    def __call__(
        self, token_ids: Int[Array, "batch length"], segment_ids: Int[Array, "batch length"], train: bool
    ) -> Float[Array, "batch length width"]:
        config = self.config
        table = partial(
            nn.Embed, features=config.embedding_width, embedding_init=nn.initializers.normal(config.init_std)
        )
        positions = config.first_position + jnp.arange(token_ids.shape[1])
        embedded = (
            table(config.vocab_size, name="word")(token_ids)
            + table(config.first_position + config.max_positions, name="position")(positions)
            + table(config.segment_types, name="segment")(segment_ids)
        )
        embedded = _layer_norm(config, "norm")(embedded)
        embedded = nn.Dropout(config.dropout, name="dropout")(embedded, deterministic=not train)
        if config.family != "albert" and config.embedding_width == config.width:
            return embedded
        return Dense(config.width, config.init_std, self.dtype, name="projection")(embedded)


class Block(nn.Module):
    """Attention, then a feed-forward network, each normalized after its residual sum."""

    config: EncoderConfig
    dtype: Any
    train: bool

    @nn.compact
    def __call__(
        self, states: Float[Array, "batch length width"], visible: Bool[Array, "batch 1 length"]
    ) -> Float[Array, "batch length width"]:
        config = self.config
        dense = partial(Dense, init_std=config.init_std, dtype=self.dtype)
        dropout = nn.Dropout(config.dropout, deterministic=not self.train, name="dropout")

        attention = SelfAttention(config.heads, config.attention_dropout, config.init_std, self.dtype, name="attention")
        states = _layer_norm(config, "attention_norm")(states + dropout(attention(states, visible, self.train)))

        # Google's ALBERT and BERT drop the feed-forward output too; transformers' ALBERT does not.
        expanded = _ACTIVATIONS[config.activation](dense(config.ffn_width, name="ffn")(states))
        return _layer_norm(config, "ffn_norm")(states + dropout(dense(config.width, name="ffn_output")(expanded)))


class Encoder(nn.Module):
    config: EncoderConfig
    dtype: Any = jnp.float32
    remat: bool = False
    """Recompute each block in the backward pass instead of keeping its activations."""

    @nn.compact
    def __call__(
        self,
        token_ids: Int[Array, "batch length"],
        segment_ids: Int[Array, "batch length"],
        is_token: Bool[Array, "batch length"],
        train: bool = False,
    ) -> Float[Array, "batch length width"]:
        block_class = nn.remat(Block) if self.remat else Block
        blocks = {
            index: block_class(self.config, self.dtype, train, name=f"block_{index}")
            for index in sorted(set(self.config.blocks))
        }
        states = Embeddings(self.config, self.dtype, name="embeddings")(token_ids, segment_ids, train)
        # Unrolled: a scan over depth compiles sooner but runs slower.
        for index in self.config.blocks:
            states = blocks[index](states, is_token[:, None, :])
        return states
