"""The Retro-Reader (Zhang, Yang and Zhao 2021).

"When to Fold'em" (Ho, Zhou and He 2021, section 6.3.2) uses only its intensive reader: one encoder under a span head
and an answerability head. The full model adds a sketchy reader, a second encoder that only judges answerability.
"""

from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from qajax.layers.dense import Dense
from qajax.models.encoders.bert import Encoder, EncoderConfig
from qajax.models.reader import Objective, ReaderOutput, TwiceVerifiedOutput
from qajax.models.transformer_reader import TransformerReaderConfig


class RetroReaderConfig(TransformerReaderConfig):
    type: Literal["retro_reader"] = "retro_reader"
    sketchy: bool = False

    @property
    def name(self) -> str:
        return f"{self.pretrained} with a sketchy reader" if self.sketchy else self.pretrained

    @property
    def objective(self) -> Objective:
        return Objective("twice verified" if self.sketchy else "verified")

    def build(self, dtype: Any, remat: bool) -> nn.Module:
        return RetroReader(self.sizes, dtype, remat, self.sketchy)


def _doubt(config: EncoderConfig, summary: Float[Array, "batch width"], train: bool) -> Float[Array, "batch"]:
    """A front verifier: the log-odds that there is no answer."""
    summary = nn.Dropout(config.dropout, name="dropout")(summary, deterministic=not train)
    answerable, unanswerable = Dense(2, config.init_std, name="answerability")(summary).T
    return unanswerable - answerable


class ReaderHeads(nn.Module):
    """They stay in float32: they cost nothing, and their logits are compared across windows."""

    config: EncoderConfig

    @nn.compact
    def __call__(self, states: Float[Array, "batch length width"], train: bool) -> ReaderOutput:
        span = Dense(2, self.config.init_std, name="span")(states)
        # This verifier reads the raw state of [CLS], not the pre-trained pooler's version of it.
        return ReaderOutput(span[..., 0], span[..., 1], _doubt(self.config, states[:, 0], train))


class SketchyReader(nn.Module):
    config: EncoderConfig
    dtype: Any
    remat: bool

    @nn.compact
    def __call__(self, inputs: tuple[Array, Array, Array], train: bool) -> Float[Array, "batch"]:
        config = self.config
        states = Encoder(config, self.dtype, self.remat, name="encoder")(*inputs, train)
        return _doubt(config, nn.tanh(Dense(config.width, config.init_std, name="pooler")(states[:, 0])), train)


class RetroReader(nn.Module):
    config: EncoderConfig
    dtype: Any = jnp.float32
    remat: bool = False
    has_sketchy_reader: bool = False

    @nn.compact
    def __call__(
        self,
        token_ids: Int[Array, "batch length"],
        segment_ids: Int[Array, "batch length"],
        is_token: Bool[Array, "batch length"],
        train: bool = False,
    ) -> ReaderOutput | TwiceVerifiedOutput:
        inputs, settings = (token_ids, segment_ids, is_token), (self.config, self.dtype, self.remat)
        intensive = ReaderHeads(self.config, name="heads")(Encoder(*settings, name="encoder")(*inputs, train), train)
        if not self.has_sketchy_reader:
            return intensive
        # Rear verification, which weighs this against the spans' own doubt, is part of decoding.
        external = SketchyReader(*settings, name="sketchy")(inputs, train)
        return TwiceVerifiedOutput(intensive.start_logits, intensive.end_logits, external, intensive.unanswerable_logit)
