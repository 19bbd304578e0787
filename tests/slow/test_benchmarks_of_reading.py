"""The benchmarks that need no PyTorch still run, at toy size."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import toy

from qajax.data.questions import Gold, Question

pytestmark = pytest.mark.slow
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def output(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(BENCHMARKS / name), run_name="__main__")
    return capsys.readouterr().out


def test_calibration_and_documents(run, tmp_path, monkeypatch, capsys):
    common = [toy.write_squad(tmp_path / "d.json", toy.shop_questions(200, first=100)), "--model", run.folder]
    table = output("calibration.py", [*common, "--trials", 3], monkeypatch, capsys).splitlines()
    split_by, precision, found, not_broken = table[2].split()[:4]
    assert (split_by, precision, not_broken) == ("paragraph", "0.8", "3")
    assert int(found) > 0  # A hundred paragraphs are not always enough.
    sizes = ["--questions", 10, "--calibration-questions", 20]
    assert "After calibrating: F1" in output("documents.py", common + sizes, monkeypatch, capsys)


@pytest.mark.parametrize("answerable", [True, False])
def test_a_crop_fits_and_keeps_what_the_question_is_about(answerable, tokenizer):
    crop = runpy.run_path(str(BENCHMARKS / "cropped_paragraphs.py"))["crop"]
    sentence, thing = f"{toy.NAMES[0]} sells {toy.THINGS[0]}.", toy.THINGS[0]
    for before in range(9):
        context = "Shop is open. " * before + sentence + " Shop is open." * (8 - before)
        golds = (Gold(thing, context.index(thing)),) if answerable else ()
        question = Question("q", f"{toy.NAMES[0]} sells {thing}?", context, golds)
        cropped = crop(question, 24, tokenizer, np.random.default_rng(before))
        asked, kept = tokenizer.encode([cropped.text, cropped.context])
        assert tokenizer.layout.overhead(len(asked.ids)) + len(kept.ids) <= 24
        assert sentence in cropped.context
        assert [cropped.context[gold.start : gold.end] for gold in cropped.answers] == [gold.text for gold in golds]
