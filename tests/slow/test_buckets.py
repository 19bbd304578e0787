"""Real processes that train into emulated buckets, under kills, takeovers, outages and slow uploads."""

import hashlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import toy
from emulators import DROP, point_at, proxy, upload, variables
from processes import assert_identical, ended, started, two_hosts, wait_for
from stand_in import FIELDS

import qajax
from qajax.checkpoint import Checkpoints
from qajax.files.buckets import client, records
from qajax.files.store import open_store
from qajax.params import fingerprint
from qajax.tasks.span_qa.task import SpanTask

pytestmark = pytest.mark.slow

_WRITES = ("PUT", "POST")


@pytest.fixture
def machine(scheme, bucket, emulator_port, tmp_path):
    """Returns the variables of a new machine, which has an empty disk and reaches the bucket through a `fault`."""
    numbers = itertools.count()
    with ExitStack() as proxies:

        def new(fault=lambda *_: None):
            port = proxies.enter_context(proxy(emulator_port(scheme), fault))
            return os.environ | variables(scheme, port) | {"XDG_CACHE_HOME": str(tmp_path / f"disk{next(numbers)}")}

        yield new


@contextmanager
def held_at(*patterns, then=None):
    """Yields a fault and an event. Once requests have matched each pattern in turn, all wait for the block's end."""
    left, reached, released = [*patterns], threading.Event(), threading.Event()

    def fault(method, subject):
        if left and re.search(left[0], f"{'PUT' if method in _WRITES else method} {subject}", re.DOTALL):
            del left[0]
        if not left:
            reached.set()
            released.wait()
        return None if left else then

    try:
        yield fault, reached
    finally:
        released.set()


def reach(event, process):
    while not event.wait(0.05):
        assert process.poll() is None, ended(process)


def assert_whole(url, local):
    """Checks a finished run against an unbroken one, and that its plain copies are up to date."""
    assert_identical(url, local)
    for name in ("result.json", "metrics.jsonl", "predictions.jsonl"):
        assert client.read(f"{url}/{name}") == (open_store(url) / name).read().read_bytes()
    checkpoints = Checkpoints(open_store(url) / "checkpoints")
    assert checkpoints.steps() == Checkpoints(local / "checkpoints").steps()
    assert not any(map(checkpoints.damage, checkpoints.steps()))


_CHECKPOINT, _RECORD = r"PUT .*/checkpoints/", r"PUT .*\.records/.*json"
_MOMENTS = {
    "between its claim and its first record": [_RECORD],
    "while it describes the run": [r"PUT .*tokenizer\.json"],
    "in a checkpoint's upload": [_CHECKPOINT] * 4,
    "between the upload and its record": [_CHECKPOINT, _RECORD, _CHECKPOINT, _RECORD],
    "while it prunes": [_CHECKPOINT, *[r"DELETE .*/checkpoints/"] * 3],
    "before its result": [r"PUT .*result\.json"],
    "before its result's plain copy": [r"PUT .*result\.json"] * 2,
}


def test_a_run_that_is_killed_at_each_kind_of_moment_ends_as_an_unbroken_one(bucket, machine, run, recipe_file):
    for moment, patterns in _MOMENTS.items():
        with (
            held_at(*patterns, then=DROP) as (fault, reached),
            started("train", recipe_file, "--out", bucket, environment=machine(fault)) as process,
        ):
            reach(reached, process)
        print(f"Killed {moment}, with the steps {Checkpoints(open_store(bucket) / 'checkpoints').steps()}.")
    with started("train", recipe_file, "--out", bucket, environment=machine()) as process:
        assert ended(process)[0] == 0
    assert_whole(bucket, run.folder)
    stored = {each.url for each in client.find(f"{bucket}/{records.OBJECTS}").values()}
    assert stored == {each.url for each in records.latest(bucket).files.values()}


@pytest.mark.parametrize(
    ("scheme", "patterns"),
    [("gs", [_CHECKPOINT, _RECORD]), ("s3", [r"DELETE .*/checkpoints/"]), ("gs", [_CHECKPOINT, r"PUT .*rewriteTo"])],
    ids=["at a record", "at a deletion", "at a plain copy"],
)
def test_a_frozen_machine_that_thaws_stops_and_damages_nothing(bucket, machine, run, recipe_file, patterns):
    command = "train", recipe_file, "--out", bucket
    with ExitStack() as frozen:
        fault, reached = frozen.enter_context(held_at(*patterns))
        with started(*command, environment=machine(fault)) as old:
            reach(reached, old)
            old.send_signal(signal.SIGSTOP)
            with started(*command, environment=machine()) as new:
                status, _, err = ended(new)
            assert status == 0, err
            result = client.read(f"{bucket}/result.json")
            frozen.close()  # The requests that were on their way now reach the bucket.
            old.send_signal(signal.SIGCONT)
            status, _, err = ended(old)
    assert (status, "Traceback" in err, "has taken this run over" in err.splitlines()[-1]) == (2, False, True), err
    assert client.read(f"{bucket}/result.json") == result
    assert_whole(bucket, run.folder)


def test_sigterm_in_the_library_finishes_the_uploads_and_an_outage_is_outlasted(bucket, machine, run, recipe_file):
    script = "import logging, qajax, sys; logging.basicConfig(level='ERROR'); qajax.train(*sys.argv[1:])"
    with ExitStack() as slow:
        fault, reached = slow.enter_context(held_at(_CHECKPOINT))
        with subprocess.Popen([sys.executable, "-c", script, recipe_file, bucket], env=machine(fault)) as process:
            reach(reached, process)
            process.terminate()
            slow.close()
    assert process.returncode == -signal.SIGTERM  # Nothing was unwound.
    saved = Checkpoints(open_store(bucket) / "checkpoints").steps()[-1]
    logged = [json.loads(line)["step"] for line in client.read(f"{bucket}/metrics.jsonl").splitlines()]
    assert saved > 25
    assert logged[-1] == saved - saved % 10

    is_down, is_over = threading.Event(), threading.Event()

    def outage(method, subject):
        if method in _WRITES and "/checkpoints/" in subject:
            is_down.set()
        return DROP if is_down.is_set() and not is_over.is_set() else None

    with started("train", recipe_file, "--out", bucket, environment=machine(outage)) as process:
        assert f"step {saved} " in wait_for(process, "Resuming")
        assert "does not answer" in wait_for(process, "warning: ")  # The client's own retries are over by then.
        is_over.set()
        status, _, err = ended(process)
    assert (status, "Traceback" in err, "damaged" in err) == (0, False, False), err
    assert_whole(bucket, run.folder)


@pytest.mark.parametrize("scheme", ["s3"])
def test_two_hosts_take_over_from_two_others_and_match_one_process(bucket, machine, recipe_file, tmp_path):
    with started("train", recipe_file, "--out", tmp_path / "one", devices=2) as process:
        assert ended(process)[0] == 0
    with ExitStack() as stalled:
        fault, reached = stalled.enter_context(held_at(_CHECKPOINT, _RECORD, _CHECKPOINT))
        with two_hosts(recipe_file, folder=bucket, environments=(machine(fault), machine())) as old:
            reach(reached, old[0])
            with two_hosts(recipe_file, folder=bucket, ranks=(1, 0), environments=(machine(), machine())) as new:
                finished = [*map(ended, new)]
            stalled.close()
            stopped = [*map(ended, old)]
    assert [(status, "Resuming" in err) for status, _, err in finished] == [(0, False), (0, True)], finished
    assert [(status, "has taken this run over" in err) for status, _, err in stopped] == [(2, True)] * 2, stopped
    assert_whole(bucket, tmp_path / "one")


@pytest.mark.parametrize("scheme", ["gs"])
def test_no_step_waits_for_a_slow_bucket(scheme, bucket, emulator_port, recipe, tmp_path, monkeypatch):
    config = qajax.load_config(recipe, {"train": {"max_steps": 1000, "eval_every": 1000, "log_every": 1}})
    batch, times, last_step, delays = SpanTask.batch, {}, threading.Event(), []

    def timed(task, step):
        times[step] = time.monotonic()
        if step == 999:
            last_step.set()
        return batch(task, step)

    def delay(*_):
        if 1 in times and not last_step.is_set():
            delays.append(last_step.wait(seconds))

    monkeypatch.setattr(SpanTask, "batch", timed)
    with proxy(emulator_port(scheme), delay) as port:
        point_at(scheme, port, monkeypatch)
        # In the last run no request is answered until the last step has begun, so a step that waited would never end.
        for out, seconds in (
            (tmp_path / "local", 0),
            (f"{bucket}/0", 0),
            (f"{bucket}/1", 1),
            (f"{bucket}/never", None),
        ):
            for each in (times, last_step, delays):
                each.clear()
            qajax.train(config, out)
            print(
                f"{out}: {(times[999] - times[20]) / 979 * 1e3:.1f} ms a step, {len(delays)} requests held {seconds} s"
            )
        assert delays
        assert_identical(f"{bucket}/never", tmp_path / "local")


def test_a_file_that_travels_in_parts_arrives_whole(bucket):
    content = os.urandom(2**20) * 110 + b"end"
    with open_store(bucket).own() as run, run.replace(["large"]) as staged:
        (staged / "large").write_bytes(content)
    assert (
        hashlib.sha256((open_store(bucket) / "large").read().read_bytes()).digest() == hashlib.sha256(content).digest()
    )
    open_store(bucket).delete()


@pytest.mark.parametrize("scheme", ["s3"])
def test_a_run_is_calibrated_exported_taught_from_and_learned_with(bucket, run, recipe, held_out, cli, tmp_path):
    start, data = upload(run.folder, f"{bucket}/run"), upload(held_out, f"{bucket}/held-out.json")
    for command in (
        ("calibrate", start, data, "--out", f"{bucket}/calibrated"),
        ("report", f"{bucket}/calibrated"),
        ("export", start, "--out", f"{bucket}/hf", "--format", "hf"),
        ("export", start, "--with", f"{bucket}/hf", "--out", f"{bucket}/calibrated", "--overwrite"),
        ("check", data, "--model", f"{bucket}/hf"),
        ("eval", f"{bucket}/calibrated", data),
    ):
        outcome = cli(*command)
        assert outcome.status == 0, outcome.err
    assert open_store(f"{bucket}/calibrated").list() == ["export.json", "members"]

    taught = qajax.load_config(recipe, {"distill.teacher": f"{bucket}/hf", "train.max_steps": 2})
    for seed in (0, 1):
        assert qajax.train(qajax.load_config(taught, {"seed": seed}), start, overwrite=True).result["steps"] == 2
        assert (qajax.load(start).config.seed, Checkpoints(open_store(start) / "checkpoints").steps()[-1]) == (seed, 2)

    rows = ["document,Seller"]
    for number, name in enumerate(toy.NAMES * 2):
        client.write(f"{bucket}/docs/{number}.txt", f"Shop {number} is open.\n\n{name} sells drums.".encode())
        rows.append(f"docs/{number}.txt,{name}")
    client.write(f"{bucket}/labels.csv", "\n".join(rows).encode())
    qajax.learn(f"{bucket}/labels.csv", FIELDS[:1], model=f"{bucket}/hf", out=f"{bucket}/learned")
    (cell,) = qajax.extract(FIELDS[:1], f"{bucket}/docs/0.txt", model=f"{bucket}/learned")
    assert (cell.source, cell.calibrated) == (f"{bucket}/docs/0.txt", True)
    assert fingerprint(qajax.load(f"{bucket}/learned/reader").params) == fingerprint(qajax.load(f"{bucket}/hf").params)


@pytest.mark.parametrize("scheme", ["s3"])
def test_a_run_is_read_while_its_owner_prunes_and_a_mistyped_recipe_leaves_it_alone(
    bucket, machine, recipe, recipe_file, caplog
):
    endless = {"train.max_steps": 10**6, "train.eval_every": 10**6, "train.log_every": 10**6}
    with started(
        "train",
        recipe_file,
        *(f"{key}={value}" for key, value in endless.items()),
        "--out",
        bucket,
        environment=machine(),
    ) as process:
        checkpoints, seen = Checkpoints(open_store(bucket) / "checkpoints"), set()
        while len(seen) < 5:
            assert process.poll() is None, ended(process)
            if checkpoints.steps():
                seen.add(fingerprint(qajax.load(bucket).params))
        with pytest.raises(qajax.QajaxError, match="another recipe"):
            qajax.train(recipe, bucket)
        process.terminate()
        status, _, err = ended(process)
    assert (status, "Saved step" in err, "damaged" in caplog.text) == (143, True, False), err
