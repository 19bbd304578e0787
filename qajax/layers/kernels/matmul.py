"""Matrix products in mixed precision. They take and return float32, and multiply in `dtype`.

Keeping float32 between the products leaves norms, softmaxes and residual sums exact. On a GPU or TPU, a product is a
plain `jnp.dot` that JAX differentiates by itself. A CPU gets the same product from `cpu_matmul.py`.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.layers.kernels import cpu_matmul
from qajax.runtime import hardware


def linear(
    inputs: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"], dtype: Any
) -> Float[Array, "*batch outputs"]:
    """Returns `inputs @ kernel`."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    product = cpu_matmul.matmul(rows, kernel, dtype) if hardware.on_cpu() else _einsum("ri,io->ro", rows, kernel, dtype)
    return product.reshape(*inputs.shape[:-1], kernel.shape[-1])


def tied_linear(
    inputs: Float[Array, "*batch width"], table: Float[Array, "entries width"], dtype: Any
) -> Float[Array, "*batch entries"]:
    """Returns `inputs @ table.T`, for an output layer that reuses an embedding table."""
    if not (hardware.on_cpu() and dtype == jnp.bfloat16):
        return linear(inputs, table.T, dtype)
    product = cpu_matmul.tied_matmul(inputs.reshape(-1, inputs.shape[-1]), table)
    return product.reshape(*inputs.shape[:-1], len(table))


def weight_gradient(
    inputs: Float[Array, "*batch inputs"], cotangent: Float[Array, "*batch outputs"], dtype: Any
) -> Float[Array, "inputs outputs"]:
    """Returns the gradient of `linear` with respect to its kernel."""
    inputs, cotangent = (each.reshape(-1, each.shape[-1]) for each in (inputs, cotangent))
    if hardware.on_cpu():
        return cpu_matmul.weight_gradient(inputs, cotangent, dtype)
    return _einsum("ri,ro->io", inputs, cotangent, dtype)


def batched_product(subscripts: str, left: Array, right: Array, dtype: Any) -> Array:
    """Returns an einsum with a batch axis, as in attention. A CPU uses float32, as bf16 is no faster there."""
    return _einsum(subscripts, left, right, jnp.float32 if hardware.on_cpu() else dtype)


def _einsum(subscripts: str, left: Array, right: Array, dtype: Any) -> Array:
    if dtype != jnp.bfloat16:
        # Without `highest`, GPUs and TPUs round float32 operands to fewer bits.
        return jnp.einsum(subscripts, left, right, precision="highest")
    # The result is bf16 before it is widened, so that the backward pass multiplies in bf16 too.
    return jnp.einsum(subscripts, left.astype(dtype), right.astype(dtype)).astype(jnp.float32)
