"""Detects the hardware, chooses the compute dtype, and splits the CPU into JAX devices."""

import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from qajax.runtime.machine import Precision, usable_cores

_BF16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def set_cpu_device_count(devices: int) -> None:
    """Splits the CPU into `devices` JAX devices for the rest of the process, so only entry points should call it.

    It does nothing if the user has chosen a number, if there are fewer cores than `devices`, or if JAX has already
    started. It has no effect on an accelerator.
    """
    is_chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not is_chosen and devices <= usable_cores():
        with suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", devices)


def run_cpu_calls_in_turn() -> None:
    """Makes a CPU finish each call before it returns, for the rest of the process, so only entry points should use it.

    Otherwise a step's scratch memory is freed a moment after its results are ready, and the next step takes as much
    again. It has no effect on an accelerator, or once JAX has started.
    """
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def has_bf16() -> bool:
    """Says whether the device multiplies bfloat16 matrices natively. Emulated bfloat16 is slower than float32."""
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
