import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qajax.layers.recurrent import BiRNN
from qajax.models.encoders.bert import BertConfig
from qajax.models.gpt import GPT, DecoderConfig
from qajax.runtime.target import Target

SIZES = {"width": 16, "heads": 2, "ffn_width": 64, "vocab_size": 20, "max_positions": 64, "init_std": 0.2}
IDS = np.random.default_rng(0).integers(20, size=(4, 64))


class Recurrences(nn.Module):
    target: Target
    remat: bool

    @nn.compact
    def __call__(self, token_ids, train):
        states = nn.Embed(20, 8)(token_ids)
        for _ in range(4):
            states = BiRNN("lstm", 8, self.target, self.remat)(states, token_ids > 0)
        return states


def encoder(blocks, dropout):
    config = BertConfig(
        **SIZES,
        activation="relu",
        norm_epsilon=1e-6,
        dropout=dropout,
        attention_dropout=0,
        segment_types=1,
        embedding_width=8,
        blocks=blocks,
    )
    return config.build, (IDS, 0 * IDS, IDS > 0)


MODELS = {
    "shared, with the last untied": encoder((0, 0, 0, 1), dropout=0),
    "shared, with dropout": encoder((0, 0, 0, 0), dropout=0.1),
    "gpt": (lambda target, remat: GPT(DecoderConfig(**SIZES, depth=4), target, remat), (IDS,)),
    "recurrent": (Recurrences, (IDS,)),
}


def gradient_of(module, inputs):
    def loss(weights):
        return jnp.sin(module.apply(weights, *inputs, True, rngs={"dropout": jax.random.key(1)})).sum()

    return jax.jit(jax.value_and_grad(loss))


@pytest.mark.parametrize("name", MODELS)
def test_remat_gives_the_same_gradient_in_less_memory(name):
    build, inputs = MODELS[name]
    shapes = jax.eval_shape(lambda: build(Target("cpu"), True).init(jax.random.key(0), *inputs, False))
    rng = np.random.default_rng(0)
    weights = jax.tree.map_with_path(
        lambda path, leaf: 0.2 * rng.standard_normal(leaf.shape, "f") + (path[-1].key == "scale"), shapes
    )
    steps = [gradient_of(build(Target("cpu"), remat), inputs).lower(weights).compile() for remat in (False, True)]
    plain, recomputed = (np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(step(weights))]) for step in steps)
    assert np.linalg.norm(recomputed - plain) < 1e-5 * np.linalg.norm(plain)
    before, after = (step.memory_analysis().temp_size_in_bytes for step in steps)
    assert after < 0.8 * before


def bytes_kept_for_the_backward_pass(module, inputs, train):
    def forward(weights):
        return module.apply(weights, *inputs, train, rngs={"dropout": jax.random.key(1)})

    weights = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, False))
    backward = jax.eval_shape(lambda weights: jax.vjp(forward, weights)[1], weights)
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(backward))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("platform", "train"), [("gpu", True), ("gpu", False), ("cpu", False)])
def test_remat_keeps_less_on_an_accelerator_and_outside_training(name, platform, train):
    """A user's module may run the encoder without dropout, and still train it."""
    target = Target(platform, jnp.bfloat16)
    build, inputs = MODELS[name]
    plain, kept = (bytes_kept_for_the_backward_pass(build(target, each), inputs, train) for each in (False, True))
    assert kept < 0.3 * plain


@pytest.mark.parametrize("name", ["shared, with the last untied", "gpt"])
def test_blocks_that_share_a_trace_keep_their_own_weights(name):
    build, inputs = MODELS[name]
    plain, shared = (build(Target("cpu", shares_traces=each), False) for each in (False, True))
    weights = jax.jit(shared.init)(jax.random.key(0), *inputs)
    np.testing.assert_allclose(*(jax.jit(each.apply)(weights, *inputs) for each in (shared, plain)), atol=1e-5)
    sizes = [len(jax.make_jaxpr(each.apply)(weights, *inputs).eqns) for each in (shared, plain)]
    assert sizes[0] < sizes[1] / 3
