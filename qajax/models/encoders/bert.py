"""The transformer encoder, as in ALBERT (Lan et al. 2020, section 3.1).

ALBERT is BERT with two savings: a narrow embedding that is projected up to the hidden width, and one block
applied at every depth. Both are settings here, so this module also implements BERT, DistilBERT, ELECTRA and the
RoBERTas.
"""

from functools import partial
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from pydantic import NonNegativeInt, PositiveInt

from qajax.layers.dense import Dense
from qajax.layers.masking import padding_mask
from qajax.layers.norm import LayerNorm
from qajax.layers.shapes import Ids, IsToken, States
from qajax.models.encoders.encoder import Encoder, EncoderConfig, LayerRecord
from qajax.models.transformer import Block
from qajax.runtime.target import Target


class BertConfig(EncoderConfig):
    family: Literal["albert", "bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"] = "albert"
    first_position: NonNegativeInt = 0
    """The first token's row in the position table. RoBERTa starts at 2, and never reads the rows before that."""
    embedding_width: PositiveInt

    @property
    def repeats_one_block(self) -> bool:
        return self.family == "albert" and len({*self.blocks}) == 1

    def build(self, target: Target, remat: bool) -> Encoder:
        return Bert(self, target, remat)


class BertEmbeddings(nn.Module):
    config: BertConfig
    target: Target

    @nn.compact
    def __call__(self, token_ids: Ids, segment_ids: Ids, train: bool) -> States:
        config = self.config
        table = partial(
            nn.Embed, features=config.embedding_width, embedding_init=nn.initializers.normal(config.init_std)
        )
        positions = config.first_position + jnp.arange(token_ids.shape[1])
        embedded = table(config.vocab_size, name="word")(token_ids)
        embedded += table(config.first_position + config.max_positions, name="position")(positions)
        if config.segment_types:
            embedded += table(config.segment_types, name="segment")(segment_ids)
        embedded = LayerNorm(config.norm_epsilon, self.target, name="norm")(embedded)
        embedded = nn.Dropout(config.dropout, name="dropout")(embedded, deterministic=not train)
        if config.family != "albert" and config.embedding_width == config.width:
            return embedded
        return Dense(config.width, config.init_std, self.target, name="projection")(embedded)


class Bert(Encoder):
    config: BertConfig

    @nn.compact
    def __call__(
        self,
        token_ids: Ids,
        segment_ids: Ids,
        is_token: IsToken,
        train: bool = False,
        record: LayerRecord | None = None,
    ) -> States:
        config = self.config
        block = partial(Block, config, self.target, train, drops_attention_output=config.family != "distilbert")
        layers = self.stack(lambda _, name: block(name=name))
        states = BertEmbeddings(config, self.target, name="embeddings")(token_ids, segment_ids, train)
        return self.apply_blocks(layers, states, padding_mask(is_token), train=train, record=record).astype(jnp.float32)
