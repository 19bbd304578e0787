import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy

import qajax
from qajax import params
from qajax.building import build_module
from qajax.data.batching.windows import cut_windows
from qajax.kinds.transformer_reader import TransformerReaderKind
from qajax.models.objectives import intensive_reader_loss
from qajax.models.retro_reader import ReaderHeads, RetroReader
from qajax.runtime.target import Target
from qajax.tasks.span_qa.jax_runner import apply_reader


@pytest.fixture(scope="module")
def windows(model):
    return cut_windows(toy.shop_questions(2), model.tokenizer, model.config.windows)


def gradient(model, batch, overrides, key=None):
    config = qajax.load_config(model.config, overrides)
    module = build_module(config.model, config.train.precision, config.train.remat)
    tree = jax.jit(
        jax.grad(
            lambda p: sum(intensive_reader_loss(apply_reader(module, p, batch, key), batch).values()) @ batch.weight
        )
    )
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree(model.params))])


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_parameter_paths_are_pinned(model):
    """Checkpoints and users' programs depend on these names."""
    tables = ["word", "position", "segment"]
    linear = ["embeddings/projection", "block_0/ffn", "block_0/ffn_output"]
    linear += [f"block_0/attention/{name}" for name in ("query", "key", "value", "output")]
    norms = ["embeddings/norm", "block_0/attention_norm", "block_0/ffn_norm"]
    assert set(params.by_path(model.params)) == {
        *(f"encoder/embeddings/{name}/embedding" for name in tables),
        *(f"encoder/{name}/{leaf}" for name in linear for leaf in ("kernel", "bias")),
        *(f"encoder/{name}/{leaf}" for name in norms for leaf in ("scale", "bias")),
        *(f"heads/{name}/{leaf}" for name in ("span", "answerability") for leaf in ("kernel", "bias")),
    }


def test_base_sizes_give_alberts_parameter_count(model):
    sizes = {"vocab_size": 30000, "max_positions": 512, "embedding_width": 128, "width": 768, "ffn_width": 3072}
    config = qajax.load_config(model.config, {"model.encoder": sizes | {"heads": 12, "blocks": [0] * 12}})
    assert params.count(TransformerReaderKind().param_shapes(config.model)["encoder"]) == 11_092_992


def test_padding_and_neighbours_change_nothing(model, windows):
    length = windows.lengths()[2]
    forward = jax.jit(lambda batch: apply_reader(model.module, model.params, batch))
    alone, crowded = forward(windows.batch([2], 1, length)), forward(windows.batch([0, 2, 3], 4, 48))
    np.testing.assert_allclose(crowded.start_logits[1, :length], alone.start_logits[0], atol=1e-6)
    np.testing.assert_allclose(crowded.unanswerable_logit[1], alone.unanswerable_logit[0], atol=1e-6)


@pytest.mark.slow
def test_rematerialization_leaves_the_gradient_alone(model, windows):
    batch, key = windows.batch([0, 1], 3, 32), jax.random.key(0)
    plain, recomputed = (gradient(model, batch, {"train.remat": on, "model.dropout": 0.1}, key) for on in (False, True))
    assert relative_error(recomputed, plain) < 1e-5


def test_bf16_gives_nearly_the_float32_gradient(model, windows):
    batch = windows.batch([0, 1, 2], 4, 32)  # The last row is all padding.
    rounded, exact = (gradient(model, batch, {"train.precision": name}) for name in ("bfloat16", "float32"))
    assert rounded.dtype == jnp.float32
    assert 1e-4 < relative_error(rounded, exact) < 3e-2


def test_dropout_acts_in_training_only(model, windows):
    module, batch = (
        build_module(qajax.load_config(model.config, {"model.dropout": 0.5}).model),
        windows.batch([0], 1, 32),
    )
    start_logits = jax.jit(lambda module, key: apply_reader(module, model.params, batch, key)[0], static_argnums=0)
    np.testing.assert_array_equal(start_logits(module, None), start_logits(model.module, None))
    assert not np.allclose(start_logits(module, jax.random.key(0)), start_logits(module, jax.random.key(1)))


def test_a_reader_takes_any_encoder(windows, model):
    class BagOfWords(nn.Module):
        @nn.compact
        def __call__(self, token_ids, segment_ids, is_token, train):
            return nn.Embed(128, 5, name="table")(token_ids)

    batch = windows.batch([0, 1], 2, 32)
    reader = RetroReader(BagOfWords(), ReaderHeads(model.config.model.sizes, Target("cpu")))
    output, variables = reader.init_with_output(jax.random.key(0), *batch.inputs)
    leaves = params.by_path(variables["params"])
    expected = leaves["encoder/table/embedding"][batch.token_ids] @ leaves["heads/span/kernel"]
    np.testing.assert_allclose(np.stack(output[:2], axis=-1), expected, atol=1e-5)
