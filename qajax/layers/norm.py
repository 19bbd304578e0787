"""Layer normalization (Ba, Kiros and Hinton 2016)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.layers.kernels.elementwise import in_float32
from qajax.layers.kernels.graphs import as_operator
from qajax.runtime.target import Target


class LayerNorm(nn.Module):
    """A layer norm with the parameters of Flax's, whose statistics are float32 whatever the activations are."""

    epsilon: float
    target: Target
    use_bias: bool = True

    @nn.compact
    def __call__(self, states: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        def normalize(states: Array, scale: Array, bias: Array) -> Array:
            mean = states.mean(axis=-1, keepdims=True)
            variance = jnp.maximum(0, jnp.square(states).mean(axis=-1, keepdims=True) - jnp.square(mean))
            return (states - mean) * (jax.lax.rsqrt(variance + self.epsilon) * scale) + bias

        scale = self.param("scale", nn.initializers.ones, states.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, states.shape[-1:]) if self.use_bias else jnp.zeros_like(scale)
        operator = as_operator("LayerNormalization", normalize, self.target, epsilon=self.epsilon)
        return in_float32(operator, states, self.target, scale, bias)
