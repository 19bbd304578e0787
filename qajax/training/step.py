"""Defines the training step: one optimizer update, as each device computes it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from qajax.params import Params
from qajax.training.devices import AXIS, Devices, pmap
from qajax.training.task import Batch, LossSum

_RAMP = 9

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
    terms: dict[str, Float[Array, ""]]


@struct.dataclass
class PackedMetrics:
    """The `StepMetrics` as one array, since the host pays for each array that it fetches."""

    values: Float[Array, "figures"]
    term_names: tuple[str, ...] = struct.field(pytree_node=False)

    @classmethod
    def of(cls, metrics: StepMetrics) -> Self:
        return cls(jnp.array([*metrics[:-1], *metrics.terms.values()], jnp.float32), tuple(metrics.terms))

    def unpacked(self) -> StepMetrics:
        loss, gradient_norm, stop_votes, *terms = self.values
        return StepMetrics(loss, gradient_norm, stop_votes, dict(zip(self.term_names, terms, strict=True)))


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

    update = optax.with_extra_args_support(optimizer).update  # Some of Optax's transformations take the loss.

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
        mean, terms = jax.tree.map(lambda total: total / sums.weight, (sums.total, sums.terms or {}))
        updates, optimizer_state = update(gradient, state.optimizer, state.params, value=mean)
        if rate_factors:
            updates = jax.tree.map(jnp.multiply, updates, rate_factors)
        figures = StepMetrics(mean, optax.tree.norm(gradient), jax.lax.psum(stop_vote, AXIS), terms)
        params, average = optax.apply_updates(state.params, updates), state.average
        if average is not None and average_decay:
            average = update_average(average, params, average_decay, number)
        return TrainState(params, optimizer_state, average), PackedMetrics.of(figures)

    return pmap(step, devices, donate_first=True)


def update_average(average: Params, params: Params, decay: float, step: Int[Array, ""]) -> Params:
    """Returns the moving average updated with `params`. `step` counts from 1.

    A fixed decay of 0.999 would leave 37% of the initial weights in the average after 1,000 steps. So the decay starts
    at 0 and rises to `decay`, and until then the average covers about the last tenth of the steps so far.
    """
    share = 1 - jnp.minimum(decay, (step - 1) / (step - 1 + _RAMP))
    # In this form, a frozen parameter's average stays exactly what it was.
    return jax.tree.map(lambda old, new: old + share * (new - old), average, params)


def _accumulate(loss: Loss, params: Params, micro_batches: Batch, key: PRNGKeyArray) -> tuple[LossSum, Params]:
    """Returns the loss and its gradient, summed over the micro-batches along the first axis of `micro_batches`."""
    count = len(jax.tree.leaves(micro_batches)[0])

    def total(params: Params, index: int | Array) -> tuple[Float[Array, ""], LossSum]:
        sums = loss(params, jax.tree.map(lambda leaf: leaf[index], micro_batches), jax.random.fold_in(key, index))
        return sums.total, sums

    def add(so_far: Params, index: Array) -> tuple[Params, LossSum]:
        gradient, sums = jax.grad(total, has_aux=True)(params, index)
        return jax.tree.map(jnp.add, so_far, gradient), sums

    if count == 1:
        gradient, sums = jax.grad(total, has_aux=True)(params, 0)
        return sums, gradient
    gradient, sums = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), jnp.arange(count))
    return jax.tree.map(jnp.sum, sums), gradient
