"""Stand-ins for a TPU pod whose hosts nobody has joined, and for a machine with four GPUs."""

import socket
import subprocess
import sys

import jax
import pytest

import qajax
from qajax.errors import QajaxError

_JOIN = """
import sys, jax
from qajax.runtime import hosts, nvidia
jax.config.update("jax_platforms", None)
nvidia.find_spec = lambda name: True
nvidia._ask_driver = lambda field: ["GPU-a", "GPU-b", "GPU-c", "GPU-d"]
hosts.require_same = lambda facts: None  # Nothing starts a device, so no real GPU is touched.
hosts.join(sys.argv[1], 2, int(sys.argv[2]))
print(jax.config.values["jax_cuda_visible_devices"])
"""


@pytest.fixture
def _pod(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)


@pytest.mark.usefixtures("_pod")
def test_training_on_hosts_that_were_not_joined_is_refused_at_once(cli, recipe, recipe_file, tmp_path):
    status, out, err = cli("train", recipe_file, "--out", tmp_path / "run")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "JAX sees 4 hosts" in err
    with pytest.raises(QajaxError, match=r"--distributed .* jax\.distributed\.initialize"):
        qajax.train(recipe, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("_pod")
def test_so_is_prediction(cli, checkpoint, folder):
    status, _, err = cli("ask", "Who sells drums?", folder, "--model", checkpoint)
    assert (status, "set JAX_PLATFORMS=cpu" in err) == (2, True)


def test_processes_that_are_joined_by_hand_on_one_machine_get_their_own_gpus(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_LOCAL_DEVICE_IDS"):
        monkeypatch.delenv(name, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = [sys.executable, "-c", _JOIN, f"127.0.0.1:{free.getsockname()[1]}"]
    processes = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True) for rank in "01"]
    try:
        assert [process.communicate(timeout=120)[0] for process in processes] == ["0,1\n", "2,3\n"]
    finally:
        for process in processes:
            process.kill()
