"""Defines `Target`, the one value that tells every layer which platform and precision to compute for."""

import os
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp

from qajax.errors import QajaxError, quoted
from qajax.runtime.hardware import compute_dtype
from qajax.runtime.machine import Precision


@dataclass(frozen=True)
class Target:
    """The platform and precision that a module is built for.

    Layers choose their code by this alone, so a GPU's program can be compiled, or its arithmetic run, on a CPU.
    """

    platform: str
    """JAX's name for the platform, such as "cpu", "gpu" or "tpu"."""
    dtype: Any = jnp.float32
    """The dtype in which matrices are multiplied."""
    fused_attention: Literal["cudnn", "xla"] | None = None
    """The implementation of `jax.nn.dot_product_attention` to use where it applies. "xla" stands in for cuDNN."""
    tries_kernels: bool = False
    """Whether a fused kernel must first pass a trial on this machine's device."""
    shares_traces: bool = False
    """Whether prediction makes each block a stage, and traces like ones once. Flax's interceptors miss the rest."""

    def plain(self) -> "Target":
        """Returns the target for a module that users call themselves, with any mask and under any transformation.

        cuDNN's attention takes only padding on the right, and has no forward-mode derivative.
        """
        return Target(self.platform, self.dtype)

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def is_graph(self) -> bool:
        """Whether the module is traced once for every batch size and length, so no code may be chosen by those."""
        return self.platform == GRAPH.platform

    @property
    def activations(self) -> Any:
        """The dtype of the values between products.

        An accelerator spends as long moving them as multiplying, so it halves their size. A CPU's fast bf16 product
        has a float32 result, and rounding that would only add work.
        """
        return jnp.float32 if self.is_cpu else self.dtype


GRAPH = Target("onnx")
"""The target of a module that is traced for an ONNX export."""


def target_for(platform: str, dtype: Any, *, is_present: bool) -> Target:
    """Returns the target that qajax trains and predicts with on `platform`.

    A faulty kernel belongs to a machine and not to a model, so the switch for it is a variable and not a recipe's key.
    """
    choice = os.environ.get("QAJAX_ATTENTION") or "auto"
    if choice not in ("auto", "plain"):
        raise QajaxError(f"QAJAX_ATTENTION is {quoted(choice)}, but must be auto or plain.")
    fuses = platform == "gpu" and choice == "auto"
    return Target(platform, dtype, "cudnn" if fuses else None, tries_kernels=is_present, shares_traces=True)


def local_target(precision: Precision = "auto") -> Target:
    """Returns the target for the devices that JAX has found."""
    return target_for(jax.default_backend(), compute_dtype(precision), is_present=True)
