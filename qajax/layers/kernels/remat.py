"""Rematerialization, or gradient checkpointing (Chen et al. 2016).

The backward pass runs a layer again, so the forward pass keeps only the layer's input. That trades time for memory.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from qajax.layers.kernels.stages import as_stage
from qajax.layers.shapes import States
from qajax.runtime.target import Target

Forward = Callable[[nn.Module, States], States]


_WRITTEN = ("params", "cache", "intermediates")
"""The collections that a call may write to: in initialization, in generation, and when states are captured."""


def apply_layers(
    layers: Sequence[nn.Module],
    states: States,
    *arguments: Any,
    target: Target,
    remat: bool,
    train: bool,
    has_dropout: bool,
) -> States:
    """Computes `states = layer(states, *arguments)` for each layer in turn. A layer may be listed several times.

    `remat` changes the memory that a gradient needs, and never the result. Outside training, a target that
    `shares_traces` makes each layer a stage, at which `stages.chained` can cut the model.
    """

    def forward(layer: nn.Module, states: States) -> States:
        return layer(states, *arguments)

    if target.shares_traces and not train and layers and not any(map(layers[0].is_mutable_collection, _WRITTEN)):
        for layer in layers:
            states = as_stage(layer, states, *arguments)
        return states

    for _, group in groupby(layers, key=id):
        uses = list(group)
        # A scan would change the dropout masks and is slower than unrolled code, so it is used only to save memory.
        if remat and len(uses) > 1 and not has_dropout and _is_training(uses[0], train):
            states = _in_a_loop(forward, uses[0], states, len(uses))
        else:
            for layer in uses:
                states = apply_layer(forward, layer, states, target=target, remat=remat, train=train)
    return states


def apply_layer(
    forward: Forward,
    layer: nn.Module,
    states: States,
    *,
    target: Target,
    remat: bool,
    train: bool = True,
    width: int | None = None,
) -> States:
    """Returns `forward(layer, states)`. `width` is that of the result, if it differs from that of `states`."""
    if not remat:
        return forward(layer, states)
    if not (target.is_cpu and _is_training(layer, train)):
        return nn.remat(forward)(layer, states)
    # XLA's CPU compiler merges a recomputation back into the forward pass, unless it is in a `cond` branch.
    # On an accelerator, such a branch would make the host wait for the device.
    always = jax.lax.optimization_barrier(jnp.array(True))
    never = jnp.zeros((*states.shape[:-1], width or states.shape[-1]), states.dtype)
    return nn.cond(always, nn.remat(forward), lambda *_: never, layer, states)


def _in_a_loop(forward: Forward, layer: nn.Module, states: States, times: int) -> States:
    """Applies a shared layer `times` times in a scan, with remat.

    Unrolled code would keep a copy of the weights' gradient for each use of the layer. A scan keeps only one.
    """

    def once(layer: nn.Module, states: States, _: None) -> tuple[States, None]:
        return nn.remat(forward, prevent_cse=False)(layer, states), None

    return nn.scan(once, variable_broadcast="params", length=times)(layer, states, None)[0]


def _is_training(layer: nn.Module, train: bool) -> bool:
    """Says whether this is a training call, rather than initialization or prediction.

    Outside training, a scan or a `cond` would slow prediction down, and could not write to a key-value cache.
    """
    return train and not layer.is_initializing()
