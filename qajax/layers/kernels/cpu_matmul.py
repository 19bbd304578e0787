"""Matrix products in the forms for which XLA's CPU back end uses its fast kernels.

In bf16 that form has bf16 operands, a float32 result, and no transposed operand. In float32, only the left operand must
not be transposed. JAX's own gradient of a product breaks these rules, so the backward passes are written out here.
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
    return _over_rows(rows, cotangent)


@jax.custom_vjp
def batched_matmul(
    left: Float[Array, "*batch rows inner"], right: Float[Array, "*batch inner columns"]
) -> Float[Array, "*batch rows columns"]:
    """Returns `left @ right` in float32, since bf16 is no faster once a product has a batch axis."""
    return _dot(left, right)


def _batched_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    left, right = saved
    return _dot(cotangent, right.mT), _over_rows(left, cotangent)


batched_matmul.defvjp(lambda left, right: (_dot(left, right), (left, right)), _batched_backward)


def _over_rows(
    left: Float[Array, "*batch rows inputs"], right: Float[Array, "*batch rows outputs"]
) -> Float[Array, "*batch inputs outputs"]:
    """Returns `left.mT @ right`. That takes a transposed copy of one operand, and in float32 it is the narrower.

    XLA would compute a wide one's activation function again inside the copy, one number at a time.
    """
    if left.dtype == jnp.float32 and left.shape[-1] > right.shape[-1]:
        return _row_major(_dot(_transposed(right), left)).mT
    return _dot(_transposed(left), right)


def _dot(
    left: Float[Array, "*batch rows inner"], right: Float[Array, "*batch inner columns"]
) -> Float[Array, "*batch rows columns"]:
    precision = "highest" if left.dtype == jnp.float32 else None
    return jnp.matmul(left, right, precision=precision, preferred_element_type=jnp.float32)


def _transposed(matrix: Float[Array, "*batch rows columns"]) -> Float[Array, "*batch columns rows"]:
    """Returns the transpose as a real copy. Otherwise XLA folds it into the product, and picks a slower kernel."""
    return _row_major(matrix.mT)


def _row_major(matrix: Float[Array, "*batch rows columns"]) -> Float[Array, "*batch rows columns"]:
    # A function that is traced on a CPU can still be exported for another platform, which must not get the constraint.
    return jax.lax.platform_dependent(
        jnp.asarray(matrix),  # Outside `jit`, the constraint refuses a NumPy array.
        cpu=lambda matrix: with_layout_constraint(matrix, Layout(major_to_minor=tuple(range(matrix.ndim)))),
        default=lambda matrix: matrix,
    )
