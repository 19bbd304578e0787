"""Detects signs that a reader is not learning: a collapsed encoder, or a loss at chance level."""

from collections.abc import Callable, Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, ArrayLike, Bool, Float

from qajax.data.tokenizers.tokens import NULL_POSITION, ReaderBatch
from qajax.models.reader import Objective, RetroReaderOutput
from qajax.params import Params
from qajax.tasks.span_qa.loss import weighted_sum

COLLAPSED_SPREAD = 0.01
"""The `token_spread` below which an encoder counts as collapsed, equal to a cosine of 0.9999 between tokens.

A working ALBERT's spread is ten times higher, and a collapsed one's is ten times lower.
"""
NEAR_CHANCE = 0.95
"""A training loss above this fraction of `chance_loss` counts as being at chance."""


def spread(states: Float[Array, "batch length width"], is_token: Bool[ArrayLike, "batch length"]) -> Float[Array, ""]:
    """Returns the tokens' root-mean-square deviation from their row's mean, divided by their root mean square."""
    where = jnp.asarray(is_token)[..., None]
    return jnp.sqrt(states.var(axis=1, where=where).mean() / jnp.square(states).mean(where=where))


def token_spread(module: nn.Module, batch: ReaderBatch) -> Callable[[Params], float]:
    """Returns a function of the parameters that measures the `spread` of the encoder's outputs."""

    @jax.jit
    def measure(params: Params) -> Float[Array, ""]:
        _, kept = module.apply(
            {"params": params},
            *batch.inputs,
            train=False,
            capture_intermediates=lambda part, _: part.path == ("encoder",),
        )
        states, *_ = kept.get("intermediates", {}).get("encoder", {}).get("__call__", [None])
        if getattr(states, "shape", ())[:-1] != batch.is_token.shape:
            return jnp.array(jnp.inf)  # A user's own `encoder` need not give a vector for each token.
        return spread(states, batch.is_token)

    return lambda params: float(measure(params))


def chance_loss(batch: ReaderBatch, objective: Objective, weights: Mapping[str, float] | None = None) -> float:
    """Returns the lowest loss that a reader can reach from the rate of unanswerable rows alone, ignoring the text."""
    is_null = np.arange(batch.can_point.shape[1]) == NULL_POSITION

    @jax.jit
    @jax.value_and_grad
    def loss(levels: Float[Array, "3"], batch: ReaderBatch) -> Float[Array, ""]:
        logits = jnp.broadcast_to(jnp.where(is_null, levels[0], levels[1]), batch.can_point.shape)
        unanswerable = jnp.full(len(logits), levels[2])
        output = RetroReaderOutput(logits, logits, unanswerable, unanswerable)
        return weighted_sum(objective(output, batch), weights).mean()

    def in_float64(levels: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.asarray(each, np.float64) for each in loss(levels.astype(np.float32), batch))

    return float(scipy.optimize.minimize(in_float64, np.zeros(3), jac=True, tol=1e-3).fun)
