"""Multi-head self-attention (Vaswani et al. 2017, section 3.2)."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qajax.layers.dense import Dense
from qajax.layers.kernels.attention import attention, scaled_scores
from qajax.layers.kernels.matmul import linear_layers
from qajax.layers.masking import AttentionMask, attention_weights
from qajax.layers.positions import rotate
from qajax.layers.shapes import KeyScores, States
from qajax.runtime.target import Target


def split_heads(
    states: Float[Array, "*batch length width"], heads: int
) -> Float[Array, "*batch heads length head_width"]:
    return states.reshape(*states.shape[:-1], heads, -1).swapaxes(-2, -3)


def merge_heads(states: Float[Array, "batch heads length head_width"]) -> States:
    return states.swapaxes(1, 2).reshape(states.shape[0], states.shape[2], -1)


class SelfAttention(nn.Module):
    heads: int
    dropout: float
    init_std: float
    target: Target
    use_bias: bool = True
    output_init_std: float | None = None
    """The output layer's `init_std`, if it differs from the others'."""
    rotary_base: float | None = None
    """The base of the rotary position embedding, if the queries and keys get one."""

    @nn.compact
    def __call__(
        self,
        states: States,
        mask: AttentionMask,
        train: bool,
        cached: Int[Array, ""] | None = None,
        *,
        only_weights: bool = False,
    ) -> States | KeyScores:
        """Applies self-attention over the positions that `mask` leaves visible.

        `cached`, if given, is the number of earlier positions whose keys and values are in the "cache" collection.
        With `only_weights`, the result is the attention weights instead.
        """
        width = states.shape[-1]
        dense = partial(Dense, width, target=self.target, use_bias=self.use_bias)

        projections = [dense(self.init_std, name=name).weights(width) for name in ("query", "key", "value")]
        query, key, value = (
            split_heads(part, self.heads) for part in linear_layers(states, projections, self.target, train)
        )
        if self.rotary_base:
            query, key = rotate(query, self.rotary_base), rotate(key, self.rotary_base)
        if only_weights:
            return attention_weights(scaled_scores(query, key, self.target), mask)
        if cached is not None:
            key = self._remember("keys", key, cached, mask.visible.shape[-1])
            value = self._remember("values", value, cached, mask.visible.shape[-1])

        dropout = nn.Dropout(self.dropout, deterministic=False, name="dropout") if train and self.dropout else None
        attended = attention(query, key, value, mask, self.target, dropout)
        return dense(self.output_init_std or self.init_std, name="output")(merge_heads(attended))

    def _remember(
        self, name: str, new: Float[Array, "batch heads length head_width"], first: Int[Array, ""], capacity: int
    ) -> Float[Array, "batch heads capacity head_width"]:
        """Writes `new` into the key or value cache from position `first` on, and returns the whole cache."""
        cache = self.variable("cache", name, jnp.zeros, (*new.shape[:2], capacity, new.shape[3]), new.dtype)
        cache.value = jax.lax.dynamic_update_slice_in_dim(cache.value, new, first, axis=2)
        return cache.value
