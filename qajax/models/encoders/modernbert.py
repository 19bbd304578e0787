"""ModernBERT (Warner et al. 2024, section 2.1).

Its blocks are pre-norm, with rotary positions and a gated feed-forward network. Most of them attend only to nearby
tokens, so it can read 8,192 at once.
"""

import math
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, Self

import flax.linen as nn
import jax.numpy as jnp
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from qajax.layers.attention import SelfAttention
from qajax.layers.dense import Dense
from qajax.layers.masking import AttentionMask, padding_mask
from qajax.layers.norm import LayerNorm
from qajax.layers.shapes import Ids, IsToken, KeyScores, States
from qajax.models.encoders.encoder import Encoder, EncoderConfig, LayerRecord
from qajax.models.transformer import Activation, Rate, activate
from qajax.runtime.target import Target


class ModernBertConfig(EncoderConfig):
    family: Literal["modernbert"]
    segment_types: Literal[0] = 0
    global_blocks: tuple[NonNegativeInt, ...]
    """The blocks in which every token sees every other."""
    local_reach: PositiveInt
    """How many tokens to each side a token sees in the other blocks."""
    global_rotary_base: PositiveFloat
    local_rotary_base: PositiveFloat
    embedding_dropout: Rate
    attention_bias: bool
    ffn_bias: bool
    norm_bias: bool
    transform_bias: bool
    transform_activation: Activation

    first_typical_block: ClassVar[int] = 1

    @model_validator(mode="after")
    def _heads_can_rotate(self) -> Self:
        if self.width // self.heads % 2:
            raise ValueError(f"rotary positions need heads of an even width, not {self.width // self.heads}")
        return self

    def build(self, target: Target, remat: bool) -> Encoder:
        return ModernBert(self, target, remat)

    def span_transform(self, target: Target, name: str) -> nn.Module:
        return PredictionTransform(self, target, name=name)

    def make_norm(self, target: Target, name: str) -> nn.Module:
        return LayerNorm(self.norm_epsilon, target, self.norm_bias, name=name)


class ModernBertEmbeddings(nn.Module):
    config: ModernBertConfig
    target: Target

    @nn.compact
    def __call__(self, token_ids: Ids, train: bool) -> States:
        config = self.config
        table = nn.Embed(
            config.vocab_size, config.width, embedding_init=nn.initializers.normal(config.init_std), name="word"
        )
        # Nothing normalizes the residual sum until the end, and it grows large, so it is float32 on every platform.
        embedded = config.make_norm(self.target, "norm")(table(token_ids)).astype(jnp.float32)
        return nn.Dropout(config.embedding_dropout, name="dropout")(embedded, deterministic=not train)


class ModernBertBlock(nn.Module):
    config: ModernBertConfig
    target: Target
    train: bool
    is_global: bool
    is_first: bool
    """The first block has no norm before its attention, because the embeddings end in one."""

    @nn.compact
    def __call__(self, states: States, mask: AttentionMask, *, only_weights: bool = False) -> States | KeyScores:
        """Returns the next states, or with `only_weights` the attention weights, without dropout."""
        config, target = self.config, self.target
        dense = partial(Dense, target=target, use_bias=config.ffn_bias)
        dropout = partial(nn.Dropout, deterministic=not self.train)
        # The layers that add to the residual sum start smaller in a deeper model.
        output_std = config.init_std / math.sqrt(2 * len(config.blocks))
        attention = SelfAttention(
            config.heads,
            config.attention_dropout,
            config.init_std,
            target,
            use_bias=config.attention_bias,
            output_init_std=output_std,
            rotary_base=config.global_rotary_base if self.is_global else config.local_rotary_base,
            name="attention",
        )

        normed = states if self.is_first else config.make_norm(target, "attention_norm")(states)
        mask = mask if self.is_global else replace(mask, reach=config.local_reach)
        if only_weights:
            return attention(normed, mask, False, only_weights=True)
        attended = attention(normed, mask, self.train)
        states += dropout(config.attention_dropout, name="attention_dropout")(attended)

        normed = config.make_norm(target, "ffn_norm")(states)
        expanded, gate = (dense(config.ffn_width, config.init_std, name=name)(normed) for name in ("ffn", "ffn_gate"))
        gated = activate(config.activation, expanded, target) * gate
        gated = dropout(config.dropout, name="ffn_dropout")(gated)
        return states + dense(config.width, output_std, name="ffn_output")(gated)


class ModernBert(Encoder):
    config: ModernBertConfig

    @nn.compact
    def __call__(
        self,
        token_ids: Ids,
        segment_ids: Ids,
        is_token: IsToken,
        train: bool = False,
        record: LayerRecord | None = None,
    ) -> States:
        config, target = self.config, self.target
        block = partial(ModernBertBlock, config, target, train)
        layers = self.stack(lambda index, name: block(index in config.global_blocks, is_first=index == 0, name=name))
        states = ModernBertEmbeddings(config, target, name="embeddings")(token_ids, train)
        states = self.apply_blocks(layers, states, padding_mask(is_token), train=train, record=record)
        return config.make_norm(target, "norm")(states).astype(jnp.float32)


class PredictionTransform(nn.Module):
    """The first layers of the pre-training head, which ModernBERT keeps under the head of every other task."""

    config: ModernBertConfig
    target: Target

    @nn.compact
    def __call__(self, states: States) -> States:
        config = self.config
        dense = Dense(config.width, config.init_std, self.target, use_bias=config.transform_bias, name="dense")
        activated = activate(config.transform_activation, dense(states), self.target)
        return config.make_norm(self.target, "norm")(activated).astype(jnp.float32)
