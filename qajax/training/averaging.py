"""Keeps a moving average of the weights. If enabled, the average is the model that is scored, saved and exported."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from qajax.params import Params

_RAMP = 9


def update_average(average: Params, params: Params, decay: float, step: Int[Array, ""]) -> Params:
    """Returns the moving average updated with `params`. `step` counts from 1.

    A fixed decay of 0.999 would leave 37% of the initial weights in the average after 1,000 steps. So the decay starts
    at 0 and rises to `decay`, and until then the average covers about the last tenth of the steps so far.
    """
    share = 1 - jnp.minimum(decay, (step - 1) / (step - 1 + _RAMP))
    # In this form, a frozen parameter's average stays exactly what it was.
    return jax.tree.map(lambda old, new: old + share * (new - old), average, params)
