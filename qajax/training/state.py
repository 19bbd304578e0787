"""Defines the state that training keeps on the devices, and converts it to and from a checkpoint's trees.

A checkpoint holds whole parameters by their paths, so it does not depend on how many devices shared them.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from qajax.params import Params
from qajax.training.devices import AXIS, collect, distribute, pmap, replicate, unreplicate
from qajax.training.sharding import Layout, Shards, is_shards

Trees = Mapping[str, Any]


class TrainState(NamedTuple):
    trained: Shards
    frozen: Params
    """The parameters that never change, as `split_frozen` gives them. They have no gradient and no other state."""
    optimizer: optax.OptState
    average: Shards | None
    """The moving average of `trained`, if one is kept."""


def split_frozen(params: Params, rates: Params | None) -> tuple[Params, Params]:
    """Returns the trained parameters and the frozen ones. Each tree has an empty dict where the other has an array.

    None would not do, since Flax's tools, which a user's optimizer may call, take it for an array.
    """
    rates = rates or jax.tree.map(lambda _: 1.0, params)
    trained = jax.tree.map(lambda leaf, rate: leaf if rate else {}, params, rates)
    return trained, jax.tree.map(lambda leaf, rate: {} if rate else leaf, params, rates)


def join_frozen(trained: Params, frozen: Params) -> Params:
    return jax.tree.map(lambda own, other: other if _is_gap(own) else own, trained, frozen, is_leaf=_is_gap)


def _is_gap(node: Any) -> bool:
    return isinstance(node, dict) and not node


class StateFormat:
    """Makes a run's `TrainState` on the devices, and carries it between them and the host.

    Only the shapes of `params` are used. `rates` has each one's factor on the learning rate, or 0 to freeze it.
    """

    def __init__(
        self,
        params: Params,
        optimizer: optax.GradientTransformation,
        rates: Params | None = None,
        keeps_average: bool = False,
        devices: int | None = None,
    ) -> None:
        trained, frozen = split_frozen(jax.eval_shape(lambda tree: tree, params), rates)
        self._layout = layout = Layout(trained, rates, devices or jax.device_count())
        self._rates, self._init, self._keeps_average = rates, pmap(optimizer.init), keeps_average

        def first_state(trained: Params, frozen: Params) -> TrainState:
            shards = Shards.of(trained, layout)
            return TrainState(shards, frozen, optimizer.init(shards), shards if keeps_average else None)

        _, self.shapes = jax.make_jaxpr(first_state, axis_env=[(AXIS, layout.devices)], return_shape=True)(
            trained, frozen
        )
        """The state's shapes on one device."""

    def first(self, params: Params) -> TrainState:
        """Returns the state before the first step. The optimizer's state is made on the devices, already shared out."""
        trained, frozen = split_frozen(params, self._rates)
        shards, average = self._sharded(trained), self._sharded(trained) if self._keeps_average else None
        return TrainState(shards, replicate(frozen), self._init(shards), average)

    def from_trees(self, trees: Trees) -> TrainState:
        def place(shapes: Any, saved: Any) -> Any:
            return self._sharded(saved) if is_shards(shapes) else replicate(saved)

        trained, frozen = split_frozen(trees.get("unaveraged", trees["params"]), self._rates)
        average = split_frozen(trees["params"], self._rates)[0] if self._keeps_average else None
        saved = TrainState(trained, frozen, trees["optimizer"], average)  # type: ignore[arg-type]
        return jax.tree.map(place, self.shapes, saved, is_leaf=is_shards)

    def to_trees(self, state: TrainState) -> Trees:
        """Returns a copy of the state in host memory, as a checkpoint's named trees. All hosts must call this."""
        return self._trees(state, collect, unreplicate)

    def blank_trees(self) -> Trees:
        """Returns zeros in the shapes of `to_trees`, which take no memory."""

        def zeros(like: Any, *axes: int) -> np.ndarray:
            return np.zeros((*axes, *like.shape), like.dtype)

        return self._trees(self.shapes, lambda share: zeros(share, self._layout.devices), zeros)

    def _sharded(self, tree: Params) -> Shards:
        return Shards([distribute(np.asarray(each)) for each in self._layout.pack(tree, np)], self._layout)

    def _trees(self, state: TrainState, of_buffer: Callable[[Any], Any], of_leaf: Callable[[Any], Any]) -> Trees:
        """Returns the named trees. "params" is the moving average, if one is kept, since that is the run's model."""

        def on_host(node: Any) -> Any:
            return self._layout.unpack([*map(of_buffer, node.buffers)], np) if is_shards(node) else of_leaf(node)

        trained, frozen, optimizer, average = jax.tree.map(on_host, state, is_leaf=is_shards)
        whole = partial(join_frozen, frozen=frozen)
        if average is None:
            return {"params": whole(trained), "optimizer": optimizer}
        return {"params": whole(average), "unaveraged": whole(trained), "optimizer": optimizer}
