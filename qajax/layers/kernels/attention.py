"""Scaled dot-product attention, in plain JAX or with cuDNN's fused kernel, which never stores the weights."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from qajax.errors import first_line
from qajax.layers.kernels.matmul import batched_product
from qajax.layers.masking import MASKED

log = logging.getLogger(__name__)

PerHead = Float[Array, "batch heads length head_width"]
Visible = Bool[Array, "#batch #length keys"]

_PLATFORM, _IMPLEMENTATION = "gpu", "cudnn"
_GRAIN, _WIDEST_HEAD = 8, 128
_TRIAL_LENGTH, _TOLERANCE = 40, 0.05


def attention(
    query: PerHead,
    key: PerHead,
    value: PerHead,
    visible: Visible,
    dtype: Any,
    dropout: Callable[[Array], Array] | None = None,
) -> PerHead:
    """Returns softmax(query . key / sqrt(head_width)) . value over the visible keys, with `dropout` on the weights."""
    _, _, length, head_width = query.shape
    # cuDNN's kernel, as JAX offers it, has no dropout. It has not been tried with a cache of earlier keys.
    if dropout is None and key.shape == query.shape and can_fuse(length, head_width, dtype):
        return fused_attention(query, key, value, visible)
    return plain_attention(query, key, value, visible, dtype, dropout)


def plain_attention(
    query: PerHead,
    key: PerHead,
    value: PerHead,
    visible: Visible,
    dtype: Any,
    dropout: Callable[[Array], Array] | None = None,
) -> PerHead:
    scores = batched_product("bhqd,bhkd->bhqk", query / math.sqrt(query.shape[-1]), key, dtype)
    # The softmax is split around the product with `value`. Adding the mask, and normalizing the small result instead
    # of the large weights, each save a pass over the weights.
    scores += jnp.where(visible[:, None], 0.0, MASKED)
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    attended = batched_product("bhqk,bhkd->bhqd", dropout(weights) if dropout else weights, value, dtype)
    return attended / weights.sum(axis=-1, keepdims=True)


def fused_attention(query: PerHead, key: PerHead, value: PerHead, visible: Visible) -> PerHead:
    batch, _, length, _ = query.shape
    query, key, value = (each.swapaxes(1, 2).astype(jnp.bfloat16) for each in (query, key, value))
    mask = jnp.broadcast_to(visible[:, None], (batch, 1, length, length)).astype(bool)
    implementation: Any = _IMPLEMENTATION
    attended = jax.nn.dot_product_attention(query, key, value, mask=mask, implementation=implementation)
    return attended.swapaxes(1, 2).astype(jnp.float32)


def can_fuse(length: int, head_width: int, dtype: Any) -> bool:
    """Says whether cuDNN's fused kernel supports these sizes and this dtype, and works on this machine."""
    fits = dtype == jnp.bfloat16 and length % _GRAIN == head_width % _GRAIN == 0 and head_width <= _WIDEST_HEAD
    return fits and jax.default_backend() == _PLATFORM and _passes_trial(head_width)


@cache
def _passes_trial(head_width: int) -> bool:
    """Says whether cuDNN's kernel runs and agrees with plain attention, and logs a warning if not.

    That depends on the GPU, the driver and cuDNN's version, so the kernel is tried once for each head width.
    """
    try:
        # The caller is inside a JAX trace. The trial needs concrete values, so it runs in another thread.
        with ThreadPoolExecutor(1) as thread:
            error = thread.submit(_trial_error, head_width).result()
        fault = None if error < _TOLERANCE else f"it is off by {error:.0%}"
    except Exception as error:  # JAX, XLA and cuDNN each raise their own exception types.
        fault = first_line(error).rstrip(".")
    if fault:
        log.warning(f"cuDNN's attention cannot be used here ({fault}), so a slower one is.")
    return not fault


def _trial_error(head_width: int) -> float:
    """Returns the fused kernel's relative error against plain attention, over the output and the gradients.

    The trial batch has a full row, a padded row, and an empty row like those that pad a batch.
    """
    *inputs, cotangent = np.random.default_rng(0).standard_normal((4, 3, 2, _TRIAL_LENGTH, head_width), np.float32)
    visible: Any = np.arange(_TRIAL_LENGTH) < np.array([_TRIAL_LENGTH, 11, 0])[:, None, None]
    cotangent[2] = 0

    def results(attend: Callable[..., PerHead], *inputs: PerHead) -> Array:
        output, backward = jax.vjp(partial(attend, visible=visible), *inputs)
        # The empty row's output may be anything finite.
        return jnp.stack([output * cotangent, *backward(cotangent)])

    fused, plain = (
        np.asarray(jax.jit(partial(results, attend))(*inputs))
        for attend in (fused_attention, partial(plain_attention, dtype=jnp.float32))
    )
    return float(np.linalg.norm(fused - plain) / np.linalg.norm(plain))
