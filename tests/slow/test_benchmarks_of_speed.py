"""The races against PyTorch still run, at toy size. Their timings are not judged."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from qajax.extraction.tables import read_table

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
QUICK = ("--batches=2", "--rounds=1", "--no-compile", "--precision=float32", "--json")


def printed(*command):
    return subprocess.check_output([sys.executable, *command], text=True, cwd=ROOT).splitlines()


def report(*command):
    return json.loads("".join(printed(*command)))


def test_throughput(recipe, run):
    figures = report("-m", "benchmarks.speed.throughput", recipe.data.train, "--model", run.folder, *QUICK)
    for phase in ("train", "predict", "latency"):
        ours, theirs = (figures[phase][name]["questions_per_second"] for name in ("qajax", "pytorch"))
        assert figures[f"{phase}_ratio"] == pytest.approx(ours / theirs)
    assert figures["predict"]["pytorch"]["f1"] == figures["predict"]["qajax"]["f1"] > 90


def test_throughput_of_a_recurrent_reader(recipe, glove_file):
    options = ["--model=docqa", f"--glove={glove_file}", "--batch-size=4", *QUICK]
    figures = report("-m", "benchmarks.speed.throughput", recipe.data.train, *options)
    ours, theirs = (figures["train"][name]["questions_per_second"] for name in ("qajax", "pytorch"))
    assert figures["train_ratio"] == pytest.approx(ours / theirs)
    assert "predict" not in figures  # The model is untrained, and PyTorch's version of it only trains.


TINY = ("--depth=1", "--rows=1", "--length=16")


def test_accelerator_needs_no_datasets(tmp_path, monkeypatch):
    (tmp_path / "datasets.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    names = ["bidaf", "docqa", "gpt", "roberta"]
    figures = report("benchmarks/accelerator.py", *TINY, "--no-compile", "--models", *names)
    for name in names:
        assert [check["passed"] for check in figures[name]["parity"].values()] == [True, True]
        assert set(figures[name]["speed"]["tokens_per_second"]) == {"qajax", "pytorch"}


def test_accelerator_reports_the_lead_over_the_best_peer():
    speed = report("benchmarks/accelerator.py", *TINY, "--models=albert")["albert"]["speed"]
    rates = speed["tokens_per_second"]
    assert speed["train_ratio"] == rates["qajax"] / max(rates["pytorch"], rates["pytorch_compiled"])


def test_accelerator_stops_at_its_time_limit_and_says_what_it_left_out(tmp_path):
    figures = report("benchmarks/accelerator.py", "--minutes=0.55", "--out", tmp_path / "report.json")
    assert figures["roberta"]["not_run"]["pytorch_compiled"] == "out of time"
    assert json.loads((tmp_path / "report.json").read_text()) == figures


def test_the_hosts_work_and_the_first_answer(recipe_file, run):
    host = printed("-m", "benchmarks.speed.host", recipe_file, "--steps=60")
    assert [line.split(":")[0] for line in host] == [
        "scoring, with new tokens",
        "scoring, with cached tokens",
        "loop",
        "save",
    ]
    waits = printed("-m", "benchmarks.speed.first_answer", "--model", run.folder, "--rounds=1")
    assert [line.split(":")[0] for line in waits] == ["qajax ask", "empty cache", "full cache", "full cache"]


def test_a_gpus_arithmetic(recipe, recipe_file, run):
    command = "-m", "benchmarks.quality.gpu_arithmetic"
    answers, gradient = (
        printed(*command, check, recipe.data.train, "--model", run.folder) for check in ("answers", "gradient")
    )
    assert answers[1].startswith("gpu bfloat16: F1")
    assert float(answers[1].split()[3].rstrip(",")) > 90
    assert [line.split(":")[0] for line in gradient[1:]] == ["cpu bfloat16", "gpu bfloat16"]
    assert report(*command, "training", recipe_file)["f1"] > 90


def test_cpu_readers_and_their_deployment(recipe, run, tmp_path):
    options = "--model", run.folder, "--turns=2", "--plot", tmp_path / "speed.png"
    printed("-m", "benchmarks.speed.cpu_readers", recipe.data.train, tmp_path, *options)
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert (len(figures), min(each["f1"] for each in figures.values()) > 90) == (6, True)
    _, row = printed("-m", "benchmarks.speed.deployment", recipe.data.train, tmp_path / "int8")
    assert row.startswith(str(tmp_path / "int8"))


def test_serving(recipe, run):
    sizes = "--questions=20", "--requests=40", "--rounds=1"
    figures = report("-m", "benchmarks.speed.serving", recipe.data.train, "--model", run.folder, *sizes)
    assert (figures["answers_that_differ_alone"], figures["requests"], len(figures["megabytes"])) == (0, 40, 6)


def test_models(recipe, run, word_runs):
    models = run.folder, word_runs("bidaf").folder
    _, first, second = printed("-m", "benchmarks.speed.models", recipe.data.eval, *models, "--rounds=1")
    assert (first.split()[-1], second.split()[0]) == ("1.00", str(models[1]))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_review_page(tmp_path):
    lines = printed("-m", "benchmarks.speed.review_page", tmp_path, "--documents=3", "--formats=csv", "--seconds=1")
    assert any("save and open the next" in line for line in lines)
    assert any(each.cell.reviewed for each in read_table(tmp_path / "table-3.csv"))
