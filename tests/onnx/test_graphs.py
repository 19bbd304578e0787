"""The graphs themselves, run as another program would run them."""

from dataclasses import replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from families import CONFIGS, random_model

import qajax
from qajax.building import build_module
from qajax.kinds import kind_of
from qajax.onnx.convert import write_graph
from qajax.params import by_path, from_paths


def written(model, folder, int8=False):
    kind_of(model.config).write_graph(model, folder, int8)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def inputs_of(lengths, padded):
    rng, positions = np.random.default_rng(0), np.arange(padded)
    is_token = positions < np.array(lengths)[:, None]
    return rng.integers(5, 60, is_token.shape, np.int32), np.int32(is_token & (positions > 1)), is_token


def outputs(session, ids, segments, is_token):
    given = {"input_ids": ids, "token_type_ids": segments, "attention_mask": is_token}
    return session.run(None, {each.name: given[each.name].astype(np.int64) for each in session.get_inputs()})


def in_jax(model, *inputs):
    return jax.jit(build_module(model.config.model).apply)({"params": model.params}, *inputs)


def assert_like_jax(session, model, tolerance):
    # The toy ModernBERT's local attention goes by chunks at 50 tokens, and DeBERTa's distances reach their last bucket.
    for lengths, padded in (([50, 9, 31], 50), ([3], 3)):
        inputs = inputs_of(lengths, padded)
        for found, expected in zip(outputs(session, *inputs), in_jax(model, *inputs), strict=False):
            kept = inputs[2] if found.ndim == 2 else slice(None)
            np.testing.assert_allclose(found[kept], expected[kept], atol=tolerance)


@pytest.mark.parametrize("family", ["albert", *CONFIGS])
def test_every_family_gives_the_logits_of_jax_at_any_shape_and_whatever_shares_the_batch(model, tmp_path, family):
    model = model if family == "albert" else random_model(tmp_path, family, model)
    assert_like_jax(written(model, tmp_path), model, 1e-4)

    session, (ids, segments, is_token) = written(model, tmp_path, int8=True), inputs_of([50, 9, 31], 50)
    together, expected = (
        np.array(each(ids, segments, is_token)[:2]) for each in (partial(outputs, session), partial(in_jax, model))
    )
    assert 1e-4 < np.abs(together - expected)[:, is_token].max() < 0.15 * expected[:, is_token].std()
    alone = outputs(session, *(each[1:2, :9] for each in (ids, segments, is_token)))
    np.testing.assert_allclose(np.array(alone)[:, 0], together[:, 1, :9], atol=1e-5)


def test_the_full_retro_reader_has_a_third_output_from_its_sketchy_reader(recipe, tmp_path):
    model = qajax.load(qajax.load_config(recipe, {"model.sketchy": True, "decoding.answerability_weight": 0.5}))
    session = written(model, tmp_path)
    assert [each.name for each in session.get_outputs()] == ["start_logits", "end_logits", "unanswerable_logit"]
    assert_like_jax(session, model, 1e-4)


def test_inputs_and_outputs_are_named_as_in_transformers_and_use_only_standard_operators(model, tmp_path):
    session = written(model, tmp_path, int8=True)
    shape = ["batch_size", "sequence_length"]
    assert [(each.name, each.type, each.shape) for each in (*session.get_inputs(), *session.get_outputs())] == [
        *((name, "tensor(int64)", shape) for name in ("input_ids", "attention_mask", "token_type_ids")),
        *((name, "tensor(float)", shape) for name in ("start_logits", "end_logits")),
    ]
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    without_segments = written(random_model(tmp_path, "distilbert", model), tmp_path)
    assert [each.name for each in without_segments.get_inputs()] == ["input_ids", "attention_mask"]


def test_no_pair_of_products_can_overflow_16_bits_and_a_shared_block_is_stored_once(model, tmp_path):
    written(model, tmp_path, int8=True)
    graph = onnx.load(tmp_path / "model.onnx").graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    kernels = [node.input[1] for node in graph.node if node.op_type == "MatMulInteger"]
    assert (len(kernels), len({*kernels})) == (1 + 2 * 6, 1 + 6)
    assert 2 * 255 * max(np.abs(constants[name].astype(int)).max() for name in kernels) < 2**15


def test_a_feature_that_is_large_in_every_token_costs_int8_little(model, tmp_path):
    """The next product takes the feature away again, so only the rounding of its inputs can tell."""
    leaves = by_path(model.params)
    outlier = np.float32(300) * (np.arange(16) == 3)
    leaves["encoder/embeddings/norm/bias"] = leaves["encoder/embeddings/norm/bias"] + outlier
    kernel, bias = (f"encoder/embeddings/projection/{name}" for name in ("kernel", "bias"))
    leaves[bias] = leaves[bias] - outlier @ leaves[kernel]
    skewed = replace(model, params=from_paths(leaves))
    assert_like_jax(written(skewed, tmp_path, int8=True), model, 0.1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, 1:] - x[:, :-1],
        lambda x: x[:, -1],
        lambda x: jnp.stack(jnp.unstack(x, axis=2)[::-1], axis=1),
        lambda x: jnp.pad(x, ((0, 0), (2, 1), (0, 0)), constant_values=1.5),
        lambda x: jnp.einsum("bld,bmd->bdlm", x, x).sum(axis=(2, 3)),
        lambda x: jnp.einsum("bld,bld->b", x, x),
        lambda x: nn.LayerNorm(use_bias=False, use_scale=False).apply({}, x) + nn.gelu(x, approximate=False),
        lambda x: nn.softmax(x, axis=1) + nn.silu(x) ** 3 + nn.relu(x) + x.mean(axis=1, keepdims=True),
        lambda x: jnp.concatenate(jnp.split(x, 2, axis=-1)[::-1], axis=1) + 1 + 2,
        lambda x: x.reshape(x.shape[0], -1) * jnp.arange(x.shape[1] * x.shape[2]),
    ],
)
def test_what_a_users_module_may_compute_is_converted(tmp_path, function):
    table = np.random.default_rng(0).standard_normal((60, 4), np.float32)

    def forward(params, ids, *_):
        return {"result": function(params["table"][ids])}

    write_graph(tmp_path, "mine", forward, {"table": table}, False, None)
    inputs = inputs_of([5, 5, 5], 5)
    (found,) = outputs(onnxruntime.InferenceSession(tmp_path / "model.onnx"), *inputs)
    np.testing.assert_allclose(found, function(table[inputs[0]]), atol=1e-4)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(jnp.sort, "mine: uses JAX's sort"), (lambda ids: ids + np.arange(len(ids)), "mine: cannot be traced for every")],
)
def test_what_cannot_be_converted_is_named(tmp_path, function, cause):
    with pytest.raises(qajax.QajaxError, match=cause):
        write_graph(tmp_path, "mine", lambda _, ids, *__: {"result": function(ids)}, {}, False, None)
