"""The loop on a task that has nothing to do with questions."""

import json
import shutil
import signal
import threading

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qajax.checkpoint import Checkpoints, CheckpointWriter
from qajax.errors import DivergedError
from qajax.files.store import open_store
from qajax.runtime.signals import exiting_on_sigterm
from qajax.terminal.progress_bars import show_progress
from qajax.training.config import TrainConfig
from qajax.training.loop import fit
from qajax.training.optimizer import OptimizerConfig
from qajax.training.pace import Workload
from qajax.training.task import LossSum, Validation

START = {"slope": np.zeros((1, 1), "f")}
CONFIG = TrainConfig(max_steps=20, batch_size=4, eval_every=6, checkpoint_every=5, log_every=3)
TIMINGS = ("seconds", "compile_seconds", "points_per_second")


class Line:
    """Fits y = 2x under noise. Validation prefers a slope of 1, so the best checkpoint is not the last."""

    unit, units_per_epoch, steps_per_epoch = "points", 40, 10
    validate_start = None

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
    checkpoints = Checkpoints(folder / "checkpoints")
    slopes = {s: checkpoints.restore(s, {"params": START})[0]["params"]["slope"].item() for s in checkpoints.steps()}
    return checkpoints.ranked_steps()[0], slopes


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


@pytest.fixture(params=[0, 2], ids=["as on a CPU", "as on an accelerator"])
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
    assert list(slopes) == [6, 10, 12]
    assert np.isfinite(slopes[12])


class Signalled(Line):
    def __init__(self, number, at_batch=None):
        super().__init__()
        self.number, self.at_batch = number, at_batch

    def batch(self, step):
        if step == self.at_batch:
            signal.raise_signal(self.number)
        return super().batch(step)

    def validate(self, params):
        if self.at_batch is None:
            signal.raise_signal(self.number)
            pytest.fail("the validation went on")
        return super().validate(params)


@pytest.mark.usefixtures("_calls_ahead")
def test_a_signal_saves_the_step_that_it_falls_in_and_changes_no_result(unbroken, tmp_path):
    # Between checkpoints; in a validation; in the same one, which the resumed run owes; just before one; at the end.
    for at_batch, saved_step in ((3, 4), (None, 6), (None, 6), (11, 12), (19, 20)):
        number, raised = (signal.SIGINT, KeyboardInterrupt) if saved_step < 10 else (signal.SIGTERM, SystemExit)
        with exiting_on_sigterm(), pytest.raises(raised):
            train(tmp_path, Signalled(number, at_batch))
        assert max(saved(tmp_path)[1]) == saved_step
    train(tmp_path, Line())
    assert (saved(tmp_path), logged(tmp_path)) == (saved(unbroken), logged(unbroken))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.fixture(scope="module")
def stopped_at_15(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    with pytest.raises(KeyboardInterrupt):
        train(folder, Line(stop_at=17))
    return folder


def test_a_rehearsal_changes_no_result_and_forecasts_only_what_is_left(unbroken, stopped_at_15, tmp_path, caplog):
    folder = shutil.copytree(stopped_at_15, tmp_path / "run")
    workload = Workload(Line().batch(0), 1, 1, time_scoring=lambda params: (3600, 0))
    with caplog.at_level("INFO", "qajax"):
        fit(Line(), START, CONFIG, OptimizerConfig(learning_rate=0.2), 0, folder, workload)
    assert "for 5 steps, 2.0 h for 2 scorings" in caplog.text
    assert (saved(folder), logged(folder)) == (saved(unbroken), logged(unbroken))


@pytest.mark.parametrize("files", ["**/*", "optimizer/**/d/*", "params/_METADATA", "record/*", "metrics/*", "_*"])
def test_a_truncated_checkpoint_is_set_aside_for_the_one_before(unbroken, stopped_at_15, tmp_path, caplog, files):
    folder = shutil.copytree(stopped_at_15, tmp_path / "run")
    for path in filter(lambda path: path.is_file(), (folder / "checkpoints/15").glob(files)):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with caplog.at_level("INFO", "qajax"):
        train(folder, Line())
    assert "step 15 is damaged" in caplog.text
    assert "Resuming from step 12" in caplog.text
    assert (saved(folder), logged(folder)) == (saved(unbroken), logged(unbroken))


def test_orbaxs_own_manager_opens_the_checkpoints(unbroken):
    with ocp.CheckpointManager(unbroken / "checkpoints", options=ocp.CheckpointManagerOptions(read_only=True)) as steps:
        found = steps.restore(steps.latest_step(), args=ocp.args.Composite(params=ocp.args.StandardRestore(START)))
    assert found.params["slope"].item() == saved(unbroken)[1][20]


def test_a_host_other_than_the_first_writes_checkpoints_that_orbax_opens(tmp_path, monkeypatch):
    trees = {
        "params": {"kernel": np.arange(6, dtype="f").reshape(2, 3), "bias": np.zeros(3, "f"), "count": np.int32(7)}
    }
    with monkeypatch.context() as patch:
        patch.setattr(jax, "process_index", lambda: 1)
        writer = CheckpointWriter(open_store(tmp_path))
        writer.save(5, trees, {"step": 5}, None, None)
        writer.finish()
    np.testing.assert_equal(Checkpoints(tmp_path).restore(5, trees), (trees, {"step": 5}))
    np.testing.assert_equal(ocp.StandardCheckpointer().restore(tmp_path / "5/params"), trees["params"])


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
    with show_progress():
        train(tmp_path, Line(), CONFIG.model_copy(update={"max_steps": 3}))
    out, err = capsys.readouterr()
    assert out == ""
    assert "\x1b" not in err
    assert all(part in err for part in ("training 3/3", "loss", "points/s", "0:00:00 left"))


def test_a_slow_disk_skips_routine_checkpoints_and_never_a_scored_one(tmp_path, monkeypatch):
    written, write, may_write = [], CheckpointWriter._write, threading.Event()

    def slowly(writer, step, *contents):
        assert may_write.wait(60), "training waited for the disk"
        written.append(step)
        write(writer, step, *contents)

    class Opening(Line):
        def validate(self, params):
            may_write.set()
            return super().validate(params)

    monkeypatch.setattr(CheckpointWriter, "_write", slowly)
    train(tmp_path, Opening(), CONFIG.model_copy(update={"checkpoint_every": 1, "eval_every": 10}))
    assert {9, 10, 19, 20} <= set(written)
    assert written == sorted(written)
    assert len([step for step in written if step < 9]) <= 1


def test_a_crowded_cpu_takes_no_step_while_it_holds_a_checkpoints_copy(tmp_path, monkeypatch):
    class Watching(Line):
        def batch(self, step):
            assert step == 0 or Checkpoints(tmp_path / "checkpoints").steps()[-1:] == [step]
            return super().batch(step)

    monkeypatch.setattr("qajax.training.saving.is_crowded", lambda: True)
    train(tmp_path, Watching(), CONFIG.model_copy(update={"checkpoint_every": 1, "max_steps": 4}))
