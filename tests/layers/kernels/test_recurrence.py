"""An accelerator's loop against the CPU's, which is checked against finite differences and PyTorch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from qajax.layers.recurrent import BiRNN
from qajax.runtime.target import Target

LENGTH = 19  # Two turns of the loop, and some steps that are left over.
IS_TOKEN = (np.arange(LENGTH) < np.array([[LENGTH], [7], [0]])) & (np.arange(LENGTH) != 2)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_an_accelerators_loop_gives_the_same_outputs_and_derivatives(cell):
    rng = np.random.default_rng(0)
    inputs, mix = rng.standard_normal((3, LENGTH, 4), "f"), rng.standard_normal((3, LENGTH, 6), "f")
    shapes = jax.eval_shape(BiRNN(cell, 3, Target("cpu")).init, jax.random.key(0), inputs, IS_TOKEN), inputs
    point, nudge = (jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, "f") / 2, shapes) for _ in "ab")

    def measure(target):
        return lambda point: (BiRNN(cell, 3, target).apply(*point, IS_TOKEN) * mix).sum()

    def value_and_gradient(target):
        return ravel_pytree(jax.jit(jax.value_and_grad(measure(target)))(point))[0]

    exact = value_and_gradient(Target("cpu"))
    np.testing.assert_allclose(value_and_gradient(Target("gpu")), exact, rtol=1e-4, atol=1e-5)
    assert np.linalg.norm(value_and_gradient(Target("gpu", jnp.bfloat16)) - exact) < 0.02 * np.linalg.norm(exact)
    _, slope = jax.jit(lambda: jax.jvp(measure(Target("gpu")), (point,), (nudge,)))()
    np.testing.assert_allclose(slope, exact[1:] @ ravel_pytree(nudge)[0], rtol=1e-4)
