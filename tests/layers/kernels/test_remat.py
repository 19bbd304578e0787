import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.layers.recurrent import BiRNN
from qajax.models.encoders.bert import Encoder, EncoderConfig
from qajax.models.gpt import GPT, DecoderConfig

SIZES = {"width": 16, "heads": 2, "ffn_width": 64, "vocab_size": 20, "max_positions": 64, "init_std": 0.2}
IDS = np.random.default_rng(0).integers(20, size=(4, 64))


class Recurrences(nn.Module):
    dtype: object
    remat: bool

    @nn.compact
    def __call__(self, token_ids, train):
        states = nn.Embed(20, 8)(token_ids)
        for _ in range(4):
            states = BiRNN("lstm", 8, self.dtype, self.remat)(states, token_ids > 0)
        return states


def encoder(blocks, dropout):
    config = EncoderConfig(
        **SIZES,
        activation="relu",
        norm_epsilon=1e-6,
        dropout=dropout,
        attention_dropout=0,
        segment_types=1,
        embedding_width=8,
        blocks=blocks,
    )
    return lambda dtype, remat: Encoder(config, dtype, remat), (IDS, 0 * IDS, IDS > 0)


MODELS = {
    "shared, with the last untied": encoder((0, 0, 0, 1), dropout=0),
    "shared, with dropout": encoder((0, 0, 0, 0), dropout=0.1),
    "gpt": (lambda dtype, remat: GPT(DecoderConfig(**SIZES, depth=4), dtype, remat), (IDS,)),
    "recurrent": (Recurrences, (IDS,)),
}


def gradient_of(module, inputs):
    def loss(weights):
        return jnp.sin(module.apply(weights, *inputs, True, rngs={"dropout": jax.random.key(1)})).sum()

    return jax.jit(jax.value_and_grad(loss))


@pytest.mark.parametrize("name", MODELS)
def test_remat_gives_the_same_gradient_in_less_memory(name):
    build, inputs = MODELS[name]
    weights = jax.jit(lambda: build(jnp.float32, True).init(jax.random.key(0), *inputs, False))()
    steps = [gradient_of(build(jnp.float32, remat), inputs).lower(weights).compile() for remat in (False, True)]
    plain, recomputed = (np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(step(weights))]) for step in steps)
    assert np.linalg.norm(recomputed - plain) < 1e-5 * np.linalg.norm(plain)
    before, after = (step.memory_analysis().temp_size_in_bytes for step in steps)
    assert after < 0.8 * before


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("on_cpu", [True, False])
def test_remat_lowers_in_bf16_for_every_platform(name, on_cpu, monkeypatch):
    monkeypatch.setattr("qajax.layers.kernels.remat.on_cpu", lambda: on_cpu)
    build, inputs = MODELS[name]
    module = build(jnp.bfloat16, True)
    weights = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, False))
    traced = gradient_of(module, inputs).trace(weights)
    traced.lower(lowering_platforms=("cpu" if on_cpu else "cuda",))
    # On an accelerator, a branch that is hidden from the compiler would make the host wait for the device.
    assert ("bool[] = optimization_barrier" in str(traced.jaxpr)) == on_cpu


@pytest.mark.parametrize("name", ["shared, with the last untied", "gpt"])
def test_remat_is_kept_for_a_gradient_outside_training(name):
    """A user's module may run the encoder without dropout, and still train it."""
    build, inputs = MODELS[name]
    module = build(jnp.float32, True)
    weights = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, False))
    program = jax.make_jaxpr(jax.grad(lambda weights: module.apply(weights, *inputs, False).sum()))(weights)
    assert str(program).count("prevent_cse=True") == 4
