"""Training in real processes that compile as a user's do. `slow/test_faults.py` has the longer trials."""

import json
import re
import signal
import time

import pytest
import toy
from processes import assert_identical, ended, started, two_hosts, wait_for

import qajax


@pytest.fixture(scope="module")
def arguments(recipe_file, tmp_path_factory):
    """One layer compiles soonest, and its dropout makes each step depend on its random key as well as on its batch."""
    folder = toy.write_checkpoint(
        tmp_path_factory.mktemp("albert"), num_hidden_layers=1, attention_probs_dropout_prob=0.1
    )
    return recipe_file, f"model.pretrained={folder}", "train.log_every=1"


@pytest.fixture(scope="module")
def unbroken(arguments, user_environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    with started("train", *arguments, "--out", folder, devices=2, environment=user_environment) as process:
        status, _, err = ended(process)
    assert status == 0, err
    return folder


def test_a_run_from_two_devices_opens_on_one(unbroken, recipe):
    f1 = json.loads((unbroken / "result.json").read_text())["metrics"]["f1"]
    assert qajax.Reader.load(unbroken).evaluate(recipe.data.eval)["f1"] == f1 > 90


def test_a_killed_run_resumes_and_ends_identical_to_an_unbroken_one(arguments, unbroken, user_environment, tmp_path):
    command = "train", *arguments, "--out", tmp_path
    # Each step prints a line, and this pipe holds about 70, so the run cannot finish however late the kill comes.
    with started(*command, devices=2, environment=user_environment, pipesize=4096) as process:
        wait_for(process, "training 41/120")
        deadline = time.monotonic() + 300  # Saves go on in the background, even while the full pipe holds the run.
        while not any(path.name.isdecimal() for path in tmp_path.glob("checkpoints/*")):
            assert time.monotonic() < deadline, "No checkpoint was completed."
            time.sleep(0.05)
    assert process.returncode == -signal.SIGKILL
    with started(*command, devices=2, environment=user_environment) as process:
        status, _, err = ended(process)
    assert status == 0, err
    assert re.search(r"Resuming from step (25|40|50|75|80|100) of 120", err), err
    assert_identical(tmp_path, unbroken)


def test_two_hosts_end_identical_to_one_host_with_two_devices(arguments, unbroken, user_environment, tmp_path):
    with two_hosts(*arguments, "--json", folder=tmp_path / "run", environments=[user_environment] * 2) as processes:
        (status, out, err), (other_status, other_out, other_err) = map(ended, processes)
    assert (status, other_status, other_out, "training" in other_err) == (0, 0, "", False), err + other_err
    assert json.loads(out)["hardware"]["processes"] == 2
    assert not (tmp_path / "untouched").exists()
    assert_identical(tmp_path / "run", unbroken)
