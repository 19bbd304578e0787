"""DeBERTa (He et al. 2021, section 3.1), in the form that its second and third versions share.

It is BERT with disentangled attention: a token's content also attends to relative positions, and they to contents.
"""

import math
from functools import partial
from typing import Literal, Self

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import NonNegativeInt, PositiveInt, model_validator

from qajax.layers.attention import merge_heads, split_heads
from qajax.layers.dense import Dense
from qajax.layers.kernels.attention import attend
from qajax.layers.kernels.graphs import numpy_for
from qajax.layers.kernels.matmul import einsum, linear
from qajax.layers.kernels.relative import relative_scores
from qajax.layers.masking import AttentionMask, attention_weights, padding_mask
from qajax.layers.norm import LayerNorm
from qajax.layers.positions import log_buckets
from qajax.layers.shapes import Ids, IsToken, KeyScores, States
from qajax.models.encoders.encoder import Encoder, EncoderConfig, LayerRecord
from qajax.models.reader import LONGEST_INPUT
from qajax.models.transformer import Activation, Block, activate
from qajax.runtime.target import Target

RelativeTable = Float[Array, "rows width"]


class DebertaConfig(EncoderConfig):
    family: Literal["deberta-v2"]
    absolute_positions: bool
    """Whether a table of positions is added to the words as well. The published models have none."""
    max_distance: PositiveInt
    """The distance from which all tokens look equally far away."""
    buckets: NonNegativeInt
    """The relative table's rows for each direction. With 0, it has one for every distance below `max_distance`."""
    position_terms: tuple[Literal["c2p", "p2c"], ...]
    """The terms that are added to a score: content to position, and position to content."""
    shares_keys: bool
    """Whether positions are projected by the contents' query and key layers, or by their own."""
    normalizes_positions: bool
    convolution_size: NonNegativeInt
    """The size of v2's convolution beside the first block. v3 has none."""
    convolution_activation: Activation

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.buckets and not 0 < self.buckets // 2 < self.max_distance - 1:
            raise ValueError(f"distances up to {self.max_distance} cannot be put into {self.buckets} buckets")
        if self.convolution_size and self.convolution_size % 2 == 0:
            raise ValueError(f"the convolution's size must be odd, not {self.convolution_size}")
        return self

    @property
    def longest_input(self) -> int:
        return self.max_positions if self.absolute_positions else max(self.max_positions, LONGEST_INPUT)

    @property
    def span(self) -> int:
        """Half of the relative table's rows. It is the paper's k."""
        return self.buckets or self.max_distance

    def relative_rows(self, distances: Int[np.ndarray, "count"]) -> Int[np.ndarray, "count"]:
        """Returns the relative table's row for each query's position minus a key's. This is the paper's equation 3."""
        bucketed = log_buckets(distances, self.buckets, self.max_distance) if self.buckets else distances
        return np.clip(bucketed + self.span, 0, 2 * self.span - 1)

    def build(self, target: Target, remat: bool) -> Encoder:
        return Deberta(self, target, remat)


class DebertaEmbeddings(nn.Module):
    """Returns the tokens' embeddings, and the table of relative positions that all blocks share."""

    config: DebertaConfig
    target: Target

    @nn.compact
    def __call__(
        self, token_ids: Ids, segment_ids: Ids, is_token: IsToken, train: bool
    ) -> tuple[States, RelativeTable]:
        config = self.config
        table = partial(nn.Embed, features=config.width, embedding_init=nn.initializers.normal(config.init_std))
        norm = partial(LayerNorm, config.norm_epsilon, self.target)
        embedded = table(config.vocab_size, name="word")(token_ids)
        if config.absolute_positions:
            embedded += table(config.max_positions, name="position")(jnp.arange(token_ids.shape[1]))
        if config.segment_types:
            embedded += table(config.segment_types, name="segment")(segment_ids)
        # Padding is zeroed, because the convolution reads one position past a row's last token.
        embedded = norm(name="norm")(embedded) * is_token[..., None]
        embedded = nn.Dropout(config.dropout, name="dropout")(embedded, deterministic=not train)
        relative = table(2 * config.span, name="relative").embedding
        return embedded, norm(name="relative_norm")(relative) if config.normalizes_positions else relative


class DisentangledAttention(nn.Module):
    """The paper's equation 4."""

    config: DebertaConfig
    target: Target

    @nn.compact
    def __call__(
        self, states: States, mask: AttentionMask, train: bool, table: RelativeTable, *, only_weights: bool = False
    ) -> States | KeyScores:
        config, target, (_, length, width) = self.config, self.target, states.shape
        dense = partial(Dense, width, config.init_std, target)
        layers = {name: dense(name=name) for name in ("query", "key", "value")}
        query, key, value = (split_heads(layer(states), config.heads) for layer in layers.values())

        # A short input uses only the middle of the table, so the rest is not projected.
        xp, farthest = numpy_for(length), config.longest_input if target.is_graph else length
        rows = config.relative_rows(np.arange(-farthest, farthest + 1))
        first, last = rows[[0, -1]]
        used = nn.Dropout(config.dropout, name="position_dropout")(table[first : last + 1], deterministic=not train)

        def positions(name: str, distances: np.ndarray) -> Float[Array, "heads distances head_width"]:
            layer = layers[name] if config.shares_keys else dense(name=f"position_{name}")
            return split_heads(layer(used)[xp.asarray(rows - first)[distances + farthest]], config.heads)

        scores, offsets = einsum("bhqd,bhkd->bhqk", query, key, target), xp.arange(-length, length)
        if "c2p" in config.position_terms:
            scores += relative_scores(query, positions("key", -offsets), target)
        if "p2c" in config.position_terms:
            scores += relative_scores(key, positions("query", offsets), target).swapaxes(2, 3)
        scores /= math.sqrt((1 + len(config.position_terms)) * query.shape[-1])
        if only_weights:
            return attention_weights(scores, mask)

        dropout = nn.Dropout(config.attention_dropout, deterministic=not train, name="dropout")
        return dense(name="output")(merge_heads(attend(scores, value, mask, target, dropout)))


class DebertaBlock(Block):
    config: DebertaConfig

    def make_attention(self) -> nn.Module:
        return DisentangledAttention(self.config, self.target, name="attention")


class Convolution(nn.Module):
    """Adds a convolution of the embeddings to the first block's output, which gives v2 its knowledge of n-grams."""

    config: DebertaConfig
    target: Target

    @nn.compact
    def __call__(self, states: States, embedded: States, train: bool) -> States:
        config, size, (_, length, width) = self.config, self.config.convolution_size, states.shape
        kernel = self.param("kernel", nn.initializers.normal(config.init_std), (size, width, width))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        padded = jnp.pad(embedded, ((0, 0), (size // 2, size // 2), (0, 0)))
        n_grams = jnp.concatenate([padded[:, shift : shift + length] for shift in range(size)], axis=-1)
        convolved = linear(n_grams, kernel.reshape(-1, width), self.target, bias)
        convolved = nn.Dropout(config.dropout, name="dropout")(convolved, deterministic=not train)
        activated = activate(config.convolution_activation, convolved, self.target)
        return LayerNorm(config.norm_epsilon, self.target, name="norm")(states + activated)


class Deberta(Encoder):
    config: DebertaConfig

    @nn.compact
    def __call__(
        self,
        token_ids: Ids,
        segment_ids: Ids,
        is_token: IsToken,
        train: bool = False,
        record: LayerRecord | None = None,
    ) -> States:
        config, target, mask = self.config, self.target, padding_mask(is_token)
        first, *others = self.stack(lambda _, name: DebertaBlock(config, target, train, name=name))
        embedded, table = DebertaEmbeddings(config, target, name="embeddings")(token_ids, segment_ids, is_token, train)
        states = self.apply_blocks([first], embedded, mask, table, train=train, record=record)
        if config.convolution_size:
            states = Convolution(config, target, name="convolution")(states, embedded, train)
        return self.apply_blocks(others, states, mask, table, train=train, record=record).astype(jnp.float32)
