"""Real processes under signals, full disks and several hosts."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import toy
from processes import assert_identical, ended, started, two_hosts, wait_for

import qajax
from qajax.checkpoint import Checkpoints
from qajax.params import by_path, fingerprint

pytestmark = pytest.mark.slow

# The small files fit, and the weights do not. Python would leave its own byte code cut short, and fail on it later.
_FULL_DISK = (
    "import resource, sys; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (16_000,) * 2); "
)


def test_twenty_kills_change_nothing(recipe, recipe_file, tmp_path):
    overrides = {"train.max_steps": 400, "train.log_every": 1, "model.dropout": 0.1}
    unbroken = qajax.train(qajax.load_config(recipe, overrides), tmp_path / "unbroken").folder
    killed, rng, in_saves = tmp_path / "killed", random.Random(0), 0
    command = ["train", recipe_file, "--out", killed, *(f"{key}={value}" for key, value in overrides.items())]
    for kill in range(20):
        with started(*command, "train.checkpoint_every=2") as process:
            wait_for(process, "training " if kill % 5 else "devices")
            time.sleep(rng.uniform(0, 1))
        assert process.returncode == -signal.SIGKILL
        in_saves += any(not path.name.isdecimal() for path in killed.glob("checkpoints/*"))
    print(f"{in_saves} of 20 kills fell in a save")
    assert in_saves
    qajax.train(qajax.load_config(recipe, overrides), killed)
    assert_identical(killed, unbroken)
    assert all(path.name.isdecimal() for path in killed.glob("checkpoints/*"))


def test_sigterm_and_ctrl_c_save_and_say_how_to_resume(run, recipe, recipe_file, tmp_path):
    for number in (signal.SIGTERM, signal.SIGINT):
        with started("train", recipe_file, "--out", tmp_path, "train.checkpoint_every=2") as process:
            wait_for(process, "training ")
            process.send_signal(number)
            status, _, err = ended(process)
        assert status == 128 + number
        assert f"Saved step {Checkpoints(tmp_path / 'checkpoints').steps()[-1]} of 120" in err
        assert "The same command resumes" in err
        assert "Traceback" not in err
    assert_identical(qajax.train(recipe, tmp_path).folder, run.folder)


def test_a_full_disk_is_one_error_and_costs_nothing_that_was_saved(run, recipe, recipe_file, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "result.json").unlink()
    qajax.export(folder, tmp_path / "old")
    *_, last = Checkpoints(folder / "checkpoints").steps()
    shutil.rmtree(folder / f"checkpoints/{last}")
    before = Checkpoints(folder / "checkpoints").steps()
    for command in (
        ("train", recipe_file, "--out", folder),
        ("export", run.folder, "--out", tmp_path / "new"),
        ("export", run.folder, "--out", tmp_path / "old", "--overwrite"),
    ):
        with started(*command, prelude=_FULL_DISK) as process:
            status, _, err = ended(process)
        assert (status, "Traceback" in err) == (2, False), err
        assert "cannot be written: File too large" in err.splitlines()[-1]
    assert sorted(path.name for path in folder.glob("checkpoints/*")) == sorted(map(str, before))
    assert not list(tmp_path.glob("new/*"))
    assert fingerprint(qajax.load(tmp_path / "old").params) == fingerprint(qajax.load(run.folder).params)
    assert_identical(qajax.train(recipe, folder).folder, run.folder)


@pytest.mark.parametrize("ranks", [(0, 1), (1, 0)], ids=["same ranks", "swapped ranks"])
def test_two_hosts_stop_together_resume_and_match_one_process(recipe_file, tmp_path, ranks):
    with started("train", recipe_file, "--out", tmp_path / "one", devices=2) as process:
        assert ended(process)[0] == 0
    with two_hosts(recipe_file, "train.checkpoint_every=2", folder=tmp_path / "two") as (leader, other):
        wait_for(leader, "training ")
        other.terminate()
        stopped = ended(leader), ended(other)
    assert [status for status, _, _ in stopped] == [143, 143], stopped
    assert "Saved step" in stopped[0][2]
    with two_hosts(recipe_file, "--json", folder=tmp_path / "two", ranks=ranks) as (leader, other):
        (status, out, err), (other_status, other_out, other_err) = ended(leader), ended(other)
    assert (status, other_status, other_out, "training" in other_err) == (0, 0, "", False), err + other_err
    assert f"{socket.gethostname()} (process {ranks[0]}) leads, and holds the run" in err
    assert "Resuming from step" in err
    assert json.loads(out)["hardware"]["processes"] == 2
    assert not (tmp_path / "untouched").exists()
    assert_identical(tmp_path / "two", tmp_path / "one")


def test_two_hosts_share_a_teachers_outputs_and_match_one_process(run, recipe_file, tmp_path):
    taught = recipe_file, f"distill.teacher={run.folder}", "train.max_steps=30"
    with started("train", *taught, "--out", tmp_path / "one", devices=2) as process:
        assert ended(process)[0] == 0
    for reads in (True, False):
        with two_hosts(*taught, folder=tmp_path / "two") as processes:
            (status, _, err), (other_status, _, other_err) = map(ended, processes)
        assert (status, other_status, "The teacher reads" in err) == (0, 0, reads), err + other_err
        assert_identical(tmp_path / "two", tmp_path / "one")
        # The second time, only the leader has the outputs, and training starts again from them.
        (tmp_path / "two/result.json").unlink()
        shutil.rmtree(tmp_path / "two/checkpoints")


def test_two_hosts_rehearse_together_and_match_one_process(run, recipe, held_out, tmp_path):
    tuned = "finetune", f"model.pretrained={run.folder}", f"data.train={held_out}", f"data.eval={recipe.data.eval}"
    tuned += "train.max_steps=4", "train.precision=float32"
    with started("train", *tuned, "--out", tmp_path / "one", devices=2) as process:
        assert ended(process)[0] == 0
    with two_hosts(*tuned, folder=tmp_path / "two") as processes:
        (status, _, err), (other_status, _, other_err) = map(ended, processes)
    assert (status, other_status, "this will take about" in err) == (0, 0, True), err + other_err
    assert_identical(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize("cache", ["default", "own", "shared"])
def test_hosts_use_a_compilation_cache_only_if_they_share_it(recipe_file, tmp_path, monkeypatch, cache):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")  # What is cached must not depend on speed.
    variables = [{"XDG_CACHE_HOME": str(tmp_path / f"home{host}")} for host in (0, 1)]
    if cache != "default":
        variables = [
            {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / f"cache{host * (cache == 'own')}")} for host in (0, 1)
        ]
    environments = [os.environ | own for own in variables]
    with two_hosts(recipe_file, "train.max_steps=2", folder=tmp_path / "run", environments=environments) as processes:
        (status, _, err), (other_status, _, _) = map(ended, processes)
    assert (status, other_status, "compilation cache is off" in err) == (0, 0, cache == "own"), err
    assert any(tmp_path.rglob("jit__fun*-cache")) == (cache == "shared")


def test_one_slurm_task_on_a_node_gets_all_its_gpus():
    with socket.create_server(("127.0.0.1", 0)) as free:
        join = f"hosts.join('127.0.0.1:{free.getsockname()[1]}', None, None)"
    join = f"hosts.visible_pool = lambda: hosts.Pool('node', 3); {join}"
    script = (
        f"import jax; from qajax.runtime import hosts; {join}; print(jax.config.values['jax_cuda_visible_devices'])"
    )
    slurm = {
        "JOB_ID": "1",
        "STEP_NODELIST": "localhost",
        "NTASKS": "1",
        "STEP_NUM_NODES": "1",
        "PROCID": "0",
        "LOCALID": "0",
    }
    environment = os.environ | {f"SLURM_{name}": value for name, value in slurm.items()}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()[-1] == "0,1,2"


def test_hosts_that_hold_different_runs_are_refused(run, recipe_file, tmp_path):
    for name in ("run", "untouched"):
        shutil.copytree(run.folder, tmp_path / name)
    (tmp_path / "run/result.json").unlink()
    with two_hosts(recipe_file, "--overwrite", folder=tmp_path / "run") as processes:
        for status, _, err in map(ended, processes):
            assert (status, "(process 1) has a finished run" in err, "(process 0) has step 120" in err) == (
                2,
                True,
                True,
            ), err


def test_hosts_that_disagree_both_say_so(recipe_file, tmp_path):
    with two_hosts(recipe_file, folder=tmp_path / "run", second=["seed=1"]) as processes:
        for status, _, err in map(ended, processes):
            assert (status, "seed is 0 in process 0 and 1 in process 1" in err) == (2, True), err


def test_a_checkpoint_from_four_devices_on_two_hosts_resumes_on_one(recipe, recipe_file, tmp_path):
    # A low rate, so that the order of the sums, which the devices change, stays a matter of rounding.
    config, folder = qajax.load_config(recipe, {"optimizer.learning_rate": 1e-4}), tmp_path / "run"
    arguments = (recipe_file, "optimizer.learning_rate=1e-4", "train.checkpoint_every=2")
    with two_hosts(*arguments, folder=folder, devices=2) as (leader, _):
        wait_for(leader, "training ")
        leader.terminate()
        assert ended(leader)[0] == 143
    assert 0 < Checkpoints(folder / "checkpoints").steps()[-1] < 120
    resumed, alone = (qajax.load(qajax.train(config, out).folder, "latest") for out in (folder, tmp_path / "alone"))
    start, ours, theirs = (
        np.concatenate([np.ravel(leaf) for _, leaf in sorted(by_path(model.params).items())])
        for model in (qajax.load(config), resumed, alone)
    )
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs - start)


def test_every_host_resumes_with_the_hub_commit_that_the_run_began_with(recipe_file, tmp_path):
    repository, began, newer = tmp_path / "hub/models--a--b", "a" * 40, "b" * 40
    for commit in (began, newer):
        toy.write_checkpoint(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    offline = os.environ | {"HF_HUB_CACHE": str(repository.parent), "HF_HUB_OFFLINE": "1"}
    arguments, folder = (recipe_file, "model.pretrained=a/b", "train.max_steps=2"), tmp_path / "run"
    for head, ranks in ((began, (0, 1)), (newer, (1, 0))):
        (repository / "refs/main").write_text(head)
        with two_hosts(*arguments, folder=folder, ranks=ranks, environments=(offline, offline)) as processes:
            (status, _, err), (other_status, _, other_err) = map(ended, processes)
        # The hosts compare their recipes, so they would both have refused if only one had the old commit.
        assert (status, other_status, "Resuming" in err) == (0, 0, head == newer), err + other_err
        assert qajax.load(folder).config.revision == began
        (folder / "result.json").unlink()
