import jax
import pytest

from qajax.runtime import nvidia

EIGHT = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}


def slurm(tasks, task):
    return {"SLURM_NTASKS": str(2 * tasks), "SLURM_STEP_NUM_NODES": "2", "SLURM_LOCALID": str(task)}


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (slurm(1, 0), "all"),
        (slurm(2, 1) | EIGHT, "4,5,6,7"),
        (slurm(8, 5) | EIGHT, "5"),
        (slurm(8, 5) | {"SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": "0"}, "all"),
        (slurm(8, 5) | {"SLURM_GPUS_PER_TASK": "1"} | EIGHT, "5"),
        (slurm(2, 2) | {"SLURM_STEP_TASKS_PER_NODE": "3,1"} | EIGHT, "4,5"),
        (slurm(8, 5), None),
        (slurm(1, 0) | {"JAX_LOCAL_DEVICE_IDS": "3"}, None),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "1", "OMPI_COMM_WORLD_LOCAL_RANK": "0"}, "all"),
        (EIGHT, None),
    ],
)
def test_tasks_share_their_nodes_gpus(environment, gpus):
    assert nvidia.gpus_of_task(environment) == gpus


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("needs JAX to be on the CPU")

    def set_up(driver, plugin=None, platforms=None):
        if driver:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\necho {driver}\n")
            (tmp_path / "nvidia-smi").chmod(0o700)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(nvidia, "_CONTROL_DEVICE", tmp_path / "nvidiactl")
        monkeypatch.setattr(nvidia, "find_spec", lambda name: name == f"jax_cuda{plugin}_plugin")
        jax.config.update("jax_platforms", platforms)

    before = jax.config.values["jax_platforms"]
    yield set_up
    jax.config.update("jax_platforms", before)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (("580.65.06",), "plugin is missing. To use the GPU, install qajax with its cuda extra"),
        (("550.54.14",), "pip install '.[cuda12]'"),
        (("550.54.14", 13), "version 550, and CUDA 13 needs 580. Uninstall jax-cuda13-plugin"),
        (("470.82.01", 12), "version 470, and JAX needs 525"),
        (("580.65.06", 13), "did not start. JAX says: Unknown backend cuda"),
        (("580.65.06", 13, "cpu"), "JAX_PLATFORMS is cpu"),
    ],
)
def test_an_unused_gpu_is_explained(machine, setting, cause):
    machine(*setting)
    assert cause in nvidia.why_gpu_is_unused()


def test_a_run_says_so_before_it_starts_and_only_if_there_is_a_gpu(machine, cli, recipe_file, monkeypatch):
    machine(None)
    assert "NVIDIA" not in cli("train", recipe_file, "--dry-run").err
    machine("580.65.06", 13)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "far slower: CUDA_VISIBLE_DEVICES hides it" in cli("train", recipe_file, "--dry-run").err
