"""Runs a recurrent cell over a sequence in both directions, with as little work as possible inside the loop over time.

The input products of all steps are one product before the loop, and both directions advance together. An accelerator's
time goes to launching the loop's small kernels, so a step has two in each pass: the recurrent product, and the gates.
A CPU gets its loop from `cpu_recurrence.py`.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from qajax.layers.kernels import cpu_recurrence
from qajax.layers.kernels.cell import CellState, CellStep, CellWeights
from qajax.layers.kernels.matmul import einsum, linear, linear_layers, precision_for
from qajax.runtime.target import Target

# Each turn of a loop launches a few kernels of its own, so it makes several steps. More would take longer to compile.
_STEPS_PER_TURN = 8


def bidirectional_scan(
    cell: CellStep,
    forward: CellWeights,
    backward: CellWeights,
    inputs: Float[Array, "batch length width"],
    is_token: Bool[Array, "batch length"],
    target: Target,
) -> Float[Array, "batch length 2*units"]:
    """Returns both directions' outputs, concatenated.

    The state is zeroed at padding, so each direction starts from a zero state at its first real token.
    """
    kernels, biases, recurrent_kernels, recurrent_biases = zip(forward, backward, strict=True)
    is_live = jnp.stack([is_token.T, is_token.T[::-1]], axis=1)[..., None]
    recurrent = jnp.stack(recurrent_kernels), jnp.stack(recurrent_biases)[:, None]
    if target.is_cpu:
        projected = linear(inputs, jnp.concatenate(kernels, axis=1), target)
        return cpu_recurrence.recur(cell, target, projected, is_live, jnp.stack(biases)[:, None], *recurrent)
    ahead, behind = linear_layers(inputs.swapaxes(0, 1), [*zip(kernels, biases, strict=True)], target)
    outputs = _recur(cell, target, is_live, jnp.stack([ahead, behind[::-1]], axis=1), *recurrent)[0]
    return jnp.concatenate([outputs[:, 0], outputs[::-1, 1]], axis=-1, dtype=target.activations).swapaxes(0, 1)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _recur(
    cell: CellStep,
    target: Target,
    is_live: Bool[Array, "time directions batch 1"],
    from_input: Float[Array, "time directions batch gates"],
    kernel: Float[Array, "directions units gates"],
    bias: Float[Array, "directions 1 gates"],
) -> CellState:
    """Returns the float32 state after every step."""
    rounded = kernel.astype(target.dtype)

    def step(state: CellState, now: tuple[Array, Array]) -> tuple[CellState, CellState]:
        state = cell.update(*now, einsum("dbu,dug->dbg", state[0], rounded, target) + bias, state)
        return state, state

    blank = (jnp.zeros((*from_input.shape[1:3], kernel.shape[1])),) * cell.state_parts
    return jax.lax.scan(step, blank, (is_live, from_input), unroll=_STEPS_PER_TURN)[1]


@_recur.defjvp
def _recur_jvp(cell: CellStep, target: Target, primals: Any, tangents: Any) -> tuple[CellState, CellState]:
    """Differentiates the loop so that the weights' tangents stay outside it. JAX transposes this for the gradient.

    JAX's own derivative would store every gate, and would add to the weights' gradient at every step.
    """
    is_live, from_input, kernel, _ = primals
    states = _recur(cell, target, *primals)
    before = tuple(jnp.concatenate([jnp.zeros_like(part[:1]), part[:-1]]) for part in states)

    def all_steps(from_input: Array, kernel: Array, bias: Array) -> tuple[CellState, Array]:
        from_state = einsum("tdbu,dug->tdbg", before[0], kernel, target) + bias
        return cell.update(is_live, from_input, from_state, before), from_state

    # This is how each state changes if the state before it is held still. The loop adds what that one passes on.
    _, direct, from_state = jax.jvp(jax.checkpoint(all_steps), primals[1:], tangents[1:], has_aux=True)
    rounded = kernel.astype(target.dtype)

    @partial(jax.checkpoint, prevent_cse=False)
    def step(change: CellState, now: Any) -> tuple[CellState, CellState]:
        is_live, from_input, from_state, before, direct = now
        output = change[0].astype(target.dtype)
        product = jnp.matmul(output, rounded, precision=precision_for(target.dtype)).astype(jnp.float32)
        _, passed_on = jax.jvp(partial(cell.update, is_live, from_input), (from_state, before), (product, change))
        change = jax.tree.map(jnp.add, passed_on, direct)
        return change, change

    blank = tuple(jnp.zeros_like(part[0]) for part in states)
    _, changes = jax.lax.scan(step, blank, (is_live, from_input, from_state, before, direct), unroll=_STEPS_PER_TURN)
    return states, changes
