"""Bidirectional LSTMs and GRUs, with as little as possible left inside the loop over time.

The input products of all steps are one product before the loop, both directions advance in one loop, and the
recurrent weights' gradient is one product after the backward loop.
"""

from functools import partial
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from qajax.layers.kernels.matmul import attention_product, linear, weight_gradient
from qajax.layers.kernels.remat import recomputed

Cell = Literal["lstm", "gru"]

TwoWay = Float[Array, "batch length 2*width"]
"""The forward direction's features, then the backward one's, both in the order of the text."""
Gates = Float[Array, "directions batch gates"]
CellState = tuple[Float[Array, "directions batch units"], ...]
"""The output, then any further memory."""

_GRU_INIT_STD = 0.05


def _lstm(from_input: Gates, from_state: Gates, state: CellState) -> CellState:
    write, keep, candidate, read = jnp.split(from_input + from_state, 4, axis=-1)
    memory = nn.sigmoid(keep) * state[1] + nn.sigmoid(write) * nn.tanh(candidate)
    return nn.sigmoid(read) * nn.tanh(memory), memory


def _gru(from_input: Gates, from_state: Gates, state: CellState) -> CellState:
    """cuDNN's GRU, whose reset gate acts after the recurrent product."""
    inputs, recurrent = jnp.split(from_input, 3, axis=-1), jnp.split(from_state, 3, axis=-1)
    reset, keep = nn.sigmoid(inputs[0] + recurrent[0]), nn.sigmoid(inputs[1] + recurrent[1])
    candidate = nn.tanh(inputs[2] + reset * recurrent[2])
    return (keep * state[0] + (1 - keep) * candidate,)


class LSTMInit(NamedTuple):
    """The defaults are those of the TensorFlow cell that BiDAF was trained with."""

    input_gain: float = 1.0
    forget_bias: float = 1.0


class _Direction(nn.Module):
    cell: Cell
    units: int
    lstm_init: LSTMInit

    @nn.compact
    def __call__(self, width: int) -> tuple[Array, Array, Array, Array]:
        """The input kernel and bias, then the recurrent ones. Gates are in cuDNN's and PyTorch's order."""
        units, zeros = self.units, nn.initializers.zeros
        if self.cell == "lstm":
            gates, init = 4 * units, nn.initializers.glorot_uniform()
            input_init = nn.initializers.variance_scaling(self.lstm_init.input_gain**2, "fan_avg", "uniform")
            bias = self.param("bias", lambda _: jnp.zeros(gates).at[units : 2 * units].set(self.lstm_init.forget_bias))
            recurrent_bias = jnp.zeros(gates)
        else:
            gates = 3 * units
            input_init = init = nn.initializers.truncated_normal(_GRU_INIT_STD)
            bias = self.param("bias", zeros, (gates,))
            # Only under the reset gate does a second bias differ from the first.
            recurrent_bias = jnp.pad(self.param("recurrent_bias", zeros, (units,)), (2 * units, 0))
        kernel = self.param("kernel", input_init, (width, gates))
        return kernel, bias, self.param("recurrent_kernel", init, (units, gates)), recurrent_bias


class BiRNN(nn.Module):
    cell: Cell
    units: int
    dtype: Any = jnp.float32
    remat: bool = False
    lstm_init: LSTMInit = LSTMInit()

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "batch length width"], is_token: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length 2*units"]:
        """The state is zero at padding, so each direction starts afresh at its first real token."""
        direction = partial(_Direction, self.cell, self.units, self.lstm_init)
        weights = [direction(name=name)(inputs.shape[-1]) for name in ("forward", "backward")]

        def forward(_: nn.Module, inputs: Array) -> Array:
            return _both_directions(self.cell, self.dtype, inputs, is_token, *zip(*weights, strict=True))

        if not self.remat:
            return forward(self, inputs)
        return recomputed(forward, self, inputs, output_like=jax.eval_shape(partial(forward, self), inputs))


def _both_directions(cell: Cell, dtype: Any, inputs: Array, is_token: Array, *weights: tuple[Array, Array]) -> TwoWay:
    kernels, biases, recurrent_kernels, recurrent_biases = weights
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
    """Where each direction is at `time`. Indexing in the loop spares reversed and stacked copies of a sequence."""
    _, length, width = sequence.shape
    return [(0, time, 0), (0, length - 1 - time, width // 2)]


def _read(sequence: TwoWay, time: Int[Array, ""]) -> Float[Array, "directions batch width"]:
    size = (len(sequence), 1, sequence.shape[2] // 2)
    return jnp.stack([jax.lax.dynamic_slice(sequence, corner, size)[:, 0] for corner in _corners(sequence, time)])


def _write(sequence: TwoWay, time: Int[Array, ""], values: Float[Array, "directions batch width"]) -> TwoWay:
    for corner, value in zip(_corners(sequence, time), values, strict=True):
        sequence = jax.lax.dynamic_update_slice(sequence, value[:, None], corner)
    return sequence


def _update(cell: Cell, is_live: Array, from_input: Gates, from_state: Gates, state: CellState) -> CellState:
    updated = (_lstm if cell == "lstm" else _gru)(from_input, from_state, state)
    return tuple(jnp.where(is_live, part, 0) for part in updated)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recur(
    cell: Cell,
    dtype: Any,
    projected: TwoWay,
    is_live: Bool[Array, "time directions batch 1"],
    bias: Float[Array, "directions 1 gates"],
    kernel: Float[Array, "directions units gates"],
    recurrent_bias: Float[Array, "directions 1 gates"],
) -> TwoWay:
    return _forward(cell, dtype, projected, is_live, bias, kernel, recurrent_bias)[0]


def _forward(
    cell: Cell, dtype: Any, projected: TwoWay, is_live: Array, bias: Array, kernel: Array, recurrent_bias: Array
) -> tuple[TwoWay, Any]:
    def step(carried: tuple[CellState, TwoWay], now: tuple[Array, Array]) -> tuple[Any, Any]:
        (state, outputs), (time, is_live) = carried, now
        from_state = attention_product("dbu,dug->dbg", state[0], kernel, dtype) + recurrent_bias
        updated = _update(cell, is_live, _read(projected, time) + bias, from_state, state)
        return (updated, _write(outputs, time, updated[0])), (from_state, state)

    (batch, length, _), units = projected.shape, kernel.shape[1]
    blank = (jnp.zeros((2, batch, units)),) * (2 if cell == "lstm" else 1), jnp.zeros((batch, length, 2 * units))
    (_, outputs), (from_states, states) = jax.lax.scan(step, blank, (jnp.arange(length), is_live))
    return outputs, (projected, is_live, bias, kernel, from_states, states)


def _backward(cell: Cell, dtype: Any, saved: Any, to_outputs: TwoWay) -> tuple[TwoWay, None, Array, Array, Array]:
    projected, is_live, bias, kernel, from_states, states = saved
    transposed = kernel.swapaxes(1, 2)

    def step(carried: tuple[CellState, TwoWay, Gates], now: Any) -> tuple[Any, Any]:
        (later, to_projected, to_bias), (time, is_live, from_state, state) = carried, now
        _, pull_back = jax.vjp(partial(_update, cell, is_live), _read(projected, time) + bias, from_state, state)
        to_input, to_product, to_state = pull_back((later[0] + _read(to_outputs, time), *later[1:]))
        to_output = to_state[0] + attention_product("dbg,dgu->dbu", to_product, transposed, dtype)
        carried = (to_output, *to_state[1:]), _write(to_projected, time, to_input), to_bias + to_input
        return carried, tuple(to_product)  # Apart, since each direction's is about to enter a product of its own.

    blank = jax.tree.map(jnp.zeros_like, (tuple(part[0] for part in states), projected, from_states[0]))
    (_, to_projected, to_bias), to_products = jax.lax.scan(
        step, blank, (jnp.arange(len(is_live)), is_live, from_states, states), reverse=True
    )
    to_kernel = jnp.stack([weight_gradient(states[0][:, each], to_products[each], dtype) for each in range(2)])
    to_recurrent_bias = jnp.stack([each.sum(axis=(0, 1)) for each in to_products])[:, None]
    return to_projected, None, to_bias.sum(axis=1, keepdims=True), to_kernel, to_recurrent_bias


_recur.defvjp(_forward, _backward)
