"""Matrix products in mixed precision. They multiply in the target's `dtype`, and add up in float32.

On a GPU or TPU, a product is a plain `jnp.dot` that JAX differentiates by itself. A CPU gets the same product from
`cpu_matmul.py`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.layers.kernels import cpu_matmul
from qajax.runtime.target import Target

Weights = tuple[Float[Array, "inputs outputs"], Float[Array, "outputs"] | None]
"""A linear layer's kernel, and its bias if it has one."""


def linear(
    inputs: Float[Array, "*batch inputs"],
    kernel: Float[Array, "inputs outputs"],
    target: Target,
    bias: Float[Array, "outputs"] | None = None,
) -> Float[Array, "*batch outputs"]:
    """Returns `inputs @ kernel + bias`, in the dtype of the target's activations."""
    rows, dtype = inputs.reshape(-1, inputs.shape[-1]), target.dtype
    if target.is_cpu:
        product = cpu_matmul.matmul(rows, kernel, dtype)
    else:
        product = jnp.dot(rows.astype(dtype), kernel.astype(dtype), precision=precision_for(dtype))
    if bias is not None:
        product = product + bias if product.dtype == jnp.float32 else _add_rounded(product, bias)
    return product.reshape(*inputs.shape[:-1], kernel.shape[-1])


@jax.custom_jvp
def _add_rounded(product: Float[Array, "rows outputs"], bias: Float[Array, "outputs"]) -> Float[Array, "rows outputs"]:
    return product + bias.astype(product.dtype)


@_add_rounded.defjvp
def _spread_then_round(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """Makes the bias's gradient a float32 sum over the rows. Without the barrier, XLA would store them in float32."""
    product, bias = tangents
    spread = jnp.broadcast_to(bias, product.shape).astype(product.dtype)
    return _add_rounded(*primals), product + jax.lax.optimization_barrier(spread)


def linear_layers(
    inputs: Float[Array, "*batch inputs"], layers: Sequence[Weights], target: Target, train: bool = True
) -> list[Float[Array, "*batch outputs"]]:
    """Returns the outputs of several linear layers of one size that read the same inputs.

    A CPU trains faster with one wide product. Otherwise, joining the kernels and slicing the result cost more than
    that saves.
    """
    if not (target.is_cpu and train):
        # Without the barriers, XLA would merge the products.
        apart = [jax.lax.optimization_barrier((inputs, kernel.astype(target.dtype))) for kernel, _ in layers]
        return [linear(inputs, kernel, target, bias) for (inputs, kernel), (_, bias) in zip(apart, layers, strict=True)]
    kernel, bias = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), *layers)
    return jnp.split(linear(inputs, kernel, target, bias), len(layers), axis=-1)


def tied_linear(
    inputs: Float[Array, "*batch width"], table: Float[Array, "entries width"], target: Target
) -> Float[Array, "*batch entries"]:
    """Returns `inputs @ table.T` in float32, for an output layer that reuses an embedding table."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    if not target.is_cpu:
        product = einsum("rw,ew->re", rows, table, target)
    elif target.dtype == jnp.bfloat16:
        product = cpu_matmul.tied_matmul(rows, table)
    else:
        product = linear(rows, table.T, target)
    return product.reshape(*inputs.shape[:-1], len(table))


def batched_matmul(
    left: Float[Array, "*batch rows inner"], right: Float[Array, "*batch inner columns"], target: Target
) -> Float[Array, "*batch rows columns"]:
    """Returns `left @ right` in float32, for operands with the same batch axes."""
    return (
        cpu_matmul.batched_matmul(left, right) if target.is_cpu else einsum("...ri,...ic->...rc", left, right, target)
    )


def einsum(subscripts: str, left: Array, right: Array, target: Target) -> Array:
    """Returns a product of two arrays in float32, as logits and attention scores need.

    A CPU also multiplies in float32, since bf16 is no faster there once a product has a batch axis.
    """
    if target.activations != jnp.bfloat16:
        return jnp.einsum(subscripts, left, right, precision=precision_for(jnp.float32))
    return _unrounded_einsum(subscripts, left.astype(jnp.bfloat16), right.astype(jnp.bfloat16))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _unrounded_einsum(subscripts: str, left: Array, right: Array) -> Array:
    multiply = partial(jnp.einsum, subscripts, preferred_element_type=jnp.float32)

    def emulate(*operands: Array) -> Array:
        """Gives the same result on a CPU, which cannot run every product of this kind."""
        return multiply(*jax.lax.optimization_barrier([each.astype(jnp.float32) for each in operands]))

    return jax.lax.platform_dependent(left, right, cpu=emulate, default=multiply)


@_unrounded_einsum.defjvp
def _rounded_tangent(
    subscripts: str, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Rounds the derivative to bf16. Otherwise the backward pass would multiply a float32 cotangent, at half speed."""
    _, tangent = jax.jvp(partial(jnp.einsum, subscripts), primals, tangents)
    return _unrounded_einsum(subscripts, *primals), tangent.astype(jnp.float32)


def precision_for(dtype: Any) -> str | None:
    """Returns a product's `precision`. Without "highest", GPUs and TPUs round float32 operands to fewer bits."""
    return "highest" if dtype == jnp.float32 else None
