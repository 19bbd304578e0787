"""Against transformers' GPT, with random weights, and its GPT-2, with real ones."""

import json
import shutil

import jax
import numpy as np
import pytest

import qajax
from qajax.data.sentences.transformations import SentenceBatch, joined
from qajax.data.tokenizers.bpe import train_tokenizer
from qajax.huggingface.decoders import read_byte_pairs
from qajax.huggingface.hub import fetch
from qajax.tasks.inference import apply_module
from qajax.tasks.language_model.loss import next_token_loss

pytestmark = pytest.mark.parity

GPT2 = "openai-community/gpt2"
TEXT = "The mill wasn't built in 1841; Ada's café — “the Fox” 🦊 — stood there.\n\n  It sold apples, and boats."


@pytest.fixture(scope="module")
def random_gpt(tmp_path_factory):
    """With only the files that OpenAI's own tokenizer had."""
    import torch
    from transformers import OpenAIGPTConfig, OpenAIGPTLMHeadModel

    folder = tmp_path_factory.mktemp("openai-gpt")
    tables = json.loads(train_tokenizer("lowercase", 30, lambda: [TEXT]).definition)["model"]
    (folder / "vocab.json").write_text(json.dumps(tables["vocab"]))
    merges = "".join(f"{left} {right}\n" for left, right in tables["merges"])
    (folder / "merges.txt").write_text(f"#version: 0.2\n{merges}", encoding="utf-8")
    torch.manual_seed(0)
    model = OpenAIGPTLMHeadModel(OpenAIGPTConfig(vocab_size=len(tables["vocab"]), n_embd=48, n_layer=3, n_head=4))
    for weight in model.parameters():  # Biases and gains too, or a mix-up among them would not show.
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return str(folder)


@pytest.fixture(params=["random_gpt", GPT2])
def name(request):
    return GPT2 if request.param == GPT2 else request.getfixturevalue(request.param)


def test_tokens_logits_loss_and_greedy_text_agree(name):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = qajax.load(qajax.Recipe(model={"type": "gpt", "pretrained": name}, train={"precision": "float32"}))
    token_ids, tokenizer = model.tokenizer.encode([TEXT])[0][None], AutoTokenizer.from_pretrained(name)
    assert token_ids[0].tolist() == tokenizer(TEXT).input_ids

    reference, inputs = AutoModelForCausalLM.from_pretrained(name).eval(), torch.tensor(token_ids).long()
    with torch.no_grad():
        theirs = reference(inputs, labels=inputs)
    ours = np.asarray(jax.jit(model.module.apply)({"params": model.params}, token_ids))
    # GPT-2's logits share an offset near -100, which would hide an error in how they differ.
    centred = [each - each.mean(axis=-1, keepdims=True) for each in (ours, theirs.logits.numpy())]
    error = np.linalg.norm(ours - theirs.logits.numpy()) / np.linalg.norm(centred[1])
    print(f"{name}: relative error {error:.1e}")
    assert error < 1e-4
    count = token_ids.shape[1] - 1
    loss = next_token_loss(ours[:, :-1], token_ids[:, 1:], np.array([count]))[0] / count
    assert loss == pytest.approx(float(theirs.loss), rel=1e-4)

    continued = reference.generate(inputs, max_new_tokens=8, do_sample=False)[0].tolist()
    text = qajax.LanguageModel(model).generate(TEXT, max_tokens=8, temperature=0)
    assert model.tokenizer.decode(token_ids[0]) + text == model.tokenizer.decode(continued)


def test_gpt2s_older_tokenizer_files_give_the_same_ids(tmp_path):
    folder = fetch(GPT2).folder
    for file in ("config.json", "vocab.json", "merges.txt"):
        shutil.copy(folder / file, tmp_path)
    old, new = (read_byte_pairs(each) for each in (tmp_path, folder))
    assert old.encode([TEXT])[0].tolist() == new.encode([TEXT])[0].tolist()
    assert (old.boundary, new.boundary, old.is_lossless, new.is_lossless) == (50256, 50256, True, True)


def test_the_special_tokens_do_not_swamp_gpt2s_vocabulary():
    model = qajax.load(qajax.load_config("gpt-cola", {"model.pretrained": GPT2, "train.precision": "float32"}))
    sequence = joined(model.tokenizer.encode(["The mill was built in 1841."]), 50257, 32)
    batch = SentenceBatch(sequence[None, None], np.array([[len(sequence)]]), np.zeros(1))
    logits = jax.jit(lambda params: apply_module(model.module, params, batch[:2]).token_logits)(model.params)
    assert jax.nn.softmax(logits)[..., 50257:].sum(axis=-1).max() < 0.05
