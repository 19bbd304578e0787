import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.layers.kernels.matmul import batched_matmul, linear, linear_layers, tied_linear
from qajax.runtime.target import Target

ROWS, KERNEL, COTANGENT = (
    np.random.default_rng(0).standard_normal(shape, "f") for shape in ((9, 16), (16, 24), (9, 24))
)


def rounded(array, dtype):
    return array.astype(dtype).astype(np.float64)


def error(found, exact):
    return np.linalg.norm(np.asarray(found, np.float64) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("is_tied", [False, True])
def test_both_passes_multiply_operands_that_are_rounded_to_the_dtype(platform, dtype, is_tied):
    target = Target(platform, dtype)

    def layer(rows, kernel):
        return tied_linear(rows, kernel.T, target) if is_tied else linear(rows, kernel, target)

    output, backward = jax.vjp(layer, ROWS, KERNEL)
    rows, kernel, cotangent = (rounded(each, dtype) for each in (ROWS, KERNEL, COTANGENT))
    # Only an accelerator rounds results too, and never logits. Operands that were left unrounded would be off by 1e-3.
    tolerance = 2**-8 if (platform, dtype) == ("gpu", jnp.bfloat16) else 1e-6
    assert output.dtype == (dtype if platform == "gpu" and not is_tied else jnp.float32)
    assert error(output, rows @ kernel) < (1e-6 if is_tied else tolerance)
    gradients = backward(COTANGENT.astype(output.dtype))
    for found, exact in zip(gradients, (cotangent @ kernel.T, rows.T @ cotangent), strict=True):
        assert found.dtype == jnp.float32
        assert error(found, exact) < tolerance


@pytest.mark.parametrize(("platform", "train"), [("cpu", True), ("cpu", False), ("gpu", True)])
def test_layers_on_the_same_inputs_give_their_own_outputs(platform, train):
    layers = [(KERNEL, COTANGENT[0]), (-2 * KERNEL, COTANGENT[1])]
    for found, (kernel, bias) in zip(linear_layers(ROWS, layers, Target(platform), train), layers, strict=True):
        assert error(found, ROWS @ kernel + bias) < 1e-6


@pytest.mark.parametrize(("inner", "columns"), [(3, 7), (7, 3), (5, 5)])
def test_a_cpus_batched_product_has_the_plain_gradient_whichever_operand_is_wider(inner, columns):
    rng = np.random.default_rng(0)
    left, right, cotangent = (
        rng.standard_normal((2, 3, *shape), "f") for shape in ((5, inner), (inner, columns), (5, columns))
    )
    product, backward = jax.vjp(jax.jit(lambda *operands: batched_matmul(*operands, Target("cpu"))), left, right)
    exact = left @ right, cotangent @ right.mT, left.mT @ cotangent
    for found, expected in zip((product, *backward(cotangent)), exact, strict=True):
        assert error(found, expected) < 1e-6
