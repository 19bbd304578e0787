"""The language-modelling objective (Radford et al. 2018, equation 1)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int


def next_token_loss(
    logits: Float[Array, "*rows length vocabulary"],
    next_ids: Int[ArrayLike, "*rows length"],
    targets: Int[ArrayLike, "*rows"],
) -> Float[Array, "*rows"]:
    """Returns the next-token cross-entropy in nats, summed over each row's first `targets` positions."""
    # A mask selects the target's logit, because a gather's gradient would scatter into another array of this size.
    is_next = jnp.arange(logits.shape[-1]) == jnp.expand_dims(next_ids, -1)
    nats = jax.nn.logsumexp(logits, axis=-1) - logits.sum(axis=-1, where=is_next)
    return nats.sum(axis=-1, where=jnp.arange(nats.shape[-1]) < jnp.expand_dims(targets, -1))
