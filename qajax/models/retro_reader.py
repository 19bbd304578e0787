"""The reader of "When to Fold'em" (Ho, Zhou and He 2021, section 6.3.2).

It is the intensive reader of the Retro-Reader (Zhang, Yang and Zhao 2021) with its internal front verifier:
one encoder under a span head and an answerability head.
"""

from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from pydantic import Field

from qajax.errors import QajaxError
from qajax.layers.dense import Dense
from qajax.models.encoder import Encoder, EncoderConfig
from qajax.models.reader import Objective, ReaderConfig, ReaderOutput


class RetroReaderConfig(ReaderConfig):
    type: Literal["retro_reader"] = "retro_reader"
    pretrained: str = Field(default="albert/albert-base-v2", min_length=1)
    revision: str | None = None
    dropout: float | None = Field(default=None, ge=0, lt=1)
    encoder: EncoderConfig | None = None
    """Filled in from the checkpoint when the model is loaded."""

    @property
    def name(self) -> str:
        return self.pretrained

    @property
    def objective(self) -> Objective:
        return Objective("verified")

    def build(self, dtype: Any, remat: bool) -> nn.Module:
        encoder = self.encoder
        if encoder is None:
            raise QajaxError("model.encoder is not set. qajax.load fills it in from the checkpoint.")
        if self.dropout is not None:
            encoder = encoder.model_copy(update={"dropout": self.dropout, "attention_dropout": self.dropout})
        return RetroReader(encoder, dtype, remat)

    def blank_inputs(self) -> tuple[Any, ...]:
        tokens = jnp.zeros((1, 1), jnp.int32)
        return tokens, tokens, tokens == 0


class Heads(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, states: Float[Array, "batch length width"], train: bool) -> ReaderOutput:
        # Both heads stay in float32: they cost nothing, and their logits are compared across windows.
        span = Dense(2, self.config.init_std, name="span")(states)
        # The verifier reads the raw state of [CLS], not the pre-trained pooler's version of it.
        summary = nn.Dropout(self.config.dropout, name="dropout")(states[:, 0], deterministic=not train)
        answerable, unanswerable = Dense(2, self.config.init_std, name="answerability")(summary).T
        return ReaderOutput(span[..., 0], span[..., 1], unanswerable - answerable)


class RetroReader(nn.Module):
    config: EncoderConfig
    dtype: Any = jnp.float32
    remat: bool = False

    @nn.compact
    def __call__(
        self,
        token_ids: Int[Array, "batch length"],
        segment_ids: Int[Array, "batch length"],
        is_token: Bool[Array, "batch length"],
        train: bool = False,
    ) -> ReaderOutput:
        encoder = Encoder(self.config, self.dtype, self.remat, name="encoder")
        return Heads(self.config, name="heads")(encoder(token_ids, segment_ids, is_token, train), train)
