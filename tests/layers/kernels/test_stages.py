from concurrent.futures import ThreadPoolExecutor
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.random_models import full_size_models, random_batch
from qajax.layers.kernels import stages
from qajax.layers.kernels.stages import as_stage, chained
from qajax.models.retro_reader import RetroReaderConfig
from qajax.runtime.target import target_for
from qajax.tasks.span_qa.jax_runner import reader_logits
from qajax.training.devices import replicate

SIZES = {"width": 16, "heads": 2, "ffn_width": 32, "vocab_size": 30_000}
# Each has a program for its embeddings, one for its heads, and one for each sort of layer between them.
ENCODERS = {
    "albert": ({"embedding_width": 8, "blocks": (0, 2, 0, 1)}, 3),
    "modernbert": ({"blocks": (0, 1, 2, 3, 4), "global_blocks": (0, 2, 4), "local_reach": 4}, 5),
    "deberta": ({"blocks": (0, 1, 2), "convolution_size": 3, "buckets": 8}, 4),
}


def compilations(caplog):
    return sum(message.startswith("Compiling") for message in caplog.messages)


def one_replica(params):
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), replicate(params))


@pytest.mark.parametrize(("family", "dtype"), [*((each, jnp.float32) for each in ENCODERS), ("albert", jnp.bfloat16)])
def test_a_chain_gives_the_modules_output_and_compiles_like_blocks_once(family, dtype, caplog):
    (changes, programs), target = ENCODERS[family], target_for("cpu", dtype, is_present=True)
    config = RetroReaderConfig(encoder=full_size_models(1)[family].encoder.model_copy(update=SIZES | changes))
    module, batch, rng = config.build(target, remat=False), random_batch(config, 2, 32), np.random.default_rng(0)
    assert not batch.is_token.all()
    shapes = jax.eval_shape(module.init, jax.random.key(0), *batch.inputs)["params"]
    params = jax.tree.map_with_path(
        lambda at, leaf: np.float32(rng.normal(at[-1].key == "scale", 0.3, leaf.shape)), shapes
    )
    expected = jax.jit(partial(reader_logits, config.build(target.plain(), remat=False)))(params, batch)
    prepared = one_replica(config.for_prediction(params, target))
    with jax.log_compiles():
        found = chained(partial(reader_logits, module))(prepared, batch)
    assert compilations(caplog) == programs
    for ours, whole in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, whole, atol=1e-4 if dtype == jnp.float32 else 0.05)


class Scale(nn.Module):
    @nn.compact
    def __call__(self, states, shift):
        return states * self.param("scale", nn.initializers.ones, ()) + shift


class Scales(nn.Module):
    """Its stages read a constant, a number, one value twice, and a value from far earlier."""

    @nn.compact
    def __call__(self, inputs):
        states = first = jnp.sin(inputs) + np.arange(3, dtype=np.float32)
        for index, shift in enumerate((first, np.float32([4, 5, 6]), 2.0, first, first, first)):
            states = as_stage(Scale(name=f"layer_{index}"), states, shift)
        return {"states": states - inputs, "first": first, "fixed": 7}


SCALES = {f"layer_{index}": {"scale": np.float32(index + 2)} for index in range(6)}


def scales(params, inputs):
    return Scales().apply({"params": params}, inputs)


def test_a_function_is_traced_once_for_each_shape_even_from_several_threads(caplog):
    traced, params = [], one_replica(SCALES)

    def function(params, inputs):
        traced.append(inputs.shape)
        return scales(params, inputs)

    chain, inputs = chained(function), [np.full((1 + each // 4, 3), each, np.float32) for each in range(8)]
    with ThreadPoolExecutor(4) as threads:
        found = [*threads.map(partial(chain, params), inputs)]
    with jax.log_compiles():
        chain(params, inputs[0])
    assert sorted(traced) == [(1, 3), (2, 3)]
    assert compilations(caplog) == 0
    for ours, each in zip(found, inputs, strict=True):
        jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-6), ours, jax.jit(scales)(SCALES, each))


def test_a_chain_lets_go_of_states_that_no_later_stage_reads(monkeypatch):
    compiled, held = stages._compiled, []

    def counting(*arguments):
        program = compiled(*arguments)

        def run(*values):
            held.append(sum(each.shape == (11, 3) for each in jax.live_arrays()))
            return program(*values)

        return run

    monkeypatch.setattr(stages, "_compiled", counting)
    chained(scales)(one_replica(SCALES), np.ones((11, 3), np.float32))
    assert len(held) == 8
    assert max(held) == 2
