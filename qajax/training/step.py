"""Defines the training step: one optimizer update, as each device computes it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from qajax.params import Params
from qajax.training.averaging import update_average
from qajax.training.devices import AXIS, Devices, pmap
from qajax.training.task import Batch, LossSum

Loss = Callable[[Params, Batch, PRNGKeyArray], LossSum]


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    average: Params | None = None

    def to_trees(self) -> dict[str, Any]:
        """Returns the state as a checkpoint's named trees. "params" is the moving average, if one is kept."""
        if self.average is None:
            return {"params": self.params, "optimizer": self.optimizer}
        return {"params": self.average, "unaveraged": self.params, "optimizer": self.optimizer}

    @classmethod
    def from_trees(cls, trees: Mapping[str, Any]) -> Self:
        if "unaveraged" in trees:
            return cls(trees["unaveraged"], trees["optimizer"], trees["params"])
        return cls(trees["params"], trees["optimizer"])


class StepMetrics(NamedTuple):
    loss: Float[Array, ""]
    gradient_norm: Float[Array, ""]
    stop_votes: Float[Array, ""]
    """The number of devices whose host was asked to stop. Summing it in the step saves a separate collective."""


PackedMetrics = Float[Array, "3"]
"""The `StepMetrics` as one array, since the host pays for each array that it fetches."""

Step = Callable[..., tuple[TrainState, PackedMetrics]]


def make_step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    seed: int,
    average_decay: float | None = None,
    rate_factors: Params | None = None,
    devices: Devices = None,
) -> Step:
    """Returns the compiled `step(state, batch, step_number, wants_stop)`, which gives the new state and the metrics.

    `state` is replicated and donated, and `batch` comes from `shard_batch`. `step_number`, which counts from 1, and
    `wants_stop`, which is 0 or 1, have one entry for each local device.
    """

    def loss_of_unfrozen(params: Params, batch: Batch, key: PRNGKeyArray) -> LossSum:
        """Returns the loss, with frozen parameters' gradients neither computed nor counted in clipping."""
        if rate_factors:
            params = jax.tree.map(
                lambda leaf, rate: leaf if rate else jax.lax.stop_gradient(leaf), params, rate_factors
            )
        return loss(params, batch, key)

    def step(
        state: TrainState, micro_batches: Batch, number: Int[Array, ""], stop_vote: Any = 0
    ) -> tuple[TrainState, PackedMetrics]:
        # The key is derived from the seed and the step number, so that a checkpoint needs no random state.
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), number), jax.lax.axis_index(AXIS))
        sums, gradient = jax.lax.psum(_accumulate(loss_of_unfrozen, state.params, micro_batches, key), AXIS)
        gradient = jax.tree.map(lambda leaf: leaf / sums.weight, gradient)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, state.params)
        if rate_factors:
            updates = jax.tree.map(jnp.multiply, updates, rate_factors)
        figures = StepMetrics(sums.total / sums.weight, optax.tree.norm(gradient), jax.lax.psum(stop_vote, AXIS))
        params, average = optax.apply_updates(state.params, updates), state.average
        if average is not None and average_decay:
            average = update_average(average, params, average_decay, number)
        return TrainState(params, optimizer_state, average), jnp.array(figures, jnp.float32)

    return pmap(step, devices, donate_first=True)


def _accumulate(loss: Loss, params: Params, micro_batches: Batch, key: PRNGKeyArray) -> tuple[LossSum, Params]:
    """Returns the loss and its gradient, summed over the micro-batches along the first axis of `micro_batches`."""
    count = len(jax.tree.leaves(micro_batches)[0])

    def micro_batch_gradient(index: int | Array) -> tuple[LossSum, Params]:
        batch = jax.tree.map(lambda leaf: leaf[index], micro_batches)
        differentiate = jax.value_and_grad(loss, has_aux=True)
        (total, weight), gradient = differentiate(params, batch, jax.random.fold_in(key, index))
        return LossSum(total, weight), gradient

    if count == 1:
        return micro_batch_gradient(0)
    zeros = LossSum(jnp.zeros(()), jnp.zeros(())), jax.tree.map(jnp.zeros_like, params)
    return jax.lax.fori_loop(
        0, count, lambda index, sums: jax.tree.map(jnp.add, sums, micro_batch_gradient(index)), zeros
    )
