import jax
import pytest

from qajax.errors import QajaxError
from qajax.runtime import nvidia
from qajax.runtime.nvidia import Pool

FIRST, SECOND, UNCOUNTED = Pool("first", 8), Pool("second", 8), Pool("uncounted", None)


@pytest.mark.parametrize(
    ("pools", "shares"),
    [
        ([FIRST, SECOND], ["0,1,2,3,4,5,6,7"] * 2),
        ([FIRST, SECOND, FIRST, SECOND], ["0,1,2,3", "0,1,2,3", "4,5,6,7", "4,5,6,7"]),
        ([FIRST] * 8, list("01234567")),
        ([FIRST, FIRST, FIRST, SECOND], ["0,1", "2,3", "4,5", "0,1"]),
        ([Pool("first 0", 1), Pool("first 1", 1)], ["0", "0"]),
        ([UNCOUNTED, None], ["all", None]),
        ([UNCOUNTED, UNCOUNTED], [None, None]),
    ],
)
def test_processes_share_the_gpus_that_they_both_see(pools, shares):
    assert [nvidia.share_of_gpus(pools, process) for process in range(len(pools))] == shares


def test_every_process_is_told_if_one_would_have_no_gpu():
    with pytest.raises(QajaxError, match="2 processes on one machine would share 1 GPU,"):
        nvidia.share_of_gpus([FIRST, Pool("small", 1), Pool("small", 1)], 0)


def test_a_pool_is_what_the_process_may_use(machine, monkeypatch):
    machine("580.65.06", 13)
    whole = nvidia.visible_pool()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    part = nvidia.visible_pool()
    assert (whole.size, part.size, whole.name != part.name) == (2, 1, True)
    monkeypatch.setenv("JAX_LOCAL_DEVICE_IDS", "0")
    assert nvidia.visible_pool() is None


@pytest.mark.parametrize("setting", [("580.65.06",), ("580.65.06", 13, "cpu")], ids=["no plugin", "told not to"])
def test_gpus_that_jax_will_not_use_are_not_shared_out(machine, setting):
    machine(*setting)
    assert nvidia.visible_pool() is None


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("needs JAX to be on the CPU")

    def set_up(driver, plugin=None, platforms=None, capability="9.0", system="Linux"):
        if driver:
            answers = {"driver_version": driver, "compute_cap": capability, "uuid": "GPU-1"}
            cases = "".join(f"*={field}) echo {said}; echo {said};; " for field, said in answers.items() if said)
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\ncase $1 in {cases} *) exit 2;; esac\n")
            (tmp_path / "nvidia-smi").chmod(0o700)
        monkeypatch.setattr("platform.system", lambda: system)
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
        (("550.54.14", 13), "version 550, and CUDA 13 needs 580 or later. Uninstall jax-cuda13-plugin"),
        (("470.82.01", 12, None, None), "version 470, and JAX needs 525"),
        (("580.65.06", None, None, "7.0"), "pip install '.[cuda12]'"),
        (("580.65.06", 13, None, "7.0"), "capability is 7.0, and CUDA 13 needs 7.5 or later. Uninstall jax-cuda13"),
        (("580.65.06", None, None, "12.0"), "pip install '.[cuda]'"),
        (("550.54.14", 12, None, "5.0"), "capability is 5.0, and JAX needs 5.2"),
        (
            ("581.29", None, None, "8.9", "Windows"),
            "no CUDA build for Windows. To use the GPU, install qajax under WSL",
        ),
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
