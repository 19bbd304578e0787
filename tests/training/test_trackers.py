"""The trackers, with their real libraries offline and with stand-ins that fail. Nothing leaves this machine."""

import json
import os
import signal
import struct
import sys
import time
from contextlib import suppress

import pytest
from processes import ended, started, two_hosts, wait_for

import qajax
from qajax.config import to_yaml
from qajax.errors import QajaxError, TakenOverError
from qajax.files.store import open_store
from qajax.runs import run_folder
from qajax.training import trackers
from qajax.training.config import TrainConfig
from qajax.training.metric_log import MetricLog

# It answers as the service does: a resumed run's next step follows the last that was stored.
STAND_IN = """
import json, os, pathlib, time
home, Settings = pathlib.Path(os.environ["STAND_IN"]), dict

class init:
    def __init__(self, id, **rest):
        print("wandb: View run at ...")
        while (home / "hangs").exists():
            time.sleep(0.05)
        self.config, self.file = self, home / f"{id}.curve"
        self.step = json.loads(self.file.read_text().splitlines()[-1])[0] + 1 if self.file.exists() else 0

    def log(self, row, step, commit):
        if (home / "fails").exists():
            raise ConnectionError("The service is down.\\nTry later.")
        with self.file.open("a") as file:
            print(json.dumps([step, row]), file=file)

    def finish(self, status):
        (home / "status").write_text(str(status))

    update = define_metric = lambda *_, **rest: None
"""


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    variables = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        **{f"WANDB_{kind}DIR": str(tmp_path) for kind in ("", "CONFIG_", "CACHE_", "DATA_")},
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def service(tmp_path, monkeypatch):
    """The folder of a stand-in for Weights & Biases. A file called `fails` or `hangs` there makes it do so."""
    (home := tmp_path / "service").mkdir()
    (home / "wandb.py").write_text(STAND_IN)
    monkeypatch.setenv("STAND_IN", str(home))
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
    yield home
    (home / "hangs").unlink(missing_ok=True)


def opened(folder, names="wandb", train=0, holdout=-1, is_stopping=lambda: False):
    folder.mkdir(parents=True, exist_ok=True)
    return MetricLog(open_store(folder), {"train": train, "holdout": holdout}, TrainConfig(trackers=names), is_stopping)


def log_steps(log, *steps):
    for step in steps:
        log.write("train", step, {"loss": 1 / step, "loss_my term!": 1.0, "text": "Flo sells drums"})


def curves(service):
    rows = (map(json.loads, path.read_text().splitlines()) for path in service.glob("*.curve"))
    return sorted([(row["step"], "holdout/score" in row) for _, row in each] for each in rows)


def until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("It never happened.")


def wandb_records(path):
    """Reads an offline run, which is a LevelDB log of protocol buffers after a header of seven bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record, block = path.read_bytes(), 7, b"", 2**15
    while at + 7 <= len(data):
        size, kind = struct.unpack_from("<HB", data, at + 4)
        record, at = record + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % block if -at % block < 7 else 0
        if kind in (1, 4):  # A whole record, or the last part of one.
            yield Record.FromString(record)
            record = b""


def mlflow_runs(tmp_path):
    """Returns each run's folder in MLflow's file store."""
    return [tag.parents[1] for tag in tmp_path.glob("mlruns/*/*/tags/qajax.id")]


def mlflow_steps(run, key):
    return [int(line.split()[2]) for line in (run / "metrics" / key).read_text().splitlines()]


def test_the_real_libraries_get_each_step_once_and_only_metrics_and_settings(tmp_path, monkeypatch, caplog, capfd):
    folder, both = tmp_path / "study/control/seed-0", ["wandb", "mlflow"]
    folder.mkdir(parents=True)
    monkeypatch.setenv("PASSWORD", "Flo's own")
    recipe = "description: Flo's notes\nmodel: {labels: [Flo]}\ntrain: {batch_size: 8, remat: %s}"
    (folder / "config.yaml").write_text(recipe % "false")
    with pytest.raises(ZeroDivisionError), opened(folder, both) as log:
        log_steps(log, 1, 2, 3, 0)
    (folder / "config.yaml").write_text(recipe % "true")
    with opened(folder, both, train=2) as log:
        log_steps(log, 3, 4)
        log.write("holdout", 4, {"score": 0.5, "threshold": None})
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")

    [run] = mlflow_runs(tmp_path)
    assert [mlflow_steps(run, key) for key in ("train/loss", "holdout/score")] == [[1, 2, 3, 4], [4]]
    assert {path.name: path.read_text() for path in run.glob("params/*")} == {
        "train.batch_size": "8",
        "train.remat": "False",
    }
    assert sorted(path.name for path in run.glob("tags/*")) == ["mlflow.runName", "qajax.id"]
    assert (run / "tags/mlflow.runName").read_text() == "study/control/seed-0"

    first, second = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime)
    assert first.name == second.name
    records = list(wandb_records(second))
    rows = [
        {item.nested_key[0] if item.nested_key else item.key: item.value_json for item in each.history.item}
        for each in records
    ]
    found = [(row["step"], row.get("train/loss", row.get("holdout/score"))) for row in rows if row]
    assert [(int(step), float(value)) for step, value in found] == [*((n, 1 / n) for n in (1, 2, 3, 4)), (4, 0.5)]
    assert {item.key: item.value_json for each in records for item in each.config.update} == {
        "train.batch_size": "8",
        "train.remat": "true",
    }
    kinds = {each.WhichOneof("record_type") for each in records}
    assert kinds <= {"header", "run", "telemetry", "config", "metric", "history", "summary", "exit"}
    assert [each.run.host for each in records if each.run.host] == list(second.parent.glob("files/*")) == []
    assert not any(b"Flo" in path.read_bytes() for path in [second, *run.rglob("*")] if path.is_file())


def test_a_resumed_run_sends_what_is_missing_and_another_run_has_its_own_curve(service, tmp_path):
    folder = tmp_path / "run"
    with opened(folder, names=()) as log:
        log_steps(log, 1)
    assert [path.name for path in folder.iterdir()] == ["metrics.jsonl"]
    with opened(folder, train=1) as log:
        log_steps(log, 2, 3)
    # It goes on elsewhere from an earlier step, and then once more with a scoring of the holdout that was interrupted.
    folder = folder.rename(tmp_path / "elsewhere")
    with opened(folder, train=2) as log:
        log_steps(log, 3, 4)
    with opened(folder, train=4) as log:
        log.write("holdout", 4, {"score": 1.0})
    whole = [(1, False), (2, False), (3, False), (4, False), (4, True)]
    assert curves(service) == [whole]

    run_folder.clear(open_store(folder))
    with opened(folder, names=()) as log:
        log_steps(log, 7)
    with opened(folder, train=7), opened(tmp_path / "other") as log:
        log_steps(log, 9)
    assert curves(service) == [whole, [(7, False)], [(9, False)]]


@pytest.mark.parametrize("retry_seconds", [0, 1000], ids=["while training", "at the end"])
def test_a_tracker_that_fails_is_one_warning_and_catches_up(service, tmp_path, caplog, monkeypatch, retry_seconds):
    monkeypatch.setattr(trackers, "_RETRY_SECONDS", retry_seconds)
    (service / "fails").touch()
    with opened(tmp_path / "run") as log:
        log_steps(log, 1)
        until(lambda: log._trackers._senders["wandb"].fault)
        (service / "fails").unlink()
        log_steps(log, 2, 3)
        until(lambda: retry_seconds or curves(service))
    assert caplog.messages == ["wandb failed: The service is down. Training goes on, and it will be tried again."]
    assert curves(service) == [[(1, False), (2, False), (3, False)]]


def test_a_tracker_that_hangs_holds_up_no_step_and_is_given_up_on(service, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(trackers, "_PATIENCE_SECONDS", 0.2)
    (service / "hangs").touch()
    with opened(tmp_path / "run") as log:
        sender = log._trackers._senders["wandb"]
        sender._process.send_signal(signal.SIGSTOP)
        log_steps(log, *range(1, 2000))  # That is more than a pipe holds.
    assert "wandb may lack some of this run's metrics: it did not answer in time" in caplog.text
    assert sender.has_ended.wait(60)


def test_a_process_that_has_lost_its_run_does_not_mark_it_as_failed(service, tmp_path):
    with suppress(TakenOverError), opened(tmp_path / "run") as log:
        log_steps(log, 1)
        until(lambda: curves(service))
        raise TakenOverError("Another process has taken over.")
    assert log._trackers._senders["wandb"].has_ended.wait(60)
    assert not (service / "status").exists()


@pytest.mark.parametrize("recovers", [True, False])
def test_a_stopping_run_waits_for_no_tracker_and_leaves_no_process_for_long(service, tmp_path, monkeypatch, recovers):
    monkeypatch.setattr(trackers, "_PATIENCE_SECONDS", 1000 if recovers else 0.2)
    (service / "hangs").touch()
    with opened(tmp_path / "run", is_stopping=lambda: True) as log:
        log_steps(log, 1)
    if recovers:
        (service / "hangs").unlink()
    assert log._trackers._senders["wandb"].has_ended.wait(60)
    assert curves(service) == [[(1, False)]] * recovers
    assert not recovers or (service / "status").read_text() == "255"


def test_mlflow_without_an_address_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    with opened(tmp_path / "run", "mlflow"):
        pass
    assert "MLFLOW_TRACKING_URI is not set" in caplog.text


def test_a_missing_package_is_an_error_before_the_first_step(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(QajaxError, match=r"train\.trackers has mlflow, but it is not installed.*'\.\[mlflow\]'"):
        opened(tmp_path / "run", "mlflow")


def test_a_saved_recipe_switches_no_tracker_on():
    recipe = qajax.load_config(qajax.load_config("quickstart", {"train.trackers": "wandb"}), {"seed": 1})
    assert recipe.train.trackers == ("wandb",)
    assert "trackers" not in to_yaml(recipe)


@pytest.mark.slow
def test_a_killed_run_resumes_on_two_hosts_as_one_curve(recipe_file, tmp_path):
    folder, arguments = (
        tmp_path / "run",
        (recipe_file, "train.trackers=[mlflow,wandb]", "train.max_steps=200", "--json"),
    )
    with started("train", *arguments, "--out", folder) as process:
        wait_for(process, "Step 40:")
    until(lambda: any("status: 5" in (run / "meta.yaml").read_text() for run in mlflow_runs(tmp_path)))  # It is KILLED.
    with two_hosts(*arguments, folder=folder) as processes:
        (status, out, err), (other_status, other_out, _) = map(ended, processes)
    assert (status, other_status, other_out, "warning" in err) == (0, 0, "", False), err
    assert json.loads(out)["steps"] == 200
    [run] = mlflow_runs(tmp_path)
    assert mlflow_steps(run, "train/loss") == list(range(10, 201, 10))
    assert mlflow_steps(run, "holdout/score") == list(range(40, 201, 40))
    assert (run / "params/train.max_steps").read_text() == "200"
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 2
    assert qajax.load(folder).config.train.trackers == ()


@pytest.mark.slow
def test_sigterm_ends_the_command_while_a_tracker_hangs(service, recipe_file, tmp_path):
    (service / "hangs").touch()
    patient = "from qajax.training import trackers; trackers._PATIENCE_SECONDS = 1000\n"
    arguments = recipe_file, "train.trackers=wandb", "train.max_steps=100000", "--out", tmp_path / "run"
    with started("train", *arguments, prelude=patient) as process:
        wait_for(process, "Step 40:")
        process.terminate()
        status, _, err = ended(process)
    assert (status, "Saved step" in err, curves(service)) == (143, True, [])
    (service / "hangs").unlink()
    until((service / "status").exists)
    assert len(curves(service)[0]) == len((tmp_path / "run/metrics.jsonl").read_text().splitlines())
