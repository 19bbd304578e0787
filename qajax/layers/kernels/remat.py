"""Gradient checkpointing (Chen et al. 2016): the backward pass runs a layer again, so only its input is kept."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qajax.runtime.hardware import on_cpu

States = Float[Array, "batch length width"]
Forward = Callable[[nn.Module, States], States]


def recomputed(
    forward: Forward,
    layer: nn.Module,
    states: States,
    *,
    train: bool = True,
    times: int = 1,
    output_like: States | None = None,
) -> States:
    """`forward(layer, states)`, `times` over. Its result has the shape and type of `output_like`, or else of `states`.

    A layer that runs several times must not draw random numbers.
    """
    # Outside training, a loop or a branch would slow prediction and could not write to a cache.
    is_training = train and not layer.is_initializing()
    if is_training and times > 1:
        # Unrolled, each use's gradient of the shared weights is kept until the last.
        def once(layer: nn.Module, states: States, _: None) -> tuple[States, None]:
            return nn.remat(forward, prevent_cse=False)(layer, states), None

        return nn.scan(once, variable_broadcast="params", length=times)(layer, states, None)[0]
    if is_training and on_cpu():
        # XLA's CPU compiler merges a recomputation back into the forward pass, unless it is in a branch of its own.
        always = jax.lax.optimization_barrier(jnp.array(True))
        never = jnp.zeros_like(states if output_like is None else output_like)
        return nn.cond(always, nn.remat(forward), lambda *_: never, layer, states)
    for _ in range(times):
        states = nn.remat(forward)(layer, states)
    return states
