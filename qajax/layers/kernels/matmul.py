"""Matrix products in mixed precision: float32 in and out, `dtype` inside.

Keeping everything between the products in float32 leaves norms, softmaxes and residual sums exact, and it is
the only form in which XLA's CPU back end uses its bf16 kernel.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float


def linear(
    inputs: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"], dtype: Any
) -> Float[Array, "*batch outputs"]:
    product = _matmul(inputs.reshape(-1, inputs.shape[-1]), kernel, dtype)
    return product.reshape(*inputs.shape[:-1], kernel.shape[-1])


def tied_linear(
    inputs: Float[Array, "*batch width"], table: Float[Array, "entries width"], dtype: Any
) -> Float[Array, "*batch entries"]:
    """`linear` with `table.T`. XLA would fold that transpose into a bf16 product that its CPU back end cannot run."""
    if dtype != jnp.bfloat16:
        return linear(inputs, table.T, dtype)
    return _tied_matmul(inputs.reshape(-1, inputs.shape[-1]), table).reshape(*inputs.shape[:-1], len(table))


def weight_gradient(
    inputs: Float[Array, "*batch inputs"], cotangent: Float[Array, "*batch outputs"], dtype: Any
) -> Float[Array, "inputs outputs"]:
    """The gradient of `linear` with respect to its kernel."""
    inputs, cotangent = (each.reshape(-1, each.shape[-1]).astype(dtype) for each in (inputs, cotangent))
    return _dot(_transposed(inputs), cotangent)


def attention_product(subscripts: str, left: Array, right: Array, dtype: Any) -> Array:
    """An einsum of two activations. A CPU keeps these small batched products in float32."""
    exact = partial(jnp.einsum, subscripts, precision="highest")
    if dtype != jnp.bfloat16:
        return exact(left, right)

    def rounded(left: Array, right: Array) -> Array:
        return jnp.einsum(subscripts, left.astype(dtype), right.astype(dtype)).astype(jnp.float32)

    return jax.lax.platform_dependent(left, right, cpu=exact, default=rounded)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _matmul(rows: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"], dtype: Any) -> Array:
    """Its backward pass is written out so that all three products stay on the fast kernel."""
    return _forward(rows, kernel, dtype)[0]


def _forward(rows: Array, kernel: Array, dtype: Any) -> tuple[Array, tuple[Array, Array]]:
    rows, kernel = rows.astype(dtype), kernel.astype(dtype)
    return _dot(rows, kernel), (rows, kernel)


def _backward(dtype: Any, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, kernel = saved
    cotangent = cotangent.astype(dtype)
    # The float32 kernel can take its right operand transposed. The bf16 one cannot.
    kernel = _transposed(kernel) if dtype == jnp.bfloat16 else kernel.T
    return _dot(cotangent, kernel), weight_gradient(rows, cotangent, dtype)


_matmul.defvjp(_forward, _backward)


@jax.custom_vjp
def _tied_matmul(rows: Float[Array, "rows width"], table: Float[Array, "entries width"]) -> Array:
    return _tied_forward(rows, table)[0]


def _tied_forward(rows: Array, table: Array) -> tuple[Array, tuple[Array, Array]]:
    rows, table = rows.astype(jnp.bfloat16), table.astype(jnp.bfloat16)
    return _dot(rows, _transposed(table)), (rows, table)


def _tied_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, table = saved
    return _dot(cotangent.astype(jnp.bfloat16), table), weight_gradient(cotangent, rows, jnp.bfloat16)


_tied_matmul.defvjp(_tied_forward, _tied_backward)


def _dot(left: Float[Array, "rows inner"], right: Float[Array, "inner columns"]) -> Float[Array, "rows columns"]:
    # Without `highest`, GPUs and TPUs round float32 operands.
    precision = "highest" if left.dtype == jnp.float32 else None
    return jnp.dot(left, right, precision=precision, preferred_element_type=jnp.float32)


def _transposed(matrix: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    """On a CPU, a real copy: XLA would fold the transpose into the product, and then pick a slower kernel."""
    return jax.lax.platform_dependent(
        matrix,
        cpu=lambda matrix: with_layout_constraint(matrix.T, Layout(major_to_minor=(0, 1))),
        default=lambda matrix: matrix.T,
    )
