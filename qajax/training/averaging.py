"""A moving average of the weights. Where it is on, it is the model that is scored, saved and exported."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from qajax.params import Params

_RAMP = 9


def update_average(average: Params, params: Params, decay: float, step: Int[Array, ""]) -> Params:
    """`step` counts from 1.

    A fixed decay of 0.999 would leave 37% of the initial weights in the average after 1,000 steps. This one
    starts at 0 and rises to `decay`, so until then the average covers about the last tenth of the run.
    """
    share = 1 - jnp.minimum(decay, (step - 1) / (step - 1 + _RAMP))
    # In this form, a frozen parameter's average stays exactly what it was.
    return jax.tree.map(lambda old, new: old + share * (new - old), average, params)
