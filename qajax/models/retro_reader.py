"""The Retro-Reader (Zhang, Yang and Zhao 2021).

"When to Fold'em" (Ho, Zhou and He 2021, section 6.3.2) uses only its intensive reader: one encoder under a span head
and an answerability head. The full model adds a sketchy reader, a second encoder that only judges answerability.
"""

import re
from typing import ClassVar, Literal

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float

from qajax.layers.dense import Dense
from qajax.layers.shapes import Ids, IsToken, States
from qajax.models.encoders.encoder import Depth, EncoderConfig
from qajax.models.objectives import intensive_reader_loss, retro_reader_loss
from qajax.models.reader import Objective, ReaderOutput, RetroReaderOutput
from qajax.models.transformer_reader import TransformerReaderConfig
from qajax.params import Params, by_path, from_paths
from qajax.runtime.target import Target


class RetroReaderConfig(TransformerReaderConfig):
    type: Literal["retro_reader"] = "retro_reader"
    """The Retro-Reader on a pretrained encoder, such as ALBERT."""
    sketchy: bool = False
    """Add the second encoder of the full Retro-Reader. Set `decoding.fit_weight` with it."""
    depth: Depth | None = None
    """Keeps this many of the encoder's first layers, or runs ALBERT's shared block this many times."""

    training_keys: ClassVar[tuple[str, ...]] = (*TransformerReaderConfig.training_keys, "depth")

    @property
    def name(self) -> str:
        return f"{self.pretrained} with a sketchy reader" if self.sketchy else self.pretrained

    @property
    def requested_encoder_depth(self) -> int | None:
        return self.depth

    @property
    def has_sketchy_reader(self) -> bool:
        return self.sketchy

    @property
    def objective(self) -> Objective:
        return retro_reader_loss if self.sketchy else intensive_reader_loss

    def for_prediction(self, params: Params, target: Target) -> Params:
        kernels = re.compile(r"(sketchy/)?encoder/.*/kernel")
        return from_paths(
            {
                path: np.asarray(leaf, target.dtype) if kernels.fullmatch(path) else leaf
                for path, leaf in by_path(params).items()
            }
        )

    @property
    def predicts_in_stages(self) -> bool:
        return not self.sketchy

    def build(self, target: Target, remat: bool) -> nn.Module:
        sizes = self.sizes
        sketchy = SketchyReader(sizes.build(target, remat), sizes.dropout, sizes.init_std) if self.sketchy else None
        return RetroReader(sizes.build(target, remat), ReaderHeads(sizes, target), sketchy)


def _unanswerable_logit(
    summary: Float[Array, "batch width"], dropout: float, init_std: float, train: bool
) -> Float[Array, "batch"]:
    """Returns the log-odds of no answer, from one vector for each row. This is the paper's front verifier."""
    summary = nn.Dropout(dropout, name="dropout")(summary, deterministic=not train)
    answerable, unanswerable = Dense(2, init_std, name="answerability")(summary).T
    return unanswerable - answerable


class ReaderHeads(nn.Module):
    """The span head and the answerability head. They compute in float32, since logits are compared across windows."""

    config: EncoderConfig
    target: Target

    @nn.compact
    def __call__(self, states: States, train: bool) -> ReaderOutput:
        config, transform = self.config, self.config.span_transform(self.target, name="transform")
        features = transform(states) if transform else states
        features = nn.Dropout(config.span_dropout or 0, name="span_dropout")(features, deterministic=not train)
        span = Dense(2, config.init_std, name="span")(features)
        # This verifier reads the raw state of [CLS], not the pre-trained pooler's version of it.
        unanswerable_logit = _unanswerable_logit(states[:, 0], config.dropout, config.init_std, train)
        return ReaderOutput(span[..., 0], span[..., 1], unanswerable_logit)


class SketchyReader(nn.Module):
    """A second encoder, which only judges whether a row holds an answer."""

    encoder: nn.Module
    dropout: float
    init_std: float

    @nn.compact
    def __call__(self, inputs: tuple[Array, Array, Array], train: bool) -> Float[Array, "batch"]:
        first = self.encoder(*inputs, train)[:, 0]
        pooled = nn.tanh(Dense(first.shape[-1], self.init_std, name="pooler")(first))
        return _unanswerable_logit(pooled, self.dropout, self.init_std, train)


class RetroReader(nn.Module):
    encoder: nn.Module
    """Any module from `(token_ids, segment_ids, is_token, train)` to one vector for each token."""
    heads: ReaderHeads
    sketchy: SketchyReader | None = None

    def __call__(
        self, token_ids: Ids, segment_ids: Ids, is_token: IsToken, train: bool = False
    ) -> ReaderOutput | RetroReaderOutput:
        inputs = token_ids, segment_ids, is_token
        intensive = self.heads(self.encoder(*inputs, train), train)
        if self.sketchy is None:
            return intensive
        # The paper's rear verification weighs this logit against the span scores. That is done in decoding.
        external = self.sketchy(inputs, train)
        return RetroReaderOutput(intensive.start_logits, intensive.end_logits, external, intensive.unanswerable_logit)
