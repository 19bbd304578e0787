"""The families beyond ALBERT, without PyTorch. `tests/parity` compares their numbers with transformers'."""

import json

import jax
import pytest
import safetensors.numpy
import toy
from families import CONFIGS, encoder_of, random_model

import qajax
from qajax.huggingface.encoders import read_encoder_config
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.hub import Snapshot
from qajax.inference.predictors import make_predictor
from qajax.kinds import kind_of
from qajax.models.encoders import ENCODERS
from qajax.params import by_path, fingerprint
from qajax.tasks.span_qa.jax_runner import apply_reader


def test_every_family_has_an_architecture():
    assert set(FAMILIES) == set(ENCODERS)


@pytest.mark.parametrize("family", CONFIGS)
def test_a_config_survives_the_way_back_to_transformers(tmp_path, family):
    encoder = encoder_of(tmp_path, family)
    (tmp_path / "config.json").write_text(json.dumps(FAMILIES[family].hub_config(encoder.model_dump())))
    assert read_encoder_config(Snapshot("toy", tmp_path, None)) == encoder


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("bert", "is_decoder", True),
        ("bert", "quantization_config", {"bits": 4}),
        ("bert", "hidden_act", "mish"),
        ("xlm-roberta", "position_embedding_type", "rotary"),
        ("distilbert", "num_attention_heads", 4),
        ("modernbert", "rope_scaling", {"rope_type": "linear", "factor": 2}),
        ("modernbert", "rope_parameters", {"full_attention": {"rope_type": "yarn"}}),
        ("modernbert", "rope_parameters", {"rope_theta": 5}),
        ("modernbert", "layer_types", ["full_attention"]),
        ("modernbert", "head_dim", 8),
        ("modernbert", "sliding_window", 3),
        ("deberta-v2", "relative_attention", False),
        ("deberta-v2", "conv_groups", 2),
        ("deberta-v2", "embedding_size", 16),
        ("deberta-v2", "attention_head_size", 8),
    ],
)
def test_a_key_that_qajax_would_not_obey_is_refused(tmp_path, family, key, value):
    with pytest.raises(qajax.QajaxError, match=f"toy/config.json: {key} "):
        encoder_of(tmp_path, family, **{key: value})


def test_the_recipes_dropout_replaces_every_rate_and_adds_none(tmp_path):
    for family, span in (("modernbert", 0.3), ("distilbert", 0.3), ("bert", None)):
        rates = {key: rate for key, rate in encoder_of(tmp_path, family).with_dropout(0.3) if "dropout" in key}
        assert rates == dict.fromkeys(rates, 0.3) | {"span_dropout": span}


@pytest.mark.parametrize("family", ["modernbert", "deberta-v2"])
def test_a_chain_of_stages_gives_the_whole_modules_logits_whatever_the_padding(tmp_path, family, model):
    model = random_model(tmp_path, family, model)
    asked, predictor = toy.shop_questions(1)[0], make_predictor(model, "float32")
    batch = kind_of(model.config).encode_example(model, asked.text, asked.context)
    start, end, _ = jax.jit(lambda params: apply_reader(model.module, params, batch))(model.params)
    (found,) = predictor.predict([asked], "toy")
    assert found.no_answer_score + found.spans[0].score == pytest.approx(float(start[0, 0] + end[0, 0]), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["distilbert", "modernbert", "deberta-v2"])
def test_it_learns_after_surgery_and_exports_in_both_formats(tmp_path, family, model, recipe):
    start = qajax.export(random_model(tmp_path, family, model), tmp_path / "start", format="hf")
    surgery = {"reinit": "*_norm/*", "scope": "last", "steps": CONFIGS[family]["num_hidden_layers"]}
    overrides = {"model.pretrained": start, "surgery": surgery, "train.remat": True, "optimizer.learning_rate": 3e-3}
    run = qajax.train(qajax.load_config(recipe, overrides), tmp_path / "run")
    assert run.metrics["f1"] > 90
    for kind in ("orbax", "hf"):
        reader = qajax.Reader.load(qajax.export(run.folder, tmp_path / kind, format=kind), precision="float32")
        assert reader.evaluate(recipe.data.eval)["f1"] == run.metrics["f1"]


def test_modernberts_classifier_is_a_span_head_only_in_a_reader_and_only_with_its_transform(tmp_path, model):
    model, folder = random_model(tmp_path, "modernbert", model), tmp_path / "export"
    folder.mkdir()
    kind_of(model.config).write_for_transformers(model, folder)
    loaded, config = qajax.load(folder), json.loads((folder / "config.json").read_text())
    assert loaded.can_answer
    assert fingerprint(loaded.params["encoder"]) == fingerprint(model.params["encoder"])
    assert "encoder/block_0/attention_norm/scale" not in by_path(loaded.params)

    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    safetensors.numpy.save_file({k: v for k, v in tensors.items() if "head." not in k}, folder / "model.safetensors")
    with pytest.raises(qajax.QajaxError, match=r"head\.dense\.weight is missing"):
        qajax.load(folder)
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["ModernBertForSequenceClassification"]}))
    assert not qajax.load(folder).can_answer
