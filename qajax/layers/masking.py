"""Masks positions out of a softmax, and pools states with a masked softmax."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from qajax.layers.kernels.graphs import numpy_for

# The value is finite, so that a row of nothing but padding gives a uniform softmax rather than NaN.
MASKED = -1e9


@struct.dataclass
class AttentionMask:
    """Says which keys each position may attend to. Make one with `padding_mask` or `causal_mask`."""

    visible: Bool[Array, "#batch #length keys"]
    is_causal: bool = struct.field(pytree_node=False)
    reach: int | None = struct.field(pytree_node=False, default=None)
    """If set, a position sees only the visible keys that are at most this far from it."""


def padding_mask(is_token: Bool[Array, "batch length"]) -> AttentionMask:
    return AttentionMask(is_token[:, None], is_causal=False)


def causal_mask(positions: Int[Array, "length"], keys: int) -> AttentionMask:
    return AttentionMask(jnp.arange(keys) <= positions[None, :, None], is_causal=True)


def within_reach(mask: AttentionMask, length: int) -> AttentionMask:
    """Returns the mask with its `reach` written out, for every pair of `length` positions."""
    if mask.reach is None:
        return mask
    positions = numpy_for(length).arange(length)
    return AttentionMask(mask.visible & (abs(positions[:, None] - positions) <= mask.reach), mask.is_causal)


def mask_logits(logits: Float[Array, "*shape"], keep: Bool[ArrayLike, "*#shape"]) -> Float[Array, "*shape"]:
    return jnp.where(keep, logits, MASKED)


def attention_weights(
    scores: Float[Array, "batch heads length keys"], mask: AttentionMask
) -> Float[Array, "batch heads length keys"]:
    """Returns the softmax of `scores` over the keys that each position may see. The kernels never form this array."""
    visible = within_reach(mask, scores.shape[2]).visible
    return jax.nn.softmax(mask_logits(scores.astype(jnp.float32), visible[:, None]))


def pool(
    states: Float[Array, "batch length width"], logits: Float[Array, "batch length"], keep: Bool[Array, "batch length"]
) -> Float[Array, "batch width"]:
    """Returns the mean of the kept states, weighted by a softmax of their logits."""
    return (jax.nn.softmax(mask_logits(logits, keep))[..., None] * states).sum(axis=1)
