"""Masks positions out of a softmax, and pools states with a masked softmax."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

# The value is finite, so that a row of nothing but padding gives a uniform softmax rather than NaN.
MASKED = -1e9


def mask_logits(logits: Float[Array, "*shape"], keep: Bool[ArrayLike, "*#shape"]) -> Float[Array, "*shape"]:
    return jnp.where(keep, logits, MASKED)


def pool(
    states: Float[Array, "batch length width"], logits: Float[Array, "batch length"], keep: Bool[Array, "batch length"]
) -> Float[Array, "batch width"]:
    """Returns the mean of the kept states, weighted by a softmax of their logits."""
    return (jax.nn.softmax(mask_logits(logits, keep))[..., None] * states).sum(axis=1)
