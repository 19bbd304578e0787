"""The races against PyTorch still run, at toy size. Their timings are not judged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
QUICK = ("--batches=2", "--rounds=1", "--no-compile", "--precision=float32", "--json")


def report(*command):
    return json.loads(subprocess.run([sys.executable, *command], check=True, cwd=ROOT, stdout=subprocess.PIPE).stdout)


def test_throughput(recipe, run):
    figures = report("-m", "benchmarks.speed.throughput", recipe.data.train, "--model", run.folder, *QUICK)
    for phase in ("train", "predict"):
        ours, theirs = (figures[phase][name]["questions_per_second"] for name in ("qajax", "pytorch"))
        assert figures[f"{phase}_ratio"] == pytest.approx(ours / theirs)
    assert figures["predict"]["pytorch"]["f1"] == figures["predict"]["qajax"]["f1"] > 90


def test_throughput_of_a_recurrent_reader(recipe, glove_file):
    options = ["--model=docqa", f"--glove={glove_file}", "--batch-size=4", *QUICK]
    figures = report("-m", "benchmarks.speed.throughput", recipe.data.train, *options)
    ours, theirs = (figures["train"][name]["questions_per_second"] for name in ("qajax", "pytorch"))
    assert figures["train_ratio"] == pytest.approx(ours / theirs)
    assert "predict" not in figures  # The model is untrained, and PyTorch's version of it only trains.


@pytest.mark.parametrize("name", ["albert", "bidaf", "docqa", "gpt"])
def test_accelerator_needs_no_datasets(name):
    hidden = "import sys; sys.modules['datasets'] = None"
    sizes = (f"--models={name}", "--depth=1", "--rows=1", "--length=16")
    figures = report("-c", f"{hidden}; from benchmarks import accelerator; accelerator.main()", *sizes)
    assert figures[name]["parity"]["bfloat16"]["passed"]
    assert set(figures[name]["speed"]["tokens_per_second"]) == {"qajax", "pytorch"}


def test_precisions(recipe, run):
    pytest.importorskip("onnxruntime")
    command = [sys.executable, "-m", "benchmarks.quality.precisions", recipe.data.train, "--model", run.folder]
    lines = dict(line.split(": ") for line in subprocess.check_output(command, text=True, cwd=ROOT).splitlines())
    assert set(lines) == {"qajax float32", "onnx float32", "onnx int8", "qajax bf16"}
    assert lines["onnx float32"] == lines["qajax float32"]
