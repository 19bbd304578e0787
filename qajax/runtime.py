"""What the hardware can do, and the process-wide settings that make JAX fast on it."""

import ctypes
import os
import platform
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.experimental.compilation_cache import compilation_cache

Precision = Literal["auto", "bfloat16", "float32"]

_BF16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}
_COMPILATION_CACHE_BYTES = 2**31
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def has_bf16() -> bool:
    """Whether bf16 products run in hardware. Emulated, they are slower than float32."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return not _BF16_CPU_FLAGS.isdisjoint(_cpu_field("flags").split())
    capability = str(getattr(device, "compute_capability", ""))
    is_before_ampere = capability.replace(".", "").isdigit() and float(capability) < 8
    return not is_before_ampere


def compute_dtype(precision: Precision) -> Any:
    use_bf16 = precision == "bfloat16" or (precision == "auto" and has_bf16())
    return jnp.bfloat16 if use_bf16 else jnp.float32


def describe_hardware() -> dict[str, Any]:
    device = jax.local_devices()[0]
    return {
        "platform": device.platform,
        "device": device.device_kind,
        "devices": jax.device_count(),
        "cpu": _cpu_field("model name") or platform.machine(),
        "cpu_cores": os.cpu_count(),
        "bf16_instructions": has_bf16(),
    }


def enable_compilation_cache() -> None:
    """Turns on JAX's persistent cache, unless the user has already chosen a folder for it."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qajax" / "compiled"
    try:
        # Its entries are machine code, so no other user may write there.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home costs compile time and nothing else.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
    compilation_cache.reset_cache()  # JAX decides at its first compilation whether there is a cache.


def keep_freed_memory() -> None:
    """Stops glibc from unmapping a step's scratch memory, only to fault it in again at the next step.

    It lasts as long as the process and works best before any thread starts, so it is for entry points.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_TRIM_THRESHOLD, -1)


def _cpu_field(name: str) -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return ""
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")
