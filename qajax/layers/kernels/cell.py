"""Describes a recurrent cell to the loops that run it."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Gates = Float[Array, "*steps gates"]


CellState = tuple[Float[Array, "*steps units"], ...]
"""A cell's state: its output, then any further memory, such as an LSTM's cell state."""


class CellStep(NamedTuple):
    advance: Callable[[Gates, Gates, CellState], CellState]
    """A function from the gates' input terms, their recurrent terms and the current state to the next state."""
    state_parts: int
    """How many arrays a state has."""

    def update(
        self, is_live: Bool[Array, "*steps 1"], from_input: Gates, from_state: Gates, state: CellState
    ) -> CellState:
        """Returns the next state, which is zero at padding."""
        return tuple(jnp.where(is_live, part, 0) for part in self.advance(from_input, from_state, state))


class CellWeights(NamedTuple):
    kernel: Float[Array, "width gates"]
    bias: Float[Array, "gates"]
    recurrent_kernel: Float[Array, "units gates"]
    recurrent_bias: Float[Array, "gates"]
