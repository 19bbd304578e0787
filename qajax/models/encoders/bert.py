"""The transformer encoder, as in ALBERT (Lan et al. 2020, section 3.1).

ALBERT is BERT with two savings: a narrow embedding that is projected up to the hidden width, and one block
applied at every depth. Both are settings here, so this module also implements BERT, RoBERTa and ELECTRA.
"""

from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field, NonNegativeInt, PositiveInt

from qajax.layers.dense import Dense
from qajax.layers.kernels.remat import apply_layers
from qajax.layers.kernels.stages import Stage
from qajax.layers.masking import padding_mask
from qajax.layers.norm import LayerNorm
from qajax.models.transformer import Block, BlockConfig
from qajax.params import Params
from qajax.runtime.target import Target

FamilyName = Literal["albert", "bert", "roberta", "electra"]


class EncoderConfig(BlockConfig):
    family: FamilyName = "albert"
    vocab_size: PositiveInt
    max_positions: PositiveInt
    first_position: NonNegativeInt = 0
    """The first token's row in the position table. RoBERTa starts at 2, and never reads the rows before that."""
    segment_types: PositiveInt
    embedding_width: PositiveInt
    blocks: tuple[NonNegativeInt, ...] = Field(min_length=1)
    """The block that runs at each depth. albert-base-v2 runs block 0 twelve times."""

    def build(self, target: Target, remat: bool) -> nn.Module:
        """Returns a module from `(token_ids, segment_ids, is_token, train)` to one vector for each token."""
        return Encoder(self, target, remat)

    def prediction_stages(self, target: Target) -> list[Stage]:
        """Returns the encoder's prediction as a chain: the embeddings, and then each block."""

        def embed(params: Params, _: None, token_ids: Array, segment_ids: Array, is_token: Array) -> Any:
            return EncoderEmbeddings(self, target).apply({"params": params}, token_ids, segment_ids, train=False)

        def block(params: Params, states: Array, token_ids: Array, segment_ids: Array, is_token: Array) -> Any:
            return Block(self, target, train=False).apply({"params": params}, states, padding_mask(is_token))

        return [Stage(("embeddings",), embed), *(Stage((f"block_{index}",), block) for index in self.blocks)]


class EncoderEmbeddings(nn.Module):
    config: EncoderConfig
    target: Target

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
        embedded = LayerNorm(config.norm_epsilon, self.target, name="norm")(embedded)
        embedded = nn.Dropout(config.dropout, name="dropout")(embedded, deterministic=not train)
        if config.family != "albert" and config.embedding_width == config.width:
            return embedded
        return Dense(config.width, config.init_std, self.target, name="projection")(embedded)


class Encoder(nn.Module):
    config: EncoderConfig
    target: Target
    remat: bool = False
    """Whether to recompute each block in the backward pass instead of keeping its activations."""

    @nn.compact
    def __call__(
        self,
        token_ids: Int[Array, "batch length"],
        segment_ids: Int[Array, "batch length"],
        is_token: Bool[Array, "batch length"],
        train: bool = False,
    ) -> Float[Array, "batch length width"]:
        config = self.config
        blocks = {index: Block(config, self.target, train, name=f"block_{index}") for index in sorted({*config.blocks})}
        states = EncoderEmbeddings(config, self.target, name="embeddings")(token_ids, segment_ids, train)
        layers, mask = [blocks[index] for index in config.blocks], padding_mask(is_token)
        states = apply_layers(
            layers, states, mask, target=self.target, remat=self.remat, train=train, has_dropout=config.has_dropout
        )
        return states.astype(jnp.float32)
