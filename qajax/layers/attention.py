"""Multi-head self-attention (Vaswani et al. 2017, section 3.2)."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from qajax.layers.dense import Dense
from qajax.layers.masking import mask_logits
from qajax.layers.products import attention_product, linear


class SelfAttention(nn.Module):
    heads: int
    dropout: float
    init_std: float
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "batch length width"],
        visible: Bool[Array, "batch #length length"],
        train: bool,
    ) -> Float[Array, "batch length width"]:
        """`visible[b, i, j]` says whether position i may attend to position j."""
        batch, length, width = states.shape
        head_width = width // self.heads

        # Three layers in the parameter tree, one product on the device.
        kernels, biases = zip(
            *(Dense(width, self.init_std, name=name).weights(width) for name in ("query", "key", "value")),
            strict=True,
        )
        projected = linear(states, jnp.concatenate(kernels, axis=1), self.dtype) + jnp.concatenate(biases)
        query, key, value = (
            part.reshape(batch, length, self.heads, head_width).swapaxes(1, 2)
            for part in jnp.split(projected, 3, axis=-1)
        )

        scores = attention_product("bhqd,bhkd->bhqk", query / math.sqrt(head_width), key, self.dtype)
        weights = nn.softmax(mask_logits(scores, visible[:, None]))
        weights = nn.Dropout(self.dropout, name="dropout")(weights, deterministic=not train)
        attended = attention_product("bhqk,bhkd->bhqd", weights, value, self.dtype)
        return Dense(width, self.init_std, self.dtype, name="output")(attended.swapaxes(1, 2).reshape(states.shape))
