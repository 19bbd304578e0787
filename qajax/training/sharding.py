"""Joins the trained parameters into a few flat buffers, and shares each out among the devices, as ZeRO does.

Between steps, a device holds only its share of the weights and of the optimizer's state (Rajbhandari et al. 2020). A
step gathers the weights, and each device then updates its own share. The host pays for every array that it hands to a
step, so a few buffers are also quicker than hundreds of parameters.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float

from qajax.params import Params
from qajax.training.devices import AXIS

_ROW = 128
_MOST_NUMBERS = 2**24  # A buffer is copied as it is filled and gathered, so its size is memory that a step needs.


class Buffer(NamedTuple):
    """Parameters that the optimizer treats alike, end to end, and then zeros until the devices' shares are equal."""

    leaves: list[int]
    """The parameters' positions among the tree's leaves."""
    shape: tuple[int, ...]
    """That of one device's share. Weight decay spares whatever has one axis, so a buffer of matrices has two."""
    rate: float


class Layout:
    """The place of each trained parameter in the buffers. Its trees have no frozen parameters."""

    def __init__(self, trained: Params, rates: Params | None, devices: int) -> None:
        leaves = jax.tree.leaves(trained)
        self._structure: Any = jax.tree.structure(trained)
        self._shapes, self.devices = [leaf.shape for leaf in leaves], devices
        factors = [rate for rate in jax.tree.leaves(rates) if rate] if rates else [1.0] * len(leaves)
        groups: dict[tuple[bool, float, Any], list[int]] = {}
        for index, (leaf, rate) in enumerate(zip(leaves, factors, strict=True)):
            groups.setdefault((leaf.ndim >= 2, rate, leaf.dtype), []).append(index)
        self.buffers = []
        for (is_matrix, rate, _), group in groups.items():
            for part, size in self._parts(group):
                rows = -(-size // (devices * _ROW))
                self.buffers.append(Buffer(part, (rows, _ROW) if is_matrix else (rows * _ROW,), rate))

    def _parts(self, group: list[int]) -> Iterator[tuple[list[int], int]]:
        """Yields the leaves of each buffer that `group` fills, and the count of their numbers."""
        part: list[int] = []
        size = 0
        for index in group:
            if part and size + math.prod(self._shapes[index]) > _MOST_NUMBERS:
                yield part, size
                part, size = [], 0
            part.append(index)
            size += math.prod(self._shapes[index])
        yield part, size

    def pack(self, tree: Params, xp: Any = jnp) -> Iterator[Float[Array, "devices *share"]]:
        """Yields the buffers of `tree`. `xp` is NumPy on the host, and `jax.numpy` in a step."""
        leaves = self._structure.flatten_up_to(tree)
        for buffer in self.buffers:
            parts = [xp.ravel(leaves[index]) for index in buffer.leaves]
            missing = self.devices * math.prod(buffer.shape) - sum(part.size for part in parts)
            yield xp.concatenate([*parts, xp.zeros(missing, parts[0].dtype)]).reshape(self.devices, *buffer.shape)

    def unpack(self, buffers: list[Any], xp: Any = jnp) -> Params:
        """Returns the tree that `buffers` hold. On the host, its arrays are views of them."""
        leaves = {}
        for buffer, values in zip(self.buffers, buffers, strict=True):
            ends = np.cumsum([math.prod(self._shapes[index]) for index in buffer.leaves])
            for index, part in zip(buffer.leaves, xp.split(values.ravel(), ends), strict=False):
                leaves[index] = part.reshape(self._shapes[index])
        return self._structure.unflatten([leaves[index] for index in range(len(leaves))])


@struct.dataclass
class Shards:
    """A device's share of a tree like the trained parameters. Its methods are for use inside `pmap`.

    It is a pytree, so an optimizer that treats each number by itself can take it, and keeps its state as `Shards`.
    """

    buffers: list[Float[Array, "*share"]]
    layout: Layout = struct.field(pytree_node=False)

    @classmethod
    def of_sum(cls, tree: Params, layout: Layout) -> Self:
        """Returns this device's share of the sum of every device's `tree`."""
        return cls([jax.lax.psum_scatter(buffer, AXIS) for buffer in layout.pack(tree)], layout)

    @classmethod
    def of(cls, tree: Params, layout: Layout) -> Self:
        """Returns this device's share of a `tree` that is the same on all devices."""
        return cls([buffer[jax.lax.axis_index(AXIS)] for buffer in layout.pack(tree)], layout)

    def gathered(self) -> list[Float[Array, "devices *share"]]:
        return jax.lax.all_gather(self.buffers, AXIS)

    def whole(self) -> Params:
        return self.layout.unpack(self.gathered())

    def at_own_rates(self) -> Self:
        """Returns an update with each parameter's part multiplied by its factor on the learning rate."""
        pairs = zip(self.buffers, self.layout.buffers, strict=True)
        return type(self)([values * buffer.rate for values, buffer in pairs], self.layout)


def is_shards(node: Any) -> bool:
    return isinstance(node, Shards)


def global_norm(tree: Params | Shards) -> Float[Array, ""]:
    """Returns the norm of all the numbers in `tree`, counting those that other devices hold."""
    squares = optax.tree.norm(tree, squared=True)
    return jnp.sqrt(jax.lax.psum(squares, AXIS) if is_shards(tree) else squares)


def unsharded(optimizer: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """Returns an optimizer of `Shards` that shows `optimizer` whole parameters. Every device keeps all of its state."""
    inner = optax.with_extra_args_support(optimizer)

    def update(gradient: Any, state: optax.OptState, params: Any = None, **extra: Any) -> tuple[Any, optax.OptState]:
        updates, state = inner.update(gradient.whole(), state, params.whole(), **extra)
        return Shards.of(updates, params.layout), state

    def init(params: Any) -> optax.OptState:
        return inner.init(params.whole())

    return optax.GradientTransformationExtraArgs(init, update)
