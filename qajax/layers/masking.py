"""Taking positions out of a softmax."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

# Finite, so that a row of nothing but padding gives a uniform softmax rather than NaN.
MASKED = -1e9


def mask_logits(logits: Float[Array, "*shape"], keep: Bool[ArrayLike, "*#shape"]) -> Float[Array, "*shape"]:
    return jnp.where(keep, logits, MASKED)
