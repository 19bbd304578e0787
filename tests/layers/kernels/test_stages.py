import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.random_models import ALBERT_BASE, random_batch
from qajax.layers.kernels.stages import chained
from qajax.models.retro_reader import RetroReaderConfig
from qajax.runtime.target import Target

SIZES = {"width": 16, "embedding_width": 8, "heads": 2, "ffn_width": 32, "init_std": 0.3, "blocks": (0, 2, 0, 1)}


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_chain_gives_the_modules_output_from_three_programs(dtype, caplog):
    config, target = RetroReaderConfig(encoder=ALBERT_BASE.model_copy(update=SIZES)), Target("cpu", dtype)
    module, batch = config.build(target, remat=False), random_batch(config, 2, 32)
    assert not batch.is_token.all()
    expected, variables = jax.jit(module.init_with_output)(jax.random.key(0), *batch.inputs)
    params = jax.tree.map(lambda leaf: np.asarray(leaf)[None], config.for_prediction(variables["params"], target))
    with jax.log_compiles():
        found = chained(config.prediction_stages(target))(params, *batch.inputs)
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 3
    for ours, whole in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, whole, atol=1e-4 if dtype == jnp.float32 else 0.05)
