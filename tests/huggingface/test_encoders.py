import json

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import toy

import qajax
from qajax import QajaxError
from qajax.params import by_path, fingerprint

BLOCK = "albert.encoder.albert_layer_groups.0.albert_layers.0"


def test_square_kernels_are_transposed(model):
    theirs = toy.tensors(toy.CONFIG)[f"{BLOCK}.attention.key.weight"]
    np.testing.assert_array_equal(by_path(model.params)["encoder/block_0/attention/key/kernel"], theirs.T)


def test_layer_groups_become_a_sequence_of_blocks(tmp_path):
    model = qajax.load(toy.write_checkpoint(tmp_path, num_hidden_layers=3, num_hidden_groups=2, inner_group_num=2))
    assert model.config.model.encoder.blocks == (0, 1, 0, 1, 2, 3)


def test_the_seed_draws_the_heads(recipe, model):
    again, other = (qajax.load(qajax.load_config(recipe, {"seed": seed})).params for seed in (recipe.seed, 9))
    assert fingerprint(again) == fingerprint(model.params) != fingerprint(other)
    assert fingerprint(other["encoder"]) == fingerprint(model.params["encoder"])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: weights.pop(f"{BLOCK}.ffn.bias"), r"ffn\.bias is missing"),
        (lambda weights: weights.update({"albert.adapter.weight": np.ones(1, "f")}), r"adapter\.weight is unused"),
        (lambda weights: weights.update({f"{BLOCK}.ffn.bias": np.ones(5, "f")}), r"shape \(5,\).*\(48,\)"),
        (lambda weights: weights.update({"qa_outputs.bias": np.ones(2, "f")}), r"qa_outputs\.weight is missing"),
    ],
)
def test_weights_must_match_the_model(tmp_path, edit, message):
    with pytest.raises(QajaxError, match=message):
        qajax.load(toy.write_checkpoint(tmp_path, edit))


def test_another_familys_head_is_ignored(tmp_path, model):
    head = {"discriminator_predictions.dense.bias": np.ones(2, "f")}
    loaded = qajax.load(toy.write_checkpoint(tmp_path, lambda weights: weights.update(head)))
    assert fingerprint(loaded.params["encoder"]) == fingerprint(model.params["encoder"])


def test_no_size_falls_back_on_a_default(tmp_path):
    config = {key: value for key, value in toy.CONFIG.items() if key != "num_attention_heads"}
    (toy.write_checkpoint(tmp_path) / "config.json").write_text(json.dumps(config))
    with pytest.raises(QajaxError, match=r"config\.json: num_attention_heads is missing"):
        qajax.load(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"), [({"model_type": "t5"}, "model_type is 't5'"), ({"vocab_size": 20}, "embeddings for 20")]
)
def test_an_unusable_checkpoint_is_refused(tmp_path, changes, message):
    with pytest.raises(QajaxError, match=message):
        qajax.load(toy.write_checkpoint(tmp_path, **changes))


def test_windows_must_fit_the_position_table(recipe):
    with pytest.raises(QajaxError, match="has only 64 positions"):
        qajax.load(qajax.load_config(recipe, {"windows.max_length": 65}))


def test_pickled_weights_are_refused(tmp_path):
    (toy.write_checkpoint(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(QajaxError, match=r"Pickled weights.*convert"):
        qajax.load(tmp_path)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_damaged_file_is_named(tmp_path, name):
    path = toy.write_checkpoint(tmp_path) / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(QajaxError, match=name):
        qajax.load(tmp_path)


def test_sharded_bf16_weights_load_as_float32(tmp_path, model):
    (toy.write_checkpoint(tmp_path) / "model.safetensors").unlink()
    shard_of = {}
    for index, (name, tensor) in enumerate(toy.tensors(toy.CONFIG).items()):
        shard_of[name] = f"model-{index}.safetensors"
        safetensors.numpy.save_file({name: tensor.astype(ml_dtypes.bfloat16)}, tmp_path / shard_of[name])
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    for path, leaf in by_path(qajax.load(tmp_path).params).items():
        assert leaf.dtype == np.float32
        np.testing.assert_allclose(leaf, by_path(model.params)[path], rtol=2**-8)


def test_only_a_checkpoint_with_a_span_head_may_answer(tmp_path, checkpoint):
    with pytest.raises(QajaxError, match="no span head"):
        qajax.Reader.load(checkpoint)
    head = {"qa_outputs.weight": np.ones((2, 32), "f"), "qa_outputs.bias": np.array([1, 2], "f")}
    reader = qajax.Reader.load(toy.write_checkpoint(tmp_path, lambda weights: weights.update(head)))
    assert reader.model.params["heads"]["span"]["bias"].tolist() == [1, 2]


def test_a_hub_model_is_pinned_to_its_commit(recipe, tmp_path, monkeypatch):
    snapshot = toy.write_checkpoint(tmp_path / "0123abcd")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: str(snapshot))
    assert qajax.load(qajax.load_config(recipe, {"model.pretrained": "a/b"})).config.model.revision == "0123abcd"
