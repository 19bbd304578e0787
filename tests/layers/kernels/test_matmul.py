import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.layers.kernels.matmul import linear, tied_linear


@pytest.mark.parametrize(("layer", "shape"), [(linear, (128, 384)), (tied_linear, (384, 128))])
def test_every_bf16_product_has_the_form_that_the_cpu_kernel_needs(layer, shape):
    """bf16 operands, a float32 result, and neither operand transposed: in the backward pass too."""
    both_passes = jax.jit(jax.value_and_grad(lambda x, w: jnp.sin(layer(x, w, jnp.bfloat16)).sum(), (0, 1)))
    lowered = both_passes.trace(np.ones((256, 128), "f"), np.ones(shape, "f")).lower(lowering_platforms=("cpu",))
    products = re.findall(r"dot_general.*", lowered.as_text())
    assert len(products) == 3
    for product in products:
        assert re.search(r"contracting_dims = \[1\] x \[0\].*xbf16>, .*xbf16>\) -> .*xf32>", product)
    assert lowered.as_text().count("@LayoutConstraint") == 2
