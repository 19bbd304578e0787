import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.layers.kernels.matmul import linear, tied_linear, weight_gradient

ROWS, KERNEL, COTANGENT = (
    np.random.default_rng(0).standard_normal(shape, "f") for shape in ((9, 16), (16, 24), (9, 24))
)


@pytest.fixture(params=[True, False], ids=["cpu", "accelerator"])
def on_cpu(request, monkeypatch):
    monkeypatch.setattr("qajax.runtime.hardware.on_cpu", lambda: request.param)
    return request.param


def rounded(array, dtype):
    return array.astype(dtype).astype(np.float64)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("is_tied", [False, True])
def test_both_passes_multiply_operands_that_are_rounded_to_the_dtype(on_cpu, dtype, is_tied):
    def layer(rows, kernel):
        return tied_linear(rows, kernel.T, dtype) if is_tied else linear(rows, kernel, dtype)

    output, backward = jax.vjp(layer, ROWS, KERNEL)
    found = output, *backward(COTANGENT), weight_gradient(ROWS, COTANGENT, dtype)
    rows, kernel, cotangent = (rounded(each, dtype) for each in (ROWS, KERNEL, COTANGENT))
    expected = rows @ kernel, cotangent @ kernel.T, rows.T @ cotangent, rows.T @ cotangent
    # Only an accelerator rounds the result too. Operands that were left unrounded would be off by 1e-3.
    tolerance = 2**-8 if dtype == jnp.bfloat16 and not on_cpu else 1e-6
    for ours, exact in zip(found, expected, strict=True):
        assert ours.dtype == jnp.float32
        assert np.linalg.norm(ours - exact) < tolerance * np.linalg.norm(exact)


@pytest.mark.parametrize("on_cpu", [False], indirect=True)
def test_an_accelerator_has_no_custom_gradient_so_forward_mode_works(on_cpu):
    _, tangent = jax.jvp(lambda kernel: linear(ROWS, kernel, jnp.float32), (KERNEL,), (2 * KERNEL,))
    np.testing.assert_allclose(tangent, 2 * ROWS @ KERNEL, atol=1e-4)
