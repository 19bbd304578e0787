"""Bidirectional LSTMs and GRUs."""

from functools import partial
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from qajax.layers.kernels.cell import CellState, CellStep, CellWeights, Gates
from qajax.layers.kernels.recurrence import bidirectional_scan
from qajax.layers.kernels.remat import apply_layer
from qajax.runtime.target import Target

Cell = Literal["lstm", "gru"]


_GRU_INIT_STD = 0.05


def _lstm(from_input: Gates, from_state: Gates, state: CellState) -> CellState:
    write, keep, candidate, read = jnp.split(from_input + from_state, 4, axis=-1)
    memory = nn.sigmoid(keep) * state[1] + nn.sigmoid(write) * nn.tanh(candidate)
    return nn.sigmoid(read) * nn.tanh(memory), memory


def _gru(from_input: Gates, from_state: Gates, state: CellState) -> CellState:
    """Computes one step of cuDNN's GRU variant, whose reset gate is applied after the recurrent product."""
    inputs, recurrent = jnp.split(from_input, 3, axis=-1), jnp.split(from_state, 3, axis=-1)
    reset, keep = nn.sigmoid(inputs[0] + recurrent[0]), nn.sigmoid(inputs[1] + recurrent[1])
    candidate = nn.tanh(inputs[2] + reset * recurrent[2])
    return (keep * state[0] + (1 - keep) * candidate,)


_CELLS = {"lstm": CellStep(_lstm, state_parts=2), "gru": CellStep(_gru, state_parts=1)}


class LSTMInit(NamedTuple):
    """An LSTM's initialization settings. The defaults are those of the TensorFlow cell that BiDAF was trained with."""

    input_gain: float = 1.0
    forget_bias: float = 1.0


class _Direction(nn.Module):
    cell: Cell
    units: int
    lstm_init: LSTMInit

    @nn.compact
    def __call__(self, width: int) -> CellWeights:
        """Returns the weights of one direction. The gates are in cuDNN's and PyTorch's order."""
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
            # Only the candidate has a recurrent bias, which the reset gate scales. Elsewhere it would duplicate `bias`.
            recurrent_bias = jnp.pad(self.param("recurrent_bias", zeros, (units,)), (2 * units, 0))
        kernel = self.param("kernel", input_init, (width, gates))
        return CellWeights(kernel, bias, self.param("recurrent_kernel", init, (units, gates)), recurrent_bias)


class BiRNN(nn.Module):
    cell: Cell
    units: int
    target: Target
    remat: bool = False
    lstm_init: LSTMInit = LSTMInit()

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "batch length width"], is_token: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length 2*units"]:
        direction = partial(_Direction, self.cell, self.units, self.lstm_init)
        weights = direction(name="forward")(inputs.shape[-1]), direction(name="backward")(inputs.shape[-1])

        def forward(_: nn.Module, inputs: Array) -> Array:
            return bidirectional_scan(_CELLS[self.cell], *weights, inputs, is_token, self.target)

        return apply_layer(forward, self, inputs, target=self.target, remat=self.remat, width=2 * self.units)
