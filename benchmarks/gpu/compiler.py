"""Starts XLA's CUDA compiler for H100s that are only described. Programs can be compiled for them, but not run."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

import jax
from jax.experimental import topologies

# `make gpu-compiler` installs here. In the environment itself, the plugin would look for a card whenever JAX starts.
_INSTALLED = Path(sys.prefix, "gpu-compiler")
# These passes would time kernels on the card, or ask it a question. Without them, every product is cuBLAS's.
_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_cub_radix_sort=false --xla_gpu_enable_triton_gemm=false"
_CUDNN_VERSION, _COMPUTE_CAPABILITY = 91_000, 9.0


def described_h100s(count: int) -> list[Any]:
    """Returns `count` H100s of one host. It must be called before JAX has used any device."""
    sys.path.append(str(_INSTALLED))
    if not importlib.util.find_spec("jax_cuda13_plugin"):
        sys.exit("XLA's CUDA compiler is not installed. Run `make gpu-compiler`.")
    os.environ["PATH"] += f"{os.pathsep}{_INSTALLED / 'nvidia/cu13/bin'}"
    os.environ["XLA_FLAGS"] = f"{_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    _answer_for_the_card()
    description = Path(__file__).with_name("h100.txtpb").read_text()
    return topologies.get_topology_desc(platform="cuda", target_config=description, topology=f"1x1x{count}").devices


def _answer_for_the_card() -> None:
    """Gives JAX's attention the versions that it would ask the card and cuDNN for. JAX has no public way to do that."""
    attention: Any = importlib.import_module("jax._src.cudnn.fused_attention_stablehlo")
    attention.check_cudnn_version = lambda: _CUDNN_VERSION
    attention.check_compute_capability = lambda least: float(least) <= _COMPUTE_CAPABILITY
    attention.is_cuda_compute_capability_equal = lambda other: float(other) == _COMPUTE_CAPABILITY
