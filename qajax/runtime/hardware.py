"""What the hardware is, and what it can do."""

import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp

Precision = Literal["auto", "bfloat16", "float32"]

_BF16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def usable_cores() -> int:
    """A scheduler or `taskset` may allow fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def divide_cpu(devices: int) -> None:
    """Makes the CPU several devices, unless the user has chosen a number or JAX has already started.

    It lasts as long as the process, so it is for entry points. It has no effect on an accelerator.
    """
    is_chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not is_chosen and devices <= usable_cores():
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", devices)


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
        "processes": jax.process_count(),
        "cpu": _cpu_field("model name") or platform.machine(),
        "cpu_cores": usable_cores(),
        "bf16_instructions": has_bf16(),
    }


def _cpu_field(name: str) -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return ""
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")
