"""The cross-encoder (Nogueira and Cho 2019), which reads a question with a passage and scores their relevance."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.config import Config
from qajax.layers.dense import Dense
from qajax.layers.shapes import Ids, IsToken, States
from qajax.models.encoders.bert import BertConfig
from qajax.models.transformer import ACTIVATIONS, Activation
from qajax.params import Params, by_path, from_paths
from qajax.runtime.target import Target


class CrossEncoderConfig(Config):
    encoder: BertConfig
    activation: Activation
    labels: int
    """The number of logits: one for relevance, or two for irrelevant and relevant."""

    def build(self, target: Target) -> nn.Module:
        return CrossEncoder(self.encoder.build(target, remat=False), RelevanceHead(self))

    def param_shapes(self) -> Params:
        """Returns the shapes of the parameters. Only one block is traced, since all have the same shapes."""
        shallow = self.model_copy(update={"encoder": self.encoder.model_copy(update={"blocks": (0,)})})
        ids, is_token = jnp.zeros((1, 2), int), jnp.ones((1, 2), bool)
        traced = jax.eval_shape(shallow.build(Target("any")).init, jax.random.key(0), ids, ids, is_token)["params"]
        return from_paths(
            {
                path.replace("/block_0/", f"/block_{number}/"): shape
                for path, shape in by_path(traced).items()
                for number in self.encoder.blocks
            }
        )


class RelevanceHead(nn.Module):
    """Computes the log-odds that the passage is relevant from the state of [CLS]."""

    config: CrossEncoderConfig

    @nn.compact
    def __call__(self, states: States) -> Float[Array, "batch"]:
        first = states[:, 0].astype(jnp.float32)
        pooled = ACTIVATIONS[self.config.activation](Dense(first.shape[-1], name="dense")(first))
        logits = Dense(self.config.labels, name="output")(pooled)
        return logits[:, 0] if self.config.labels == 1 else logits[:, 1] - logits[:, 0]


class CrossEncoder(nn.Module):
    encoder: nn.Module
    relevance: RelevanceHead

    def __call__(self, token_ids: Ids, segment_ids: Ids, is_token: IsToken) -> Float[Array, "batch"]:
        return self.relevance(self.encoder(token_ids, segment_ids, is_token))
