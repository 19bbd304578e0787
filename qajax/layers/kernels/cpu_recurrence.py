"""The loop over time for a CPU, where copying a sequence costs as much as the work inside the loop.

The loop reads and writes each step in place, and keeps the gates for the backward pass. The recurrent weights'
gradient is one product after the backward loop. That needs a custom gradient, since JAX would add to it at every step.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from qajax.layers.kernels.cell import CellState, CellStep, Gates
from qajax.layers.kernels.cpu_matmul import weight_gradient
from qajax.layers.kernels.matmul import einsum
from qajax.runtime.target import Target

TwoWay = Float[Array, "batch length 2*width"]
"""A sequence with the forward direction's features, then the backward direction's, both in the order of the text."""


def _corners(sequence: TwoWay, time: Int[Array, ""]) -> list[tuple[Array | int, ...]]:
    """Returns the start indices of each direction's slice of `sequence` at step `time`.

    Indexing inside the loop avoids making reversed and stacked copies of the sequence.
    """
    _, length, width = sequence.shape
    return [(0, time, 0), (0, length - 1 - time, width // 2)]


def _read(sequence: TwoWay, time: Int[Array, ""]) -> Float[Array, "directions batch width"]:
    size = (len(sequence), 1, sequence.shape[2] // 2)
    return jnp.stack([jax.lax.dynamic_slice(sequence, corner, size)[:, 0] for corner in _corners(sequence, time)])


def _write(sequence: TwoWay, time: Int[Array, ""], values: Float[Array, "directions batch width"]) -> TwoWay:
    for corner, value in zip(_corners(sequence, time), values, strict=True):
        sequence = jax.lax.dynamic_update_slice(sequence, value[:, None], corner)
    return sequence


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def recur(
    cell: CellStep,
    target: Target,
    projected: TwoWay,
    is_live: Bool[Array, "time directions batch 1"],
    bias: Float[Array, "directions 1 gates"],
    kernel: Float[Array, "directions units gates"],
    recurrent_bias: Float[Array, "directions 1 gates"],
) -> TwoWay:
    """Runs the loop over time, on inputs that have already been multiplied by the input kernels."""
    return _forward(cell, target, projected, is_live, bias, kernel, recurrent_bias)[0]


def _forward(
    cell: CellStep, target: Target, projected: TwoWay, is_live: Array, bias: Array, kernel: Array, recurrent_bias: Array
) -> tuple[TwoWay, Any]:
    def step(carried: tuple[CellState, TwoWay], now: tuple[Array, Array]) -> tuple[Any, Any]:
        (state, outputs), (time, is_live) = carried, now
        from_state = einsum("dbu,dug->dbg", state[0], kernel, target) + recurrent_bias
        updated = cell.update(is_live, _read(projected, time) + bias, from_state, state)
        return (updated, _write(outputs, time, updated[0])), (from_state, state)

    (batch, length, _), units = projected.shape, kernel.shape[1]
    blank = (jnp.zeros((2, batch, units)),) * cell.state_parts, jnp.zeros((batch, length, 2 * units))
    (_, outputs), (from_states, states) = jax.lax.scan(step, blank, (jnp.arange(length), is_live))
    return outputs, (projected, is_live, bias, kernel, from_states, states)


def _backward(
    cell: CellStep, target: Target, saved: Any, to_outputs: TwoWay
) -> tuple[TwoWay, None, Array, Array, Array]:
    """Computes the backward pass of `recur`. A name `to_x` is the cotangent of `x`."""
    projected, is_live, bias, kernel, from_states, states = saved
    transposed = kernel.swapaxes(1, 2)

    def step(carried: tuple[CellState, TwoWay, Gates], now: Any) -> tuple[Any, Any]:
        (later, to_projected, to_bias), (time, is_live, from_state, state) = carried, now
        _, pull_back = jax.vjp(partial(cell.update, is_live), _read(projected, time) + bias, from_state, state)
        to_input, to_product, to_state = pull_back((later[0] + _read(to_outputs, time), *later[1:]))
        to_output = to_state[0] + einsum("dbg,dgu->dbu", to_product, transposed, target)
        carried = (to_output, *to_state[1:]), _write(to_projected, time, to_input), to_bias + to_input
        # The directions are returned separately, since each one's cotangent goes into its own matrix product.
        return carried, tuple(to_product)

    blank = jax.tree.map(jnp.zeros_like, (tuple(part[0] for part in states), projected, from_states[0]))
    (_, to_projected, to_bias), to_products = jax.lax.scan(
        step, blank, (jnp.arange(len(is_live)), is_live, from_states, states), reverse=True
    )
    to_kernel = jnp.stack([weight_gradient(states[0][:, each], to_products[each], target.dtype) for each in range(2)])
    to_recurrent_bias = jnp.stack([each.sum(axis=(0, 1)) for each in to_products])[:, None]
    return to_projected, None, to_bias.sum(axis=1, keepdims=True), to_kernel, to_recurrent_bias


recur.defvjp(_forward, _backward)
