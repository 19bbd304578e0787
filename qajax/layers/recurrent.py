"""Bidirectional LSTMs and GRUs, with as little as possible left inside the loop over time.

The input products of all steps are one product before the loop, both directions advance in one loop, and the
recurrent weights' gradient is one product after the backward loop.
"""

from functools import partial
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from qajax.layers.products import attention_product, linear, weight_gradient

Cell = Literal["lstm", "gru"]

Gates = Float[Array, "directions batch gates"]
State = tuple[Float[Array, "directions batch units"], ...]
"""The output, then any further memory."""

_GRU_INIT_STD = 0.05


def _lstm(from_input: Gates, from_state: Gates, state: State) -> State:
    write, keep, candidate, read = jnp.split(from_input + from_state, 4, axis=-1)
    memory = nn.sigmoid(keep) * state[1] + nn.sigmoid(write) * nn.tanh(candidate)
    return nn.sigmoid(read) * nn.tanh(memory), memory


def _gru(from_input: Gates, from_state: Gates, state: State) -> State:
    """cuDNN's GRU, whose reset gate acts after the recurrent product."""
    inputs, recurrent = jnp.split(from_input, 3, axis=-1), jnp.split(from_state, 3, axis=-1)
    reset, keep = nn.sigmoid(inputs[0] + recurrent[0]), nn.sigmoid(inputs[1] + recurrent[1])
    candidate = nn.tanh(inputs[2] + reset * recurrent[2])
    return (keep * state[0] + (1 - keep) * candidate,)


class _Direction(nn.Module):
    cell: Cell
    units: int

    @nn.compact
    def __call__(self, width: int) -> tuple[Array, Array, Array, Array]:
        """The input kernel and bias, then the recurrent ones. Gates are in cuDNN's and PyTorch's order."""
        units, zeros = self.units, nn.initializers.zeros
        if self.cell == "lstm":
            gates, init = 4 * units, nn.initializers.glorot_uniform()
            # The forget gate starts open, as in the TensorFlow cell that BiDAF was trained with.
            bias = self.param("bias", lambda _: jnp.zeros(gates).at[units : 2 * units].set(1))
            recurrent_bias = jnp.zeros(gates)
        else:
            gates, init = 3 * units, nn.initializers.truncated_normal(_GRU_INIT_STD)
            bias = self.param("bias", zeros, (gates,))
            # Only under the reset gate does a second bias differ from the first.
            recurrent_bias = jnp.pad(self.param("recurrent_bias", zeros, (units,)), (2 * units, 0))
        kernel = self.param("kernel", init, (width, gates))
        return kernel, bias, self.param("recurrent_kernel", init, (units, gates)), recurrent_bias


class BiRNN(nn.Module):
    cell: Cell
    units: int
    dtype: Any = jnp.float32
    remat: bool = False

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "batch length width"], is_token: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length 2*units"]:
        """The state is zero at padding, so each direction starts afresh at its first real token."""
        weights = (_Direction(self.cell, self.units, name=name)(inputs.shape[-1]) for name in ("forward", "backward"))
        run = partial(_both_directions, self.cell, self.dtype)
        return (jax.checkpoint(run) if self.remat else run)(inputs, is_token, *zip(*weights, strict=True))


def _both_directions(cell: Cell, dtype: Any, inputs: Array, is_token: Array, *weights: tuple[Array, Array]) -> Array:
    kernels, biases, recurrent_kernels, recurrent_biases = weights
    projected = linear(inputs, jnp.concatenate(kernels, axis=1), dtype) + jnp.concatenate(biases)
    forward, backward = jnp.split(projected.swapaxes(0, 1), 2, axis=-1)
    is_live = is_token.T[..., None]
    outputs = _recur(
        cell,
        dtype,
        jnp.stack([forward, backward[::-1]], axis=1),
        jnp.stack([is_live, is_live[::-1]], axis=1),
        jnp.stack(recurrent_kernels),
        jnp.stack(recurrent_biases)[:, None],
    )
    return jnp.concatenate([outputs[:, 0], outputs[::-1, 1]], axis=-1).swapaxes(0, 1)


def _update(cell: Cell, is_live: Array, from_input: Gates, from_state: Gates, state: State) -> State:
    updated = (_lstm if cell == "lstm" else _gru)(from_input, from_state, state)
    return tuple(jnp.where(is_live, part, 0) for part in updated)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recur(
    cell: Cell,
    dtype: Any,
    from_inputs: Float[Array, "time directions batch gates"],
    is_live: Bool[Array, "time directions batch 1"],
    kernel: Float[Array, "directions units gates"],
    bias: Float[Array, "directions 1 gates"],
) -> Float[Array, "time directions batch units"]:
    return _forward(cell, dtype, from_inputs, is_live, kernel, bias)[0]


def _forward(
    cell: Cell, dtype: Any, from_inputs: Array, is_live: Array, kernel: Array, bias: Array
) -> tuple[Array, Any]:
    def step(state: State, now: tuple[Gates, Array]) -> tuple[State, Any]:
        from_state = attention_product("dbu,dug->dbg", state[0], kernel, dtype) + bias
        updated = _update(cell, now[1], now[0], from_state, state)
        return updated, (updated[0], from_state, state)

    zeros = jnp.zeros((*from_inputs.shape[1:3], kernel.shape[1]))
    _, (outputs, from_states, states) = jax.lax.scan(
        step, (zeros,) * (2 if cell == "lstm" else 1), (from_inputs, is_live)
    )
    return outputs, (is_live, from_inputs, from_states, states, kernel)


def _backward(cell: Cell, dtype: Any, saved: Any, output_gradients: Array) -> tuple[Array, None, Array, Array]:
    is_live, from_inputs, from_states, states, kernel = saved
    transposed = kernel.swapaxes(1, 2)

    def step(later: State, now: Any) -> tuple[State, Any]:
        output_gradient, is_live, *arguments = now
        _, pull_back = jax.vjp(partial(_update, cell, is_live), *arguments)
        to_input, to_product, to_state = pull_back((later[0] + output_gradient, *later[1:]))
        through_kernel = attention_product("dbg,dgu->dbu", to_product, transposed, dtype)
        return (to_state[0] + through_kernel, *to_state[1:]), (to_input, to_product)

    zeros = tuple(jnp.zeros_like(part[0]) for part in states)
    _, (to_inputs, to_products) = jax.lax.scan(
        step, zeros, (output_gradients, is_live, from_inputs, from_states, states), reverse=True
    )
    if cell == "lstm":  # Its two products are simply added, so the loop need keep only one gradient.
        to_products = to_inputs
    to_kernel = jnp.stack([weight_gradient(states[0][:, each], to_products[:, each], dtype) for each in range(2)])
    return to_inputs, None, to_kernel, to_products.sum(axis=(0, 2))[:, None]


_recur.defvjp(_forward, _backward)
