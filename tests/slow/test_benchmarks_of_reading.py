"""The benchmarks that need no PyTorch still run, at toy size."""

import runpy
import sys
from pathlib import Path

import pytest
import toy

pytestmark = pytest.mark.slow


def output(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / name), run_name="__main__")
    return capsys.readouterr().out


def test_calibration_and_documents(run, tmp_path, monkeypatch, capsys):
    common = [toy.write_squad(tmp_path / "d.json", toy.shop_questions(200, first=100)), "--model", run.folder]
    table = output("calibration.py", [*common, "--trials", 3], monkeypatch, capsys).splitlines()
    split_by, precision, found, not_broken = table[2].split()[:4]
    assert (split_by, precision, not_broken) == ("paragraph", "0.8", "3")
    assert int(found) > 0  # A hundred paragraphs are not always enough.
    sizes = ["--questions", 10, "--calibration-questions", 20]
    assert "After calibrating: F1" in output("documents.py", common + sizes, monkeypatch, capsys)
