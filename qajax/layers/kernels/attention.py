"""Scaled dot-product attention, in plain JAX or with cuDNN's fused kernel, which never stores the weights."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qajax.errors import first_line
from qajax.layers.kernels.graphs import as_operator
from qajax.layers.kernels.matmul import batched_matmul
from qajax.layers.masking import MASKED, AttentionMask, causal_mask, padding_mask, within_reach
from qajax.runtime.target import Target

log = logging.getLogger(__name__)

PerHead = Float[Array, "batch heads length head_width"]
Dropout = Callable[[Array], Array]

_GRAIN, _WIDEST_HEAD = 8, 128
_MOST_QUERIES, _QUERIES_PER_PASS = 1024, 256
_TRIAL_TOKENS, _TOLERANCE = 11, 0.05


def attention(
    query: PerHead, key: PerHead, value: PerHead, mask: AttentionMask, target: Target, dropout: Dropout | None = None
) -> PerHead:
    """Returns softmax(query . key / sqrt(head_width)) . value over the visible keys, with `dropout` on the weights."""
    length = query.shape[2]
    if target.is_graph:
        return plain_attention(query, key, value, within_reach(mask, length), target, dropout)
    if mask.reach is not None and mask.reach < length - 1:
        return local_attention(query, key, value, mask, mask.reach, target, dropout)
    # The fused kernel has not been tried with a cache of earlier keys.
    if key.shape == query.shape and can_fuse(query.shape, mask.is_causal, target):
        return fused_attention(query, key, value, mask, target, dropout)
    if length > _MOST_QUERIES and not (mask.is_causal or dropout):
        return _in_passes(query, key, value, mask, target)
    return plain_attention(query, key, value, mask, target, dropout)


def plain_attention(
    query: PerHead, key: PerHead, value: PerHead, mask: AttentionMask, target: Target, dropout: Dropout | None = None
) -> PerHead:
    return attend(scaled_scores(query, key, target), value, mask, target, dropout)


def scaled_scores(query: PerHead, key: PerHead, target: Target) -> Float[Array, "batch heads length keys"]:
    return batched_matmul(query / np.float32(math.sqrt(query.shape[-1])), key.mT, target)


def attend(
    scores: Float[Array, "batch heads length keys"],
    value: PerHead,
    mask: AttentionMask,
    target: Target,
    dropout: Dropout | None = None,
) -> PerHead:
    """Returns softmax(scores) . value over the visible keys, with `dropout` on the weights."""
    scores += jnp.where(mask.visible[:, None], 0.0, MASKED)  # Adding the mask saves a pass over the weights.
    if target.is_graph:
        return batched_matmul(as_operator("Softmax", jax.nn.softmax, target)(scores), value, target)
    # The softmax is split around the product with `value`, since normalizing the small result saves another pass.
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    attended = batched_matmul(dropout(weights) if dropout else weights, value, target)
    return (attended / weights.sum(axis=-1, keepdims=True)).astype(target.activations)


def local_attention(
    query: PerHead,
    key: PerHead,
    value: PerHead,
    mask: AttentionMask,
    reach: int,
    target: Target,
    dropout: Dropout | None = None,
) -> PerHead:
    """Returns attention over the keys within `reach` of each query, in time and memory that are linear in the length.

    The queries are cut into chunks of `reach`, and each chunk reads its own keys and those of its two neighbours.
    """
    batch, heads, length, head_width = query.shape
    if length <= 4 * reach:  # Up to here, masking the whole matrix is quicker.
        return plain_attention(query, key, value, within_reach(mask, length), target, dropout)
    chunks = -(-length // reach)

    def chunked(whole: Array, neighbours: int) -> Array:
        """Returns each chunk with its neighbours on both sides, as a row of a larger batch."""
        margins = neighbours * reach, (chunks + neighbours) * reach - length
        padded = jnp.pad(whole, ((0, 0), (0, 0), margins, (0, 0)))
        cut = padded.reshape(*whole.shape[:2], -1, reach, whole.shape[-1]).swapaxes(1, 2)
        joined = jnp.concatenate([cut[:, shift : shift + chunks] for shift in range(2 * neighbours + 1)], axis=3)
        return joined.reshape(-1, *joined.shape[2:])

    is_near = np.abs(np.arange(reach)[:, None] - np.arange(-reach, 2 * reach)) <= reach
    visible = chunked(jnp.broadcast_to(mask.visible, (batch, 1, length))[..., None], 1)[..., 0] & is_near
    attended = plain_attention(
        chunked(query, 0), chunked(key, 1), chunked(value, 1), replace(mask, visible=visible), target, dropout
    )
    by_head = attended.reshape(batch, chunks, heads, reach, head_width).swapaxes(1, 2)
    return by_head.reshape(batch, heads, -1, head_width)[:, :, :length]


def _in_passes(query: PerHead, key: PerHead, value: PerHead, mask: AttentionMask, target: Target) -> PerHead:
    """Returns plain attention, computed for a few queries at a time. At 8,192 tokens, one row's weights are 3 GB."""
    batch, heads, length, head_width = query.shape
    padded = jnp.pad(query, ((0, 0), (0, 0), (0, -length % _QUERIES_PER_PASS), (0, 0)))
    passes = jnp.moveaxis(padded.reshape(batch, heads, -1, _QUERIES_PER_PASS, head_width), 2, 0)
    attended = jax.lax.map(jax.checkpoint(lambda some: plain_attention(some, key, value, mask, target)), passes)
    return jnp.moveaxis(attended, 0, 2).reshape(padded.shape)[:, :, :length]


def fused_attention(
    query: PerHead, key: PerHead, value: PerHead, mask: AttentionMask, target: Target, dropout: Dropout | None = None
) -> PerHead:
    """Returns attention from one kernel. Any padding must be on the right, as it is in all of qajax's batches.

    The kernel's own dropout is seeded when it is compiled, so it could not follow the step number or resume exactly.
    Instead, all the queries of a row's head drop the same keys, as in T5, and that is the same as dropping those
    keys' values. Each query's output has the distribution that it has with a mask of its own.
    """
    query, key, value = (each.swapaxes(1, 2) for each in (query, key, value))
    if dropout:
        value = (value * dropout(jnp.ones((*value.shape[:-1], 1)))).astype(value.dtype)
    # A mask would become a bias, which the kernel reads and differentiates. With lengths, it skips the padding.
    lengths = None if mask.is_causal else jnp.maximum(mask.visible[:, 0].sum(axis=-1, dtype=jnp.int32), 1)
    attended = jax.nn.dot_product_attention(
        query,
        key,
        value,
        is_causal=mask.is_causal,
        key_value_seq_lengths=lengths,
        implementation=target.fused_attention,
    )
    return attended.swapaxes(1, 2)


def can_fuse(shape: tuple[int, ...], is_causal: bool, target: Target) -> bool:
    """Says whether the target has a fused kernel that supports queries of this shape, and that works on its device."""
    _, _, length, head_width = shape
    fits = length % _GRAIN == head_width % _GRAIN == 0 and head_width <= _WIDEST_HEAD
    if not (fits and target.fused_attention and target.activations == jnp.bfloat16):
        return False
    return not target.tries_kernels or _passes_trial(shape, is_causal, target)


@cache
def _passes_trial(shape: tuple[int, ...], is_causal: bool, target: Target) -> bool:
    """Says whether cuDNN's kernel runs and agrees with plain attention, and logs a warning if not.

    That depends on the GPU, the driver and cuDNN's version. cuDNN also chooses its code by the shape, so each shape
    has a trial of its own, for each kind of mask.
    """
    try:
        # The caller is inside a JAX trace. The trial needs concrete values, so it runs in another thread.
        with ThreadPoolExecutor(1) as thread:
            error = thread.submit(_trial_error, shape, is_causal, target).result()
        fault = None if error < _TOLERANCE else "it disagrees with plain attention"
    except Exception as error:  # JAX, XLA and cuDNN each raise their own exception types.
        fault = first_line(error).rstrip(".")
    if fault:
        _warn_once(fault)
    return not fault


@cache
def _warn_once(fault: str) -> None:
    log.warning(
        f"cuDNN's attention failed a trial ({fault}), so a slower one is used for each shape that fails. "
        "QAJAX_ATTENTION=plain skips the trials."
    )


def _trial_error(shape: tuple[int, ...], is_causal: bool, target: Target) -> float:
    """Returns the fused kernel's largest relative error against plain attention, in the output or in a gradient.

    The trial has a padded row, a full row, and an empty row like those that pad a batch. Plain attention reads one head
    of each, since all of them might not fit in memory. The kernel reads copies of those that fill the whole shape.
    """
    batch, _, length, head_width = shape
    samples = np.random.default_rng(0).standard_normal((4, 3, 1, length, head_width), np.float32)
    samples[-1, 2] = 0  # The empty row has no gradient, and its output may be anything finite.
    # In the padded row, as many of the kernel's tiles as possible have no visible key.
    lengths, rows = np.array([min(_TRIAL_TOKENS, length // 2), length, 0]), np.arange(batch) % 3

    def results(attend: Callable[..., PerHead], target: Target, samples: Array, lengths: Array) -> list[Array]:
        *inputs, cotangent = samples.astype(target.dtype)
        positions = jnp.arange(length)
        mask = causal_mask(positions, length) if is_causal else padding_mask(positions < lengths[:, None])
        output, backward = jax.vjp(partial(attend, mask=mask, target=target), *inputs)
        return [output * cotangent, *backward(cotangent.astype(output.dtype))]

    @jax.jit
    def errors(samples: Array, lengths: Array) -> Array:
        fused = results(fused_attention, target, jnp.broadcast_to(samples[:, rows], (4, *shape)), lengths[rows])
        plain = results(plain_attention, replace(target, dtype=jnp.float32), samples, lengths)
        expected = (jnp.broadcast_to(each[rows], shape) for each in plain)
        pairs = zip(fused, expected, strict=True)
        return jnp.stack([jnp.sqrt(jnp.sum((found - true) ** 2) / jnp.sum(true**2)) for found, true in pairs])

    return float(np.max(np.asarray(errors(samples, lengths))))
