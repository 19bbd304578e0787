"""Multi-head self-attention (Vaswani et al. 2017, section 3.2)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qajax.layers.dense import Dense
from qajax.layers.kernels.attention import attention
from qajax.layers.kernels.matmul import linear_layers
from qajax.layers.masking import AttentionMask
from qajax.runtime.target import Target


class SelfAttention(nn.Module):
    heads: int
    dropout: float
    init_std: float
    target: Target

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "batch length width"],
        mask: AttentionMask,
        train: bool,
        cached: Int[Array, ""] | None = None,
    ) -> Float[Array, "batch length width"]:
        """Applies self-attention over the positions that `mask` leaves visible.

        `cached`, if given, is the number of earlier positions whose keys and values are in the "cache" collection.
        """
        batch, length, width = states.shape
        head_width = width // self.heads

        projections = [Dense(width, self.init_std, name=name).weights(width) for name in ("query", "key", "value")]
        query, key, value = (
            part.reshape(batch, length, self.heads, head_width).swapaxes(1, 2)
            for part in linear_layers(states, projections, self.target, train)
        )
        if cached is not None:
            key = self._remember("keys", key, cached, mask.visible.shape[-1])
            value = self._remember("values", value, cached, mask.visible.shape[-1])

        dropout = nn.Dropout(self.dropout, deterministic=False, name="dropout") if train and self.dropout else None
        attended = attention(query, key, value, mask, self.target, dropout)
        return Dense(width, self.init_std, self.target, name="output")(attended.swapaxes(1, 2).reshape(states.shape))

    def _remember(
        self, name: str, new: Float[Array, "batch heads length head_width"], first: Int[Array, ""], capacity: int
    ) -> Float[Array, "batch heads capacity head_width"]:
        """Writes `new` into the key or value cache from position `first` on, and returns the whole cache."""
        cache = self.variable("cache", name, jnp.zeros, (*new.shape[:2], capacity, new.shape[3]), new.dtype)
        cache.value = jax.lax.dynamic_update_slice_in_dim(cache.value, new, first, axis=2)
        return cache.value
