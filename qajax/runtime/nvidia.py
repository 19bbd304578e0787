"""Shares a node's NVIDIA GPUs among its tasks, and explains why JAX is not using a GPU that is present."""

import os
import subprocess
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import jax

from qajax.errors import first_line

_OLDEST_DRIVERS = {13: 580, 12: 525}
"""The oldest driver that each major version of CUDA runs on, newest first."""
_EXTRAS = {13: "cuda", 12: "cuda12"}
_CONTROL_DEVICE = Path("/dev/nvidiactl")


def gpus_of_task(environment: Mapping[str, str]) -> str | None:
    """Returns this Slurm or Open MPI task's share of its node's GPUs, or None to leave the choice to JAX.

    JAX gives every task a single GPU, so with fewer tasks than GPUs the others would stand idle.
    """
    if "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    visible = len(environment["CUDA_VISIBLE_DEVICES"].split(",")) if "CUDA_VISIBLE_DEVICES" in environment else 0
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in environment:
        tasks, task = (int(environment[f"OMPI_COMM_WORLD_LOCAL_{name}"]) for name in ("SIZE", "RANK"))
    elif {"SLURM_NTASKS", "SLURM_STEP_NUM_NODES", "SLURM_LOCALID"} <= environment.keys():
        if environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2] == str(visible):
            return "all"  # Slurm shows this task only its own.
        # The layout reads like "8(x2)" or "3,1". Every task needs the same share, so the busiest node sets it.
        even = -(-int(environment["SLURM_NTASKS"]) // int(environment["SLURM_STEP_NUM_NODES"]))
        layout = environment.get("SLURM_STEP_TASKS_PER_NODE", str(even))
        tasks = max(int(node.partition("(")[0]) for node in layout.split(","))
        task = int(environment["SLURM_LOCALID"])
    else:
        return None
    if tasks == 1:
        return "all"
    share = visible // tasks
    return ",".join(map(str, range(task * share, (task + 1) * share))) or None


def why_gpu_is_unused() -> str | None:
    """Returns a message if this machine has an NVIDIA GPU and JAX is on the CPU, and otherwise None."""
    if jax.default_backend() != "cpu":
        return None
    driver = _driver_version()
    if driver is None and not _CONTROL_DEVICE.exists():
        return None
    return f"This machine has an NVIDIA GPU, but the run will use the CPU, which is far slower: {_cause(driver)}"


def _cause(driver: int | None) -> str:
    platforms = jax.config.values["jax_platforms"]
    if platforms and not platforms.startswith(("cuda", "gpu")):
        return f"JAX_PLATFORMS is {platforms}. Unset it to use the GPU."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return "CUDA_VISIBLE_DEVICES hides it. Unset that, or ask your scheduler for a GPU."
    usable = [cuda for cuda, oldest in _OLDEST_DRIVERS.items() if driver is None or driver >= oldest]
    if not usable:
        return f"its driver is version {driver}, and JAX needs {min(_OLDEST_DRIVERS.values())} or later."
    installed = [cuda for cuda in _OLDEST_DRIVERS if find_spec(f"jax_cuda{cuda}_plugin")]
    install = f"install qajax with its {_EXTRAS[usable[0]]} extra, as in pip install '.[{_EXTRAS[usable[0]]}]'."
    if not installed:
        return f"JAX's CUDA plugin is missing. To use the GPU, {install}"
    if (cuda := installed[0]) not in usable:
        return (
            f"its driver is version {driver}, and CUDA {cuda} needs {_OLDEST_DRIVERS[cuda]}. "
            f"Uninstall jax-cuda{cuda}-plugin and jax-cuda{cuda}-pjrt, and {install}"
        )
    try:
        jax.devices("cuda")
    except RuntimeError as error:
        return f"JAX's CUDA plugin did not start. JAX says: {first_line(error)}"
    return "JAX has been told to prefer the CPU."


def _driver_version() -> int | None:
    """Returns the driver's major version, or None if `nvidia-smi` finds no GPU."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return int(subprocess.run(query, capture_output=True, check=True, timeout=10).stdout.partition(b".")[0])
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
