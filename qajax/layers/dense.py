"""A linear layer with float32 weights and a product in the compute dtype."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.layers.products import linear


class Dense(nn.Module):
    features: int
    init_std: float
    dtype: Any = jnp.float32

    @nn.compact
    def weights(self, width: int) -> tuple[Float[Array, "width features"], Float[Array, "features"]]:
        """The kernel and the bias, for callers that fuse several layers into one product."""
        kernel = self.param("kernel", nn.initializers.normal(self.init_std), (width, self.features))
        return kernel, self.param("bias", nn.initializers.zeros, (self.features,))

    def __call__(self, inputs: Float[Array, "*batch width"]) -> Float[Array, "*batch features"]:
        kernel, bias = self.weights(inputs.shape[-1])
        return linear(inputs, kernel, self.dtype) + bias
