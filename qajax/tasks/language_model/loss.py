"""The language-modelling objective (Radford et al. 2018, equation 1)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int


def next_token_loss(
    logits: Float[Array, "*rows length vocabulary"],
    next_ids: Int[ArrayLike, "*rows length"],
    targets: Int[ArrayLike, "*rows"],
) -> Float[Array, "*rows"]:
    """In nats, summed over each row's first `targets` positions."""
    # A comparison rather than a gather, whose gradient would be a scatter into a second array of this size.
    is_next = jnp.arange(logits.shape[-1]) == jnp.expand_dims(next_ids, -1)
    nats = jax.nn.logsumexp(logits, axis=-1) - logits.sum(axis=-1, where=is_next)
    return nats.sum(axis=-1, where=jnp.arange(nats.shape[-1]) < jnp.expand_dims(targets, -1))
