"""Every model's training and prediction, at its published size, through XLA's CUDA compiler for an H100."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.random_models import full_size_models

pytestmark = pytest.mark.gpu_compile

SCRIPT = Path(__file__).parents[2] / "benchmarks/compile_for_gpu.py"
# Blocks are all alike and each adds to the time, so two stand for twelve wherever no figure is checked.
DEPTH = 2
RECURRENT = ("bidaf", "docqa")
# cuDNN's kernel has no place for a window on both sides, or for DeBERTa's position terms.
FUSED_BLOCKS = {"retro_reader": 2 * DEPTH, "modernbert": 1, "deberta": 0, "bidaf": 0, "docqa": 0}


def compiled(model, **options):
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    return json.loads(subprocess.check_output([sys.executable, SCRIPT, model, *flags]))


def check_exchanges(figures, devices):
    """A device sends its gradient and its share of the weights once, and keeps only its share of the state."""
    size, sent = 4 * figures["parameters"], figures["bytes_sent"]
    assert sent["reduce-scatter"] == (pytest.approx(size, rel=0.01) if devices > 1 else 0)
    assert sent["all-gather"] == sent["reduce-scatter"] / devices
    assert sent["all-reduce"] < 100
    assert figures["argument_gigabytes"] < 3 * size / devices / 1e9 + 0.02


@pytest.fixture(autouse=True)
def _optimized(monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")


@pytest.mark.parametrize("devices", [1, 8])
@pytest.mark.parametrize("model", full_size_models(DEPTH))
def test_training(model, devices):
    is_recurrent = model in RECURRENT
    figures = compiled(model, devices=devices, depth=DEPTH, **{"rows": 64, "length": 160} if is_recurrent else {})
    assert figures["cudnn_attention_kernels"] == 2 * FUSED_BLOCKS.get(model, DEPTH)
    # Five scans over 672 steps in all need a product and the gates at each step of both passes.
    assert figures["kernels_in_loops"] in (range(4 * 672, 5001) if is_recurrent else [0])
    check_exchanges(figures, devices)


@pytest.mark.parametrize("devices", [1, 8])
@pytest.mark.parametrize("model", full_size_models(DEPTH))
def test_prediction(model, devices):
    figures = compiled(model, devices=devices, depth=DEPTH, predict=True)
    assert figures["cudnn_attention_kernels"] == FUSED_BLOCKS.get(model, DEPTH)
    assert figures["bytes_sent"]["all-reduce"] == 0


def test_micro_batches_and_remat_still_reduce_the_gradient_once():
    figures = compiled("albert", devices=8, depth=DEPTH, micro_batches=3, remat=True)
    assert figures["cudnn_attention_kernels"] == 3 * 3 * DEPTH
    check_exchanges(figures, devices=8)


def test_alberts_step_stays_lean():
    figures = compiled("albert", rows=32, length=192)
    assert 10 < figures["gigabytes_moved"] <= 16
    assert figures["scratch_gigabytes"] <= 2
