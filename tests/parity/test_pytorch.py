"""Against transformers' ALBERT: real weights, and random ones for the layouts that base-v2 does not have."""

import shutil

import jax
import numpy as np
import pytest
import toy
from oracle import decode_gold_labels

import qajax
from qajax.data.sources import read_questions
from qajax.data.windows import WindowConfig, cut_windows
from qajax.models.encoder import Encoder
from qajax.params import by_path
from qajax.pretrained.albert import tensor_name
from qajax.pretrained.hub import fetch
from qajax.pretrained.tokenizer import read_tokenizer
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.loss import verified_loss
from qajax.tasks.span_qa.predictor import apply_reader

pytestmark = pytest.mark.parity

ALBERT = "albert/albert-base-v2"
AWKWARD = ["In 1990, 12,000, (42) ``quoted'' ½ ﬁg Café  naïve\r\n毎朝 🦊 [SEP] <pad> x\u0301", "1,2, 3,"]


@pytest.fixture(scope="module")
def albert():
    return qajax.load(qajax.load_config("quickstart", {"train.precision": "float32"}))


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def compare(model, questions, per_group=1):
    """The relative error of the hidden states, and that of the worst parameter's gradient."""
    from torch_albert import TorchReader
    from torch_training import to_torch
    from transformers import AlbertModel

    windows = cut_windows(questions, model.tokenizer, model.config.windows)
    batch = windows.batch(range(len(questions)), len(questions), windows.lengths().max() + 3)
    reference = TorchReader(AlbertModel.from_pretrained(model.config.model.pretrained, add_pooling_layer=False)).eval()
    reference.copy_heads(model.params["heads"])
    their_states = reference.encode(to_torch(batch)).detach().numpy()
    reference(to_torch(batch)).backward()
    their_gradients = {name.removeprefix("albert."): p.grad.numpy() for name, p in reference.named_parameters()}

    states = jax.jit(Encoder(model.config.model.encoder).apply)({"params": model.params["encoder"]}, *batch[:3])
    gradients = jax.jit(jax.grad(lambda p: verified_loss(apply_reader(model.module, p, batch), batch).mean()))(
        model.params
    )
    errors = {}
    for path, ours in by_path(gradients).items():
        name = (
            tensor_name(path, per_group) or {"kernel": "verifier.weight", "bias": "verifier.bias"}[path.split("/")[-1]]
        )
        theirs = their_gradients.pop(name)
        # A softmax ignores a shift, so the true gradient of these is zero and both sides hold only rounding.
        if path.endswith(("key/bias", "span/bias")):
            assert np.abs(ours).max() < 1e-5
        else:
            errors[path] = relative_error(ours, theirs.T if path.endswith("kernel") else theirs)
    assert not their_gradients
    worst = relative_error(states[batch.is_token], their_states[batch.is_token]), max(errors.values())
    print(f"hidden states {worst[0]:.1e}, worst gradient {worst[1]:.1e}")
    return worst


def test_real_weights(albert):
    states, gradients = compare(albert, read_questions("sample:dev").questions[1:5])
    assert states < 1e-4
    assert gradients < 1e-3


@pytest.mark.parametrize("activation", ["gelu", "relu"])
def test_layer_groups(tmp_path, recipe, activation):
    toy.write_checkpoint(tmp_path, num_hidden_layers=5, num_hidden_groups=2, inner_group_num=2, hidden_act=activation)
    model = qajax.load(qajax.load_config(recipe, {"model.pretrained": tmp_path}))
    states, gradients = compare(model, toy.shop_questions(2), per_group=2)
    assert states < 1e-5
    assert gradients < 1e-3


def test_inputs_are_those_of_transformers(albert):
    from transformers import AutoTokenizer

    questions, theirs = read_questions("sample:dev").questions, AutoTokenizer.from_pretrained(ALBERT)
    windows = cut_windows(questions, albert.tokenizer, albert.config.windows)
    for index, (question, length) in enumerate(zip(questions, windows.lengths(), strict=True)):
        batch, expected = (
            windows.batch([index], 1, length),
            theirs(question.text, question.context, return_token_type_ids=True),
        )
        assert batch.token_ids[0].tolist() == expected["input_ids"]
        assert batch.segment_ids[0].tolist() == expected["token_type_ids"]


def assert_spiece_alone_gives_the_same_tokens(albert, folder, texts):
    shutil.copy(fetch(ALBERT).folder / "spiece.model", folder)
    for ours, expected in zip(read_tokenizer(folder).encode(texts), albert.tokenizer.encode(texts), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_spiece_alone_on_awkward_text(albert, tmp_path):
    assert_spiece_alone_gives_the_same_tokens(albert, tmp_path, AWKWARD)


def test_spiece_alone_on_squad(albert, tmp_path, squad_folder):
    questions = read_questions(squad_folder / "dev-v2.0.json.gz").questions
    texts = sorted({text for question in questions for text in (question.text, question.context)})
    assert_spiece_alone_gives_the_same_tokens(albert, tmp_path, texts)


@pytest.mark.parametrize("max_length", [384, 160])
def test_gold_spans_survive_windows_labels_and_decoding_on_all_of_dev(albert, squad_folder, max_length):
    dev = read_questions(squad_folder / "dev-v2.0.json.gz")
    windows = cut_windows(dev.questions, albert.tokenizer, WindowConfig(max_length=max_length))
    figures = scoring.figures(dev, decode_gold_labels(windows, albert.config.decoding), threshold=0)
    print(f"HasAns_f1 {figures['HasAns_f1']:.3f}, answers in no window {len(windows.unreachable)}")
    assert figures["HasAns_f1"] >= 99.9
    assert figures["NoAns_f1"] == 100
