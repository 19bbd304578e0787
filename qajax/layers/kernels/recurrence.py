"""Runs a recurrent cell over a sequence in both directions, with as little work as possible inside the loop over time.

The input products of all steps are one product before the loop, both directions advance in one loop, and the
recurrent weights' gradient is one product after the backward loop. The last of these needs a custom gradient, since
JAX would add to that gradient at every step. Small products in a loop are slow everywhere, so every platform uses
this code.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from qajax.layers.kernels.matmul import batched_product, linear, weight_gradient

TwoWay = Float[Array, "batch length 2*width"]
"""A sequence with the forward direction's features, then the backward direction's, both in the order of the text."""
Gates = Float[Array, "directions batch gates"]
CellState = tuple[Float[Array, "directions batch units"], ...]
"""A cell's state: its output, then any further memory, such as an LSTM's cell state."""


class CellStep(NamedTuple):
    advance: Callable[[Gates, Gates, CellState], CellState]
    """A function from the gates' input terms, their recurrent terms and the current state to the next state."""
    state_parts: int
    """How many arrays a state has."""


class CellWeights(NamedTuple):
    kernel: Float[Array, "width gates"]
    bias: Float[Array, "gates"]
    recurrent_kernel: Float[Array, "units gates"]
    recurrent_bias: Float[Array, "gates"]


def bidirectional_scan(
    cell: CellStep,
    forward: CellWeights,
    backward: CellWeights,
    inputs: Float[Array, "batch length width"],
    is_token: Bool[Array, "batch length"],
    dtype: Any,
) -> Float[Array, "batch length 2*units"]:
    """Returns both directions' outputs, concatenated.

    The state is zeroed at padding, so each direction starts from a zero state at its first real token.
    """
    kernels, biases, recurrent_kernels, recurrent_biases = zip(forward, backward, strict=True)
    return _recur(
        cell,
        dtype,
        linear(inputs, jnp.concatenate(kernels, axis=1), dtype),
        jnp.stack([is_token.T, is_token.T[::-1]], axis=1)[..., None],
        jnp.stack(biases)[:, None],
        jnp.stack(recurrent_kernels),
        jnp.stack(recurrent_biases)[:, None],
    )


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


def _update(cell: CellStep, is_live: Array, from_input: Gates, from_state: Gates, state: CellState) -> CellState:
    updated = cell.advance(from_input, from_state, state)
    return tuple(jnp.where(is_live, part, 0) for part in updated)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recur(
    cell: CellStep,
    dtype: Any,
    projected: TwoWay,
    is_live: Bool[Array, "time directions batch 1"],
    bias: Float[Array, "directions 1 gates"],
    kernel: Float[Array, "directions units gates"],
    recurrent_bias: Float[Array, "directions 1 gates"],
) -> TwoWay:
    """Runs the loop over time, on inputs that have already been multiplied by the input kernels."""
    return _forward(cell, dtype, projected, is_live, bias, kernel, recurrent_bias)[0]


def _forward(
    cell: CellStep, dtype: Any, projected: TwoWay, is_live: Array, bias: Array, kernel: Array, recurrent_bias: Array
) -> tuple[TwoWay, Any]:
    def step(carried: tuple[CellState, TwoWay], now: tuple[Array, Array]) -> tuple[Any, Any]:
        (state, outputs), (time, is_live) = carried, now
        from_state = batched_product("dbu,dug->dbg", state[0], kernel, dtype) + recurrent_bias
        updated = _update(cell, is_live, _read(projected, time) + bias, from_state, state)
        return (updated, _write(outputs, time, updated[0])), (from_state, state)

    (batch, length, _), units = projected.shape, kernel.shape[1]
    blank = (jnp.zeros((2, batch, units)),) * cell.state_parts, jnp.zeros((batch, length, 2 * units))
    (_, outputs), (from_states, states) = jax.lax.scan(step, blank, (jnp.arange(length), is_live))
    return outputs, (projected, is_live, bias, kernel, from_states, states)


def _backward(cell: CellStep, dtype: Any, saved: Any, to_outputs: TwoWay) -> tuple[TwoWay, None, Array, Array, Array]:
    """Computes the backward pass of `_recur`. A name `to_x` is the cotangent of `x`."""
    projected, is_live, bias, kernel, from_states, states = saved
    transposed = kernel.swapaxes(1, 2)

    def step(carried: tuple[CellState, TwoWay, Gates], now: Any) -> tuple[Any, Any]:
        (later, to_projected, to_bias), (time, is_live, from_state, state) = carried, now
        _, pull_back = jax.vjp(partial(_update, cell, is_live), _read(projected, time) + bias, from_state, state)
        to_input, to_product, to_state = pull_back((later[0] + _read(to_outputs, time), *later[1:]))
        to_output = to_state[0] + batched_product("dbg,dgu->dbu", to_product, transposed, dtype)
        carried = (to_output, *to_state[1:]), _write(to_projected, time, to_input), to_bias + to_input
        # The directions are returned separately, since each one's cotangent goes into its own matrix product.
        return carried, tuple(to_product)

    blank = jax.tree.map(jnp.zeros_like, (tuple(part[0] for part in states), projected, from_states[0]))
    (_, to_projected, to_bias), to_products = jax.lax.scan(
        step, blank, (jnp.arange(len(is_live)), is_live, from_states, states), reverse=True
    )
    to_kernel = jnp.stack([weight_gradient(states[0][:, each], to_products[each], dtype) for each in range(2)])
    to_recurrent_bias = jnp.stack([each.sum(axis=(0, 1)) for each in to_products])[:, None]
    return to_projected, None, to_bias.sum(axis=1, keepdims=True), to_kernel, to_recurrent_bias


_recur.defvjp(_forward, _backward)
