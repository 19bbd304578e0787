"""An export for transformers, loaded there as a colleague would load it."""

import math
import re

import jax
import numpy as np
import pytest

import qajax
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.sources import read_questions
from qajax.tasks.span_qa.decoding import WindowLogits, decode
from qajax.tasks.span_qa.jax_runner import apply_reader

pytestmark = pytest.mark.parity


def compare(model, folder, questions):
    """With transformers' own tokenization and padding."""
    import torch
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    theirs, loading = AutoModelForQuestionAnswering.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    texts = [question.text for question in questions], [question.context for question in questions]
    inputs = AutoTokenizer.from_pretrained(folder)(*texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        their_logits = np.array([each.numpy() for each in theirs(**inputs).values()])

    windows = cut_windows(questions, model.tokenizer, model.config.windows)
    batch = windows.batch(range(len(questions)), len(questions), windows.lengths().max())
    our_logits = np.array(jax.jit(lambda params: apply_reader(model.module, params, batch)[:2])(model.params))
    error = np.abs(our_logits - their_logits)[:, batch.is_token].max()
    print(f"largest error of a logit: {error:.1e}")
    assert error < 1e-3

    def best_spans(logits):
        rows = [WindowLogits(index, *row, 0.0) for index, row in enumerate(logits.swapaxes(0, 1))]
        return [(each.spans[0].start, each.spans[0].end) for each in decode(windows, rows, model.config.decoding)]

    assert best_spans(our_logits) == best_spans(their_logits)


@pytest.mark.parametrize(
    "name", ["albert/albert-base-v2", pytest.param("deepset/roberta-base-squad2", marks=pytest.mark.slow)]
)
def test_real_weights_give_the_same_logits_and_spans(name, tmp_path, monkeypatch, capsys):
    model = qajax.load(qajax.load_config("quickstart", {"model.pretrained": name, "train.precision": "float32"}))
    folder = qajax.export(model, tmp_path, format="hf")
    compare(model, folder, read_questions("sample:dev").questions[2:5])
    if "squad2" in name:
        monkeypatch.chdir(folder)
        exec(re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], {})
        assert capsys.readouterr().out.splitlines()[-1] == "1841"


def test_an_untied_model_does_too(model, recipe, tmp_path):
    deeper = qajax.load_config(model.config, {"model.encoder.blocks": [0] * 4})
    untied = qajax.reinit(qajax.Model(deeper, model.params, model.tokenizer, math.inf), "*/ffn/*", 0, scope="last")
    compare(untied, qajax.export(untied, tmp_path, format="hf"), read_questions(recipe.data.eval).questions[:4])
