"""The benchmarks still run, at toy size. Their timings are not judged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import toy

pytestmark = pytest.mark.parity

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def report(*command):
    return json.loads(subprocess.run([sys.executable, *command], check=True, stdout=subprocess.PIPE).stdout)


def test_throughput(recipe, tmp_path):
    model = toy.write_checkpoint(tmp_path, max_position_embeddings=512)
    figures = report(BENCHMARKS / "throughput.py", recipe.data.train, "--model", model, "--batches=2", "--json")
    rates = figures["questions_per_second"]
    assert figures["train_ratio"] == pytest.approx(rates["qajax"] / rates["pytorch"])


def test_throughput_of_a_recurrent_reader(recipe, glove_file):
    options = ["--model=docqa", f"--glove={glove_file}", "--batch-size=4", "--batches=1", "--rounds=1", "--json"]
    assert report(BENCHMARKS / "throughput.py", recipe.data.train, *options)["train_ratio"] > 0


def test_accelerator_needs_no_datasets():
    hidden = f"import sys; sys.modules['datasets'] = None; sys.path.insert(0, {str(BENCHMARKS)!r})"
    figures = report("-c", f"{hidden}; import accelerator; accelerator.main()", "--depth=1", "--rows=1", "--length=16")
    for name in ("albert", "bidaf", "docqa"):
        assert figures[name]["parity"]["bfloat16"]["passed"]
        assert set(figures[name]["speed"]["tokens_per_second"]) == {"qajax", "pytorch"}
