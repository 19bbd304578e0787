"""Gradient checkpointing (Chen et al. 2016): the backward pass runs a layer again, so only its input is kept."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.runtime.hardware import on_cpu

States = Float[Array, "batch length width"]
Forward = Callable[[nn.Module, States], States]


def recomputed(forward: Forward, layer: nn.Module, states: States, output_like: States | None = None) -> States:
    """`forward(layer, states)`, whose result has the shape and type of `output_like`, or else of `states`."""
    if layer.is_initializing():
        return forward(layer, states)
    if not on_cpu():
        return nn.remat(forward)(layer, states)
    # XLA's CPU compiler merges a recomputation back into the forward pass, unless it is in a branch of its own.
    always = jax.lax.optimization_barrier(jnp.array(True))
    never = jnp.zeros_like(states if output_like is None else output_like)
    return nn.cond(always, nn.remat(forward), lambda *_: never, layer, states)


def recomputed_in_a_loop(forward: Forward, layer: nn.Module, states: States, times: int) -> States:
    """For a shared layer without dropout. Unrolled, each use's gradient of the weights is kept until the last."""
    if times == 1 or layer.is_initializing():
        return recomputed(forward, layer, states)

    def once(layer: nn.Module, states: States, _: None) -> tuple[States, None]:
        return nn.remat(forward, prevent_cse=False)(layer, states), None

    return nn.scan(once, variable_broadcast="params", length=times)(layer, states, None)[0]
