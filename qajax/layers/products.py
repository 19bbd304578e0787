"""Matrix products in mixed precision: float32 in and out, `dtype` inside.

Keeping everything between the products in float32 leaves norms, softmaxes and residual sums exact, and it is
the only form in which XLA's CPU back end uses its bf16 kernel.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, BFloat16, Float


def linear(
    inputs: Float[Array, "*batch inputs"], kernel: Float[Array, "inputs outputs"], dtype: Any
) -> Float[Array, "*batch outputs"]:
    rows = inputs.reshape(-1, inputs.shape[-1])
    # Without `highest`, GPUs and TPUs round float32 operands.
    product = (
        _bf16_linear(rows, kernel) if dtype == jnp.bfloat16 else jnp.dot(rows, kernel, precision="highest")
    )
    return product.reshape(*inputs.shape[:-1], kernel.shape[-1])


def attention_product(subscripts: str, left: Array, right: Array, dtype: Any) -> Array:
    """An einsum of two activations. A CPU keeps these small batched products in float32."""
    exact = partial(jnp.einsum, subscripts, precision="highest")
    if dtype != jnp.bfloat16:
        return exact(left, right)

    def rounded(left: Array, right: Array) -> Array:
        return jnp.einsum(subscripts, left.astype(dtype), right.astype(dtype)).astype(jnp.float32)

    return jax.lax.platform_dependent(left, right, cpu=exact, default=rounded)


@jax.custom_vjp
def _bf16_linear(rows: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"]) -> Array:
    return _forward(rows, kernel)[0]


def _forward(rows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    rows, kernel = rows.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _dot(rows, kernel), (rows, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, kernel = saved
    cotangent = cotangent.astype(jnp.bfloat16)
    return _dot(cotangent, kernel.T), _dot(_transposed(rows), cotangent)


_bf16_linear.defvjp(_forward, _backward)


def _dot(left: BFloat16[Array, "rows inner"], right: BFloat16[Array, "inner columns"]) -> Array:
    return jnp.dot(left, right, preferred_element_type=jnp.float32)


def _transposed(rows: BFloat16[Array, "rows inputs"]) -> BFloat16[Array, "inputs rows"]:
    """On a CPU, a real copy.

    XLA would fold the transpose into the product, and a product that contracts its left operand's first
    axis falls back to float32 at half the speed.
    """
    return jax.lax.platform_dependent(
        rows,
        cpu=lambda rows: with_layout_constraint(rows.T, Layout(major_to_minor=(0, 1))),
        default=lambda rows: rows.T,
    )
