"""A moving average of the weights. Where it is on, it is the model that is scored, saved and exported."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from qajax.params import Params

_RAMP = 9


def update_average(average: Params, params: Params, decay: float, step: Int[Array, ""]) -> Params:
    """`step` counts from 1.

    A fixed decay of 0.999 would leave 37% of the initial weights in the average after 1,000 steps. This one
    starts at 0 and rises to `decay`, so until then the average covers about the last tenth of the run.
    """
    return optax.incremental_update(params, average, 1 - jnp.minimum(decay, (step - 1) / (step - 1 + _RAMP)))
