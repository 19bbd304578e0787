"""Dropout for the recurrent readers, which apply it to thousands of features per token."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_LEVELS = 256


class Dropout(nn.Module):
    """Dropout that draws one random byte per element where Flax's draws four, so the rate is rounded to 256ths."""

    rate: float
    variational: bool = False
    """Whether all of a row's positions share one mask (Gal and Ghahramani 2016)."""

    def __call__(self, inputs: Float[Array, "batch length *width"], train: bool) -> Float[Array, "batch length *width"]:
        dropped = min(round(self.rate * _LEVELS), _LEVELS - 1)
        if not train or not dropped:
            return inputs
        shape = (len(inputs), 1, *inputs.shape[2:]) if self.variational else inputs.shape
        size = math.prod(shape)
        words = jax.random.bits(self.make_rng("dropout"), (-(-size // 4),), jnp.uint32)
        draws = jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[:size].reshape(shape)
        return jnp.where(draws >= dropped, inputs * (_LEVELS / (_LEVELS - dropped)), 0)
