"""The loop on a task that has nothing to do with questions."""

import json
from contextlib import closing

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qajax.checkpoint import Checkpoints
from qajax.errors import DivergedError
from qajax.training.loop import TrainConfig, fit
from qajax.training.optimizer import OptimizerConfig
from qajax.training.task import LossSum, Validation

START = {"slope": np.zeros((1, 1), "f")}
CONFIG = TrainConfig(max_steps=20, batch_size=4, eval_every=6, checkpoint_every=5, log_every=3)
TIMINGS = ("seconds", "compile_seconds", "points_per_second")


class Line:
    """Fits y = 2x under noise. Validation prefers a slope of 1, so the best checkpoint is not the last."""

    unit, units_per_epoch, steps_per_epoch = "points", 40, 10

    def __init__(self, stop_at=None, poison_at=None):
        self.stop_at, self.poison_at = stop_at, poison_at

    def batch(self, step):
        if step == self.stop_at:
            raise KeyboardInterrupt
        x = np.random.default_rng(step).normal(size=(4, 1)).astype("f")
        return x * (np.nan if step == self.poison_at else 1), np.ones((4, 1), "f")

    def loss(self, params, batch, key):
        x, weight = batch
        error = x @ params["slope"] - 2 * x + 0.1 * jax.random.normal(key, x.shape)
        return LossSum((weight * error**2).sum(), weight.sum())

    def validate(self, params):
        return Validation(-abs(params["slope"].item() - 1), {"slope": params["slope"].item()})

    def symptoms(self, params, recent_loss):
        return []


def train(folder, task, config=CONFIG):
    return fit(task, START, config, OptimizerConfig(learning_rate=0.2), seed=0, folder=folder)


def saved(folder):
    with closing(Checkpoints(folder / "checkpoints", read_only=True)) as checkpoints:
        slopes = {
            s: checkpoints.restore(s, {"params": START})[0]["params"]["slope"].item() for s in checkpoints.steps()
        }
        return checkpoints.best_step(), slopes


def logged(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in row.items() if key not in TIMINGS} for row in rows]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder, Line())
    return folder


def test_the_best_and_the_latest_checkpoint_are_kept(unbroken):
    best, slopes = saved(unbroken)
    assert (best, list(slopes)) == (6, [6, 20])
    assert slopes[20] == pytest.approx(2, abs=0.4)


def test_metrics_are_logged_at_their_intervals_and_at_the_end(unbroken):
    steps = {
        split: [row["step"] for row in logged(unbroken) if row["split"] == split] for split in ("train", "holdout")
    }
    assert steps == {"train": [3, 6, 9, 12, 15, 18, 20], "holdout": [6, 12, 18, 20]}


@pytest.fixture(params=[0, 1], ids=["as on a CPU", "as on an accelerator"])
def _calls_ahead(request, monkeypatch):
    monkeypatch.setattr("qajax.training.loop.calls_ahead", lambda: request.param)


@pytest.mark.usefixtures("_calls_ahead")
def test_a_run_that_is_interrupted_again_and_again_equals_an_unbroken_one(unbroken, tmp_path):
    for stop_at in (4, 11, 17):
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path, Line(stop_at=stop_at))
        with (tmp_path / "metrics.jsonl").open("a") as file:
            file.write('\0\0\n{"step": 9')
    train(tmp_path, Line())
    assert saved(tmp_path) == saved(unbroken)
    assert logged(tmp_path) == logged(unbroken)


@pytest.mark.usefixtures("_calls_ahead")
@pytest.mark.parametrize("poison_at", [12, 14], ids=["between checkpoints", "on a checkpoint"])
def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, poison_at):
    with pytest.raises(DivergedError, match=f"loss is not finite at step {poison_at + 1}.*step 12 is kept"):
        train(tmp_path, Line(poison_at=poison_at))
    _, slopes = saved(tmp_path)
    assert list(slopes) == [6, 12]
    assert np.isfinite(slopes[12])


def test_tensorboard_shows_each_logged_step_once_after_a_resume(tmp_path):
    config = CONFIG.model_copy(update={"tensorboard": True})
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, Line(stop_at=4), config)
    train(tmp_path, Line(), config)
    events = EventAccumulator(str(tmp_path / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("train/loss")] == [3, 6, 9, 12, 15, 18, 20]


def test_one_shape_compiles_once(tmp_path, caplog):
    with jax.log_compiles():
        train(tmp_path, Line(), CONFIG.model_copy(update={"max_steps": 3}))
    # Only the step takes a batch: [devices, passes, 4 rows, 1].
    assert sum(message.startswith("Compiling") and ",4,1]" in message for message in caplog.messages) == 1


def test_progress_is_plain_lines_off_a_terminal(tmp_path, capsys):
    train(tmp_path, Line(), CONFIG.model_copy(update={"max_steps": 3}))
    out, err = capsys.readouterr()
    assert out == ""
    assert "\x1b" not in err
    assert all(part in err for part in ("training 3/3", "loss", "points/s", "0:00:00 left"))
