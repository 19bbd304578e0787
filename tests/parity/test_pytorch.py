"""Against transformers' encoders: real weights, and random ones for the layouts that those do not have."""

import shutil
from functools import cache

import numpy as np
import pytest
import toy
from oracle import decode_gold_labels
from torch_reference import compare, relative_error

import qajax
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.sources import read_questions
from qajax.huggingface.hub import fetch
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.jax_runner import apply_reader
from qajax.tasks.span_qa.symptoms import COLLAPSED_SPREAD, token_spread

pytestmark = pytest.mark.parity

ALBERT = "albert/albert-base-v2"
ROBERTA = "deepset/roberta-base-squad2"
SIBLINGS = ["google-bert/bert-base-uncased", ROBERTA]
AWKWARD = ["In 1990, 12,000, (42) ``quoted'' ½ ﬁg Café  naïve\r\n毎朝 🦊 [SEP] <pad> x\u0301", "1,2, 3,"]


@pytest.fixture(scope="module")
def albert():
    return pretrained(ALBERT)


@cache
def pretrained(name):
    return qajax.load(qajax.load_config("quickstart", {"model.pretrained": name, "train.precision": "float32"}))


def test_real_weights(albert):
    states, gradients = compare(albert, read_questions("sample:dev").questions[1:5])
    assert states < 1e-4
    assert gradients < 1e-3


def test_layer_groups(tmp_path, recipe):
    toy.write_checkpoint(tmp_path, num_hidden_layers=3, num_hidden_groups=2, inner_group_num=2, hidden_act="relu")
    model = qajax.load(qajax.load_config(recipe, {"model.pretrained": tmp_path}))
    states, gradients = compare(model, toy.shop_questions(2))
    assert states < 1e-5
    assert gradients < 1e-3


@pytest.mark.parametrize("name", [pytest.param(SIBLINGS[0], marks=pytest.mark.slow), ROBERTA])
def test_real_weights_of_the_siblings(name):
    states, gradients = compare(pretrained(name), read_questions("sample:dev").questions[1:3])
    assert states < 1e-4
    assert gradients < 1e-3


@pytest.mark.parametrize("embedding_size", [16, 32], ids=["projected", "full width"])
def test_electra_with_random_weights(tmp_path, recipe, embedding_size):
    import torch
    from transformers import ElectraConfig, ElectraForPreTraining

    torch.manual_seed(0)
    sizes = {key: value for key, value in toy.CONFIG.items() if key != "model_type" and "group" not in key}
    sizes |= {"embedding_size": embedding_size, "hidden_act": "gelu", "initializer_range": 0.2}
    ElectraForPreTraining(ElectraConfig(**sizes)).save_pretrained(tmp_path)
    toy.write_tokenizer(tmp_path)
    model = qajax.load(qajax.load_config(recipe, {"model.pretrained": tmp_path}))
    states, gradients = compare(model, toy.shop_questions(2))
    assert states < 1e-5
    assert gradients < 1e-3


def test_the_sketchy_reader_is_transformers_classifier(tmp_path, recipe):
    import torch
    from transformers import AlbertForSequenceClassification

    from benchmarks.pytorch.training import to_torch

    config = {"model.pretrained": toy.write_checkpoint(tmp_path), "model.sketchy": True}
    model = qajax.load(qajax.load_config(recipe, config))
    theirs, head = (
        AlbertForSequenceClassification.from_pretrained(tmp_path).eval(),
        model.params["sketchy"]["answerability"],
    )
    theirs.classifier.load_state_dict({"weight": torch.tensor(head["kernel"].T), "bias": torch.tensor(head["bias"])})
    batch = cut_windows(toy.shop_questions(2), model.tokenizer, model.config.windows).batch(range(4), 4, 32)
    ids, segments, is_token = to_torch(batch)[:3]
    answerable, unanswerable = theirs(ids, is_token, segments).logits.detach().numpy().T
    ours = apply_reader(model.module, model.params, batch).unanswerable_logit
    assert relative_error(ours, unanswerable - answerable) < 1e-4


def test_a_fine_tuned_roberta_answers_and_abstains():
    reader, text = qajax.Reader(pretrained(ROBERTA)), "Café Über opened 🦊 in  1841, beside the mill."
    assert reader.ask("When did the café open?", text).answer == "1841"
    assert reader.ask("Who owns the bakery?", text).answer is None


def test_resetting_the_shared_layer_collapses_albert_and_resetting_its_last_copy_does_not(albert):
    windows = cut_windows(read_questions("sample:dev").questions[:1], albert.tokenizer, albert.config.windows)
    batch = windows.batch([0], 1, windows.lengths()[0])
    shared, last = (qajax.reinit(albert, "*/ffn_output/*", 0, scope=scope) for scope in ("shared", "last"))
    assert token_spread(shared.module, batch)(shared.params) < COLLAPSED_SPREAD / 10
    assert token_spread(last.module, batch)(last.params) > COLLAPSED_SPREAD * 10


@pytest.mark.parametrize("name", [ALBERT, *SIBLINGS])
def test_inputs_are_those_of_transformers(name):
    from transformers import AutoTokenizer

    questions, theirs = read_questions("sample:dev").questions, AutoTokenizer.from_pretrained(name)
    windows = cut_windows(questions, pretrained(name).tokenizer, WindowConfig())
    for index, (question, length) in enumerate(zip(questions, windows.lengths(), strict=True)):
        batch, expected = (
            windows.batch([index], 1, length),
            theirs(question.text, question.context, return_token_type_ids=True),
        )
        assert batch.token_ids[0].tolist() == expected["input_ids"]
        assert batch.segment_ids[0].tolist() == expected["token_type_ids"]


def assert_spiece_alone_gives_the_same_tokens(albert, folder, texts):
    for name in ("config.json", "spiece.model"):
        shutil.copy(fetch(ALBERT).folder / name, folder)
    for ours, expected in zip(
        read_tokenizer(folder, ALBERT).encode(texts), albert.tokenizer.encode(texts), strict=True
    ):
        np.testing.assert_array_equal(ours, expected)


def test_spiece_alone_on_awkward_text(albert, tmp_path):
    assert_spiece_alone_gives_the_same_tokens(albert, tmp_path, AWKWARD)


def test_spiece_alone_on_squad(albert, tmp_path, squad_folder):
    questions = read_questions(squad_folder / "dev-v2.0.json.gz").questions
    texts = sorted({text for question in questions for text in (question.text, question.context)})
    assert_spiece_alone_gives_the_same_tokens(albert, tmp_path, texts)


def test_vocab_txt_alone_gives_berts_tokens(tmp_path):
    bert = pretrained(SIBLINGS[0])
    for name in ("config.json", "vocab.txt", "tokenizer_config.json"):
        shutil.copy(fetch(SIBLINGS[0]).folder / name, tmp_path)
    for ours, expected in zip(
        read_tokenizer(tmp_path, "BERT").encode(AWKWARD), bert.tokenizer.encode(AWKWARD), strict=True
    ):
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize(
    ("name", "max_length"), [pytest.param(ALBERT, 384, marks=pytest.mark.slow), (ALBERT, 160), (ROBERTA, 384)]
)
def test_gold_spans_survive_windows_labels_and_decoding_on_all_of_dev(squad_folder, name, max_length):
    model = pretrained(name)
    dev = read_questions(squad_folder / "dev-v2.0.json.gz")
    windows = cut_windows(dev.questions, model.tokenizer, WindowConfig(max_length=max_length))
    figures = scoring.squad_metrics(dev, decode_gold_labels(windows, model.config.decoding), threshold=0)
    print(f"HasAns_f1 {figures['HasAns_f1']:.3f}, answers in no window {len(windows.unreachable)}")
    assert figures["HasAns_f1"] >= 99.9
    assert figures["NoAns_f1"] == 100
