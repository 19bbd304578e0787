"""The probing page's code, and the benchmark that is built on it, run at toy size."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import qajax

pytestmark = pytest.mark.slow


def test_the_page(recipe, model, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/experiment/probing.md").read_text(encoding="utf-8")
    monkeypatch.setattr(qajax, "load", lambda _: model, raising=False)
    names = {"__name__": __name__}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    # The toy vocabulary spells out the question, which is read whole and so leaves the context two windows.
    assert 12 < names["rows"].can_point[0, 1:].argmax() - 1 <= 24
    assert capsys.readouterr().out == "(3, 2, 48, 32) (2, 2, 2, 48, 48)\n"
    qajax.register_model("mixed", names["MixedLayers"])
    run = qajax.train(qajax.load_config(recipe, {"model.type": "mixed", "train.remat": True}), tmp_path)
    assert run.metrics["f1"] > 90


def test_the_collapse_after_a_reset(recipe, checkpoint, tmp_path, monkeypatch, capsys):
    sizes = ["--window", 48, "--seeds", 0, "--last", 1]
    arguments = ["reset_collapse", recipe.data.train, tmp_path / "f.svg", "--model", checkpoint, *sizes]
    monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
    runpy.run_module("benchmarks.quality.reset_collapse", run_name="__main__")
    assert "scope=last, steps=1, strength=0.5: spread 0." in capsys.readouterr().out
    assert "strength 0.25" in (tmp_path / "f.svg").read_text(encoding="utf-8")
