"""Defines the training step: one optimizer update, as each device computes it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from qajax.params import Params
from qajax.training.devices import AXIS, Devices, pmap
from qajax.training.sharding import Shards, global_norm
from qajax.training.state import TrainState, join_frozen
from qajax.training.task import Batch, LossSum

_RAMP = 9

Loss = Callable[[Params, Batch, PRNGKeyArray], LossSum]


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
    devices: Devices = None,
) -> Step:
    """Returns the compiled `step(state, batch, step_number, wants_stop)`, which gives the new state and the metrics.

    `optimizer` works on `Shards`. `state` is donated, and `batch` comes from `shard_batch`. `step_number`, which counts
    from 1, and `wants_stop`, which is 0 or 1, have one entry for each local device.
    """

    update = optax.with_extra_args_support(optimizer).update  # Some of Optax's transformations take the loss.

    def step(
        state: TrainState, micro_batches: Batch, number: Int[Array, ""], stop_vote: Any = 0
    ) -> tuple[TrainState, PackedMetrics]:
        # The key is derived from the seed and the step number, so that a checkpoint needs no random state.
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), number), jax.lax.axis_index(AXIS))
        sums, own_gradient = _accumulate(loss, state, micro_batches, key)
        sums, gradient = jax.lax.psum(sums, AXIS), Shards.of_sum(own_gradient, state.trained.layout)
        gradient, mean, terms = jax.tree.map(
            lambda total: total / sums.weight, (gradient, sums.total, sums.terms or {})
        )
        updates, optimizer_state = update(gradient, state.optimizer, state.trained, value=mean)
        trained, average = optax.apply_updates(state.trained, updates.at_own_rates()), state.average
        if average is not None and average_decay:
            average = update_average(average, trained, average_decay, number)
        figures = StepMetrics(mean, global_norm(gradient), jax.lax.psum(stop_vote, AXIS), terms)
        return TrainState(trained, state.frozen, optimizer_state, average), PackedMetrics.of(figures)

    return pmap(step, devices, donate_first=True)


def update_average(average: Shards, params: Shards, decay: float, step: Int[Array, ""]) -> Shards:
    """Returns the moving average updated with `params`. `step` counts from 1.

    A fixed decay of 0.999 would leave 37% of the initial weights in the average after 1,000 steps. So the decay starts
    at 0 and rises to `decay`, and until then the average covers about the last tenth of the steps so far.
    """
    share = 1 - jnp.minimum(decay, (step - 1) / (step - 1 + _RAMP))
    return jax.tree.map(lambda old, new: old + share * (new - old), average, params)


def _accumulate(loss: Loss, state: TrainState, micro_batches: Batch, key: PRNGKeyArray) -> tuple[LossSum, Params]:
    """Returns the loss and the trained parameters' gradient, summed over the first axis of `micro_batches`."""
    count, layout, buffers = len(jax.tree.leaves(micro_batches)[0]), state.trained.layout, state.trained.gathered()

    def total(trained: Params, index: int | Array) -> tuple[Float[Array, ""], LossSum]:
        batch = jax.tree.map(lambda leaf: leaf[index], micro_batches)
        sums = loss(join_frozen(trained, state.frozen), batch, jax.random.fold_in(key, index))
        return sums.total, sums

    def add(so_far: Params, index: Array) -> tuple[Params, LossSum]:
        gradient, sums = jax.grad(total, has_aux=True)(layout.unpack(buffers), index)
        return jax.tree.map(jnp.add, so_far, gradient), sums

    if count == 1:
        gradient, sums = jax.grad(total, has_aux=True)(layout.unpack(buffers), 0)
        return sums, gradient
    gradient, sums = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, layout.unpack(buffers)), jnp.arange(count))
    return jax.tree.map(jnp.sum, sums), gradient
