"""Registers a module with an extra output, an objective that trains it, and an Optax optimizer.

qajax train quickstart --out runs/mine --plugin examples/plugin.py \\
    model.type=tagger loss.type=with-tagging optimizer.type=lion optimizer.learning_rate=1e-5
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

import qajax


class Output(NamedTuple):
    start_logits: Float[Array, "batch length"]
    end_logits: Float[Array, "batch length"]
    unanswerable_logit: Float[Array, "batch"]
    inside_logits: Float[Array, "batch length"]
    """The log-odds that each token is part of the answer. Only the objective reads them."""


class TaggingHead(nn.Module):
    encoder: nn.Module

    @nn.compact
    def __call__(self, token_ids: Array, segment_ids: Array, is_token: Array, train: bool = False) -> Output:
        states = self.encoder(token_ids, segment_ids, is_token, train)
        logits = nn.Dense(4, kernel_init=nn.initializers.normal(0.02), name="head")(states)
        return Output(logits[..., 0], logits[..., 1], logits[:, 0, 2], logits[..., 3])


def with_tagging(output: Output, batch: Any, terms: dict[str, Array], gamma: float = 2.0) -> dict[str, Array]:
    """Adds a focal loss on whether each token is in the answer to the model's own terms."""
    positions = jnp.arange(output.inside_logits.shape[1])
    is_inside = (batch.answer[:, :1] <= positions) & (positions <= batch.answer[:, 1:])
    focal = optax.sigmoid_focal_loss(output.inside_logits, is_inside, gamma=gamma)
    return terms | {"tagging": focal.sum(axis=1, where=batch.can_point) / jnp.maximum(batch.can_point.sum(axis=1), 1)}


qajax.register_model("tagger", TaggingHead)
qajax.register_objective("with-tagging", with_tagging)
qajax.register_optimizer("lion", optax.lion)
