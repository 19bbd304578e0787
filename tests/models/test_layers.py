"""Every layer's states and attention weights. `tests/parity` compares them with transformers'."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy

import qajax
from qajax.data.qa.questions import QuestionSet
from qajax.params import by_path
from qajax.tasks.span_qa.symptoms import token_spread


@pytest.fixture(scope="module")
def rows(model):
    return qajax.encode(model, QuestionSet("shops", toy.shop_questions(1)), length=32)


def test_the_states_are_those_of_each_cut_and_attention_skips_padding(model, recipe, rows):
    def apply(model, **options):
        encoder = model.module.encoder
        return jax.jit(lambda params: encoder.apply({"params": params}, *rows.inputs, **options))(
            model.params["encoder"]
        )

    states, attention = apply(model, method="layers", attention=True)
    assert (states.shape, attention.shape) == ((3, 2, 32, 32), (2, 2, 2, 32, 32))
    np.testing.assert_allclose(states[2], apply(model), atol=1e-5)
    np.testing.assert_allclose(states[1], apply(qajax.load(qajax.load_config(recipe, {"model.depth": 1}))), atol=1e-5)
    np.testing.assert_allclose(attention.sum(axis=-1, where=rows.batch.is_token[:, None, None]), 1, atol=1e-5)


class Mixed(nn.Module):
    encoder: nn.Module

    @nn.compact
    def __call__(self, token_ids, segment_ids, is_token, train):
        states, attention = self.encoder.layers(token_ids, segment_ids, is_token, train, attention=True)
        mixed = jnp.tensordot(self.param("mix", nn.initializers.ones, states.shape[:1]), states, 1)
        logits = nn.Dense(3, name="output")(mixed) + attention[-1, :, 0, 0, :, None]
        return logits[..., 0], logits[..., 1], logits[:, 0, 2]


@pytest.mark.slow
def test_a_module_of_ones_own_gets_the_same_gradients_from_the_layers_under_remat(recipe, rows):
    qajax.register_model("mixed", Mixed)
    model = qajax.load(qajax.load_config(recipe, {"model.type": "mixed", "model.dropout": 0.1}))

    def gradients(remat):
        module = qajax.load_config(model.config, {"train.remat": remat})
        apply = qajax.Model(module, model.params, model.tokenizer).module.apply

        def loss(params):
            return jnp.sin(apply({"params": params}, *rows.inputs, True, rngs={"dropout": jax.random.key(0)})[0]).sum()

        return by_path(jax.jit(jax.grad(loss))(model.params))

    plain, recomputed = gradients(remat=False), gradients(remat=True)
    assert np.all(plain["mix"])
    for path, gradient in plain.items():
        np.testing.assert_allclose(recomputed[path], gradient, atol=1e-3, rtol=1e-4, err_msg=path)
    assert 0.1 < token_spread(model.module, rows.batch)(model.params) < 1
