"""Each family against transformers: with random weights at a toy width, and in the slow tests at its real size."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
import toy
from torch_reference import compare, first_windows

import qajax
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.sources import read_questions
from qajax.layers.positions import log_buckets
from qajax.tasks.span_qa.jax_runner import apply_reader

SIZES = {"vocab_size": 128, "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24, "pad_token_id": 0}
BERT = SIZES | {"num_hidden_layers": 1, "max_position_embeddings": 128}
MODERNBERT = (
    BERT | {"num_hidden_layers": 2} | dict.fromkeys(f"{role}_token_id" for role in ("bos", "eos", "cls", "sep"))
)
# These are the settings of microsoft/deberta-v3-base. deberta-v2-xlarge has them too, and the convolution.
DEBERTA_V3 = {
    "relative_attention": True,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": "p2c|c2p",
    "position_biased_input": False,
}
DEBERTA_V2 = DEBERTA_V3 | {"conv_kernel_size": 3, "conv_act": "gelu"}
TOYS = {
    "distilbert": ("distilbert", BERT | {"hidden_dim": 24}),
    "camembert": ("camembert", BERT | {"type_vocab_size": 2}),
    "modernbert": ("modernbert", MODERNBERT | {"local_attention": 14}),
    "modernbert with biases": (
        "modernbert",
        MODERNBERT
        | dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), True)
        | {"local_attention": 48, "layer_types": ["sliding_attention", "full_attention"], "local_rope_theta": 50}
        | {"hidden_activation": "silu", "classifier_activation": "relu"},
    ),
    "deberta v2": (
        "deberta-v2",
        BERT | DEBERTA_V2 | {"num_hidden_layers": 2, "position_buckets": 8, "max_position_embeddings": 32},
    ),
    "deberta with its own keys": (
        "deberta-v2",
        BERT
        | {"relative_attention": True, "max_relative_positions": 9, "pos_att_type": "c2p|p2c", "type_vocab_size": 2},
    ),
}
REAL_SIZES = {
    "deberta-v3-base": DEBERTA_V3
    | {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072, "num_hidden_layers": 12},
    # Two of its 24 blocks stand for all, which would not fit in memory twice.
    "deberta-v2-xlarge": DEBERTA_V2 | {"attention_head_size": 64, "num_hidden_layers": 2},
}


def random_checkpoint(folder, model_type, config, noise):
    """`noise` moves every parameter, since biases of 0 and scales of 1 would hide a mix-up."""
    import torch
    from transformers import AutoConfig, AutoModelForQuestionAnswering

    torch.manual_seed(0)
    model = AutoModelForQuestionAnswering.from_config(AutoConfig.for_model(model_type, **config))
    for parameter in model.parameters():
        parameter.data += noise * torch.randn_like(parameter)
    model.save_pretrained(folder)
    toy.write_tokenizer(folder)
    return folder


def load(name, max_length, depth=None):
    windows = {"max_length": max_length, "max_question_length": 24}
    overrides = {"model.pretrained": name, "model.depth": depth, "train.precision": "float32", "windows": windows}
    return qajax.load(qajax.load_config("quickstart", overrides))


def long_and_short(words):
    text = " ".join(np.random.default_rng(0).choice(toy.WORDS, words))
    return [Question("long", "What does Ada sell?", f"eggs {text}", (Gold("eggs", 0),)), toy.shop_questions(1)[1]]


def assert_agrees(model, questions):
    states, gradients = compare(model, questions)
    assert states < 1e-4
    assert gradients < 1e-3


def assert_exports(model, folder, questions):
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    qajax.export(model, folder, format="hf")
    theirs, loading = AutoModelForQuestionAnswering.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    batch, texts = first_windows(model, questions), zip(*((each.text, each.context) for each in questions), strict=True)
    inputs = AutoTokenizer.from_pretrained(folder)(
        *map(list, texts), padding="max_length", max_length=batch.is_token.shape[1], return_tensors="pt"
    )
    with torch.no_grad():
        expected = np.array([each.numpy() for each in theirs(**inputs).values()])
    found = np.array(jax.jit(lambda params: apply_reader(model.module, params, batch)[:2])(model.params))
    np.testing.assert_allclose(found[:, batch.is_token], expected[:, batch.is_token], atol=1e-3)


@pytest.mark.parity
@pytest.mark.parametrize("name", TOYS)
def test_a_toy_agrees_past_its_window_and_buckets_and_exports_after_surgery(name, tmp_path):
    model, questions = load(random_checkpoint(tmp_path / "toy", *TOYS[name], noise=0.2), 96), long_and_short(60)
    assert_agrees(model, questions)
    assert_exports(qajax.reinit(model, "*/ffn_output/*", 0, scope="last"), tmp_path / "export", questions)


@pytest.mark.parity
@pytest.mark.parametrize("name", ["modernbert", "deberta v2"])
def test_a_toy_cut_to_one_layer_exports_and_cannot_grow_back(name, tmp_path):
    model = load(random_checkpoint(tmp_path / "toy", *TOYS[name], noise=0.2), 96, depth=1)
    assert "block_1" not in model.params["encoder"]
    assert_exports(model, tmp_path / "export", long_and_short(20))
    with pytest.raises(qajax.QajaxError, match=r"model\.depth is 2, but"):
        load(tmp_path / "export", 96, depth=2)


@pytest.mark.parity
@pytest.mark.parametrize(("buckets", "max_distance"), [(256, 512), (256, 1024), (128, 512), (512, 2048), (8, 32)])
def test_every_distance_falls_in_debertas_bucket(buckets, max_distance):
    import torch
    from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

    distances = np.arange(-8192, 8193)
    theirs = make_log_bucket_position(torch.tensor(distances), buckets, max_distance).numpy()
    ours = log_buckets(distances, buckets, max_distance)
    np.testing.assert_array_equal(ours.clip(-buckets, buckets), theirs.clip(-buckets, buckets))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("distilbert/distilbert-base-cased-distilled-squad", 200),
        ("FacebookAI/xlm-roberta-base", 200),
        ("answerdotai/ModernBERT-base", 400),
    ],
)
def test_real_weights(name, words, tmp_path):
    asked = [each for each in read_questions("sample:dev").questions if each.answers]
    text = " ".join(" ".join(dict.fromkeys(each.context for each in asked)).split()[:words])
    questions = [replace(asked[0], context=text), asked[-1]]
    model = load(name, 1024 if "Modern" in name else 384)
    assert_agrees(model, questions)
    assert_exports(model, tmp_path, questions)


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_SIZES)
def test_deberta_at_its_real_size_and_past_its_last_bucket(name, tmp_path):
    folder = random_checkpoint(tmp_path, "deberta-v2", REAL_SIZES[name], noise=0.01)
    assert json.loads((folder / "config.json").read_text())["max_position_embeddings"] == 512
    assert_agrees(load(folder, 640), long_and_short(540))


@pytest.mark.slow
def test_modernbert_reads_its_longest_window(tmp_path):
    config = MODERNBERT | {"max_position_embeddings": 8192}
    assert_agrees(load(random_checkpoint(tmp_path, "modernbert", config, noise=0.2), 8192), long_and_short(8180))
