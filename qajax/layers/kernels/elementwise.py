"""Computes the functions between products in float32, while their inputs and results are stored in bf16."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.runtime.target import Target


def in_float32(
    function: Callable[..., Array], inputs: Float[Array, "*batch width"], target: Target, *weights: Array
) -> Float[Array, "*batch width"]:
    """Returns `function(inputs, *weights)`, computed in float32, in the dtype of the target's activations.

    On an accelerator, the backward pass computes the function again, which is quicker than storing its float32 values.
    """
    if target.is_cpu:
        return function(inputs, *weights)

    @jax.checkpoint
    def widened(rows: Array, *weights: Array) -> Array:
        return function(rows.astype(jnp.float32), *weights).astype(target.activations)

    return widened(inputs.reshape(-1, inputs.shape[-1]), *weights).reshape(inputs.shape)
