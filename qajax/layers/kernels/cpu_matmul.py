"""Matrix products in the one form for which XLA's CPU back end uses its fast bf16 kernel.

That form has bf16 operands, a float32 result, and no transposed operand. JAX's own gradient of a product breaks the
first and the last rule, so the backward passes are written out here.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(
    rows: Float[Array, "rows inputs"], kernel: Float[Array, "inputs outputs"], dtype: Any
) -> Float[Array, "rows outputs"]:
    return _forward(rows, kernel, dtype)[0]


def _forward(rows: Array, kernel: Array, dtype: Any) -> tuple[Array, tuple[Array, Array]]:
    rows, kernel = rows.astype(dtype), kernel.astype(dtype)
    return _dot(rows, kernel), (rows, kernel)


def _backward(dtype: Any, saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, kernel = saved
    cotangent = cotangent.astype(dtype)
    # XLA's float32 product is fast with a transposed right operand, but its bf16 product is not.
    kernel = _transposed(kernel) if dtype == jnp.bfloat16 else kernel.T
    return _dot(cotangent, kernel), weight_gradient(rows, cotangent, dtype)


matmul.defvjp(_forward, _backward)


@jax.custom_vjp
def tied_matmul(rows: Float[Array, "rows width"], table: Float[Array, "entries width"]) -> Float[Array, "rows entries"]:
    """Returns `rows @ table.T` in bf16. With `matmul`, XLA would make a product that its CPU back end cannot run."""
    return _tied_forward(rows, table)[0]


def _tied_forward(rows: Array, table: Array) -> tuple[Array, tuple[Array, Array]]:
    rows, table = rows.astype(jnp.bfloat16), table.astype(jnp.bfloat16)
    return _dot(rows, _transposed(table)), (rows, table)


def _tied_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, table = saved
    return _dot(cotangent.astype(jnp.bfloat16), table), weight_gradient(cotangent, rows, jnp.bfloat16)


tied_matmul.defvjp(_tied_forward, _tied_backward)


def weight_gradient(
    rows: Float[Array, "*rows inputs"], cotangent: Float[Array, "*rows outputs"], dtype: Any
) -> Float[Array, "inputs outputs"]:
    rows, cotangent = (each.reshape(-1, each.shape[-1]).astype(dtype) for each in (rows, cotangent))
    return _dot(_transposed(rows), cotangent)


def _dot(left: Float[Array, "rows inner"], right: Float[Array, "inner columns"]) -> Float[Array, "rows columns"]:
    precision = "highest" if left.dtype == jnp.float32 else None
    return jnp.dot(left, right, precision=precision, preferred_element_type=jnp.float32)


def _transposed(matrix: Float[Array, "rows columns"]) -> Float[Array, "columns rows"]:
    """Returns the transpose as a real copy. Otherwise XLA folds it into the product, and picks a slower kernel."""
    # A function that is traced on a CPU can still be exported for another platform, which must not get the constraint.
    return jax.lax.platform_dependent(
        jnp.asarray(matrix),  # Outside `jit`, the constraint refuses a NumPy array.
        cpu=lambda matrix: with_layout_constraint(matrix.T, Layout(major_to_minor=(0, 1))),
        default=lambda matrix: matrix.T,
    )
