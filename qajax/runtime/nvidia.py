"""Shares NVIDIA GPUs among the processes that see them, and explains why JAX is not using a GPU that is present."""

import os
import platform
import re
import socket
import subprocess
from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import jax

from qajax.errors import QajaxError, first_line

_CONTROL_DEVICE = Path("/dev/nvidiactl")
_HIDING_ALL = ("", "-1", "NoDevFiles")


class _Cuda(NamedTuple):
    """A major version of CUDA, with the extra that installs it and the oldest driver and card that JAX runs it on."""

    version: int
    extra: str
    driver: int
    capability: float


_CUDAS = (_Cuda(13, "cuda", 580, 7.5), _Cuda(12, "cuda12", 525, 5.2))


class Pool(NamedTuple):
    """The GPUs that a process sees. Processes with equal pools see the same cards."""

    name: str
    size: int | None
    """The number of GPUs, or None if nothing says how many there are."""


def visible_pool() -> Pool | None:
    """Returns this process's GPUs without starting JAX, or None if JAX will use none or the user has chosen them."""
    if "JAX_LOCAL_DEVICE_IDS" in os.environ or _why_hidden() or not _installed_cuda():
        return None
    # A scheduler or a container may hide cards, or give several machines one name, so the cards name the pool.
    cards, chosen = _ask_driver("uuid"), os.environ.get("CUDA_VISIBLE_DEVICES")
    name = f"{','.join(cards) or socket.gethostname()} {chosen}"
    return Pool(name, len(chosen.split(",")) if chosen else len(cards) or None)


def share_of_gpus(pools: Sequence[Pool | None], process: int) -> str | None:
    """Returns the `jax_cuda_visible_devices` of `process`, given every process's pool, or None to leave it to JAX.

    JAX gives a process that was joined by hand all of its machine's GPUs, though others use them too. Under Slurm it
    gives each process one, and the rest stand idle.
    """
    if (own := pools[process]) is None:
        return None
    if own.size is None:
        return "all" if pools.count(own) == 1 else None
    # Every process needs the same number of devices, so the busiest pool sets it.
    shares = [(pool.size // users, pool.size, users) for pool, users in Counter(pools).items() if pool and pool.size]
    share, size, users = min(shares)
    if not share:
        raise QajaxError(
            f"{users} processes on one machine would share {size} GPU{'s' * (size != 1)}, but each needs its own. "
            "Start fewer there: one process uses all of a machine's GPUs."
        )
    first = pools[:process].count(own) * share
    return ",".join(map(str, range(first, first + share)))


def why_gpu_is_unused() -> str | None:
    """Returns a message if this machine has an NVIDIA GPU and JAX is on the CPU, and otherwise None."""
    if jax.default_backend() != "cpu":
        return None
    driver = _lowest("driver_version")
    if driver is None and not _CONTROL_DEVICE.exists():
        return None
    return f"This machine has an NVIDIA GPU, but the run will use the CPU, which is far slower: {_cause(driver)}"


def _cause(driver: float | None) -> str:
    if platform.system() == "Windows":
        return "JAX has no CUDA build for Windows. To use the GPU, install qajax under WSL 2."
    if hidden := _why_hidden():
        return hidden
    # This is a query of its own, since an old driver refuses the whole of one that names this field.
    capability = _lowest("compute_cap")

    def obstacle(cuda: _Cuda, name: str) -> str | None:
        if capability and capability < cuda.capability:
            return f"its compute capability is {capability}, and {name} needs {cuda.capability} or later."
        if driver and driver < cuda.driver:
            return f"its driver is version {int(driver)}, and {name} needs {cuda.driver} or later."
        return None

    usable = next((cuda for cuda in _CUDAS if not obstacle(cuda, "JAX")), None)
    if not usable:
        return str(obstacle(_CUDAS[-1], "JAX"))
    install = f"install qajax with its {usable.extra} extra, as in pip install '.[{usable.extra}]'."
    if not (cuda := _installed_cuda()):
        return f"JAX's CUDA plugin is missing. To use the GPU, {install}"
    if reason := obstacle(cuda, f"CUDA {cuda.version}"):
        return f"{reason} Uninstall jax-cuda{cuda.version}-plugin and jax-cuda{cuda.version}-pjrt, and {install}"
    try:
        jax.devices("cuda")
    except RuntimeError as error:
        return f"JAX's CUDA plugin did not start. JAX says: {first_line(error)}"
    return "JAX has been told to prefer the CPU."


def _why_hidden() -> str | None:
    """Returns a sentence on the setting that keeps JAX from every GPU, if there is one."""
    platforms = jax.config.values["jax_platforms"]
    if platforms and not platforms.startswith(("cuda", "gpu")):
        return f"JAX_PLATFORMS is {platforms}. Unset it to use the GPU."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _HIDING_ALL:
        return "CUDA_VISIBLE_DEVICES hides it. Unset that, or ask your scheduler for a GPU."
    return None


def _installed_cuda() -> _Cuda | None:
    return next((cuda for cuda in _CUDAS if find_spec(f"jax_cuda{cuda.version}_plugin")), None)


def _lowest(field: str) -> float | None:
    """Returns the lowest major.minor version that a GPU gives for `field`, or None if none gives one."""
    versions = [re.match(r"\d+\.\d+", line) for line in _ask_driver(field)]
    return min((float(version[0]) for version in versions if version), default=None)


def _ask_driver(field: str) -> list[str]:
    """Returns what `nvidia-smi` says of each GPU, or nothing if it finds none."""
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, check=True, text=True, timeout=10).stdout.splitlines()
    except (OSError, subprocess.SubprocessError, ValueError):
        return []
