"""Implements data parallelism. Only this module calls `jax.pmap`, and a single device uses the same code.

Every host builds the whole batch, which is cheap, and sends only its own devices' shards to them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from qajax.runtime.hardware import on_cpu

AXIS = "devices"
Devices = Sequence[Any] | None
"""The devices to compile for. None means all that JAX has found."""

_TOKENS_PER_PASS = 1152


def pmap(function: Callable[..., Any], devices: Devices = None, *, donate_first: bool = False) -> Callable[..., Any]:
    """Compiles `function` to run on all devices. Every argument and result has a leading device axis."""
    return jax.pmap(function, AXIS, devices=devices, donate_argnums=(0,) if donate_first else ())


def gathering_pmap(function: Callable[..., Any], devices: Devices = None) -> Callable[..., Any]:
    """Compiles `function`, which has one result for each row, so that every device gets all the devices' rows."""
    return pmap(lambda *arguments: jax.lax.all_gather(function(*arguments), AXIS, tiled=True), devices)


def pmap_over_rows(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Callable[[], Any]]:
    """Compiles `function(params, batch)`, which has one result for each row, to run on all devices.

    The compiled function takes replicated parameters and a batch whose size is a multiple of the device count. It does
    not block: it returns a callable that waits for the results, which cover the rows of every host.
    """
    compiled = gathering_pmap(function)

    def launch(params: Any, batch: Any) -> Callable[[], Any]:
        sharded = jax.tree.map(lambda leaf: _own_share(leaf.reshape(jax.device_count(), -1, *leaf.shape[1:])), batch)
        return partial(unreplicate, compiled(params, sharded))

    return launch


def replicate(tree: Any) -> Any:
    """Returns `tree` with a copy on each local device, along a new leading axis."""

    def place(leaf: Any) -> jax.Array:
        # A CPU device may adopt an array's memory, and would then see whatever the caller later writes there.
        own = np.array(leaf) if on_cpu() else leaf
        return _on_local_devices(np.broadcast_to(own, (jax.local_device_count(), *leaf.shape)))

    return jax.tree.map(place, tree)


def distribute(by_device: np.ndarray) -> jax.Array:
    """Gives each local device its entry of an array that covers the devices of all hosts. They may keep its memory."""
    return _on_local_devices(_own_share(by_device))


def collect(shares: jax.Array) -> np.ndarray:
    """Returns a copy of every device's share in host memory, as `distribute` takes them. All hosts must call this."""
    own = np.array(shares)
    return own if jax.process_count() == 1 else multihost_utils.process_allgather(own, tiled=True)


def _on_local_devices(by_device: np.ndarray) -> jax.Array:
    """Shards an array as `pmap`'s results are. Otherwise the step would be compiled again on its second call."""
    return jax.device_put(by_device, NamedSharding(Mesh(jax.local_devices(), (AXIS,)), PartitionSpec(AXIS)))


def unreplicate(tree: Any) -> Any:
    """Returns one replica of `tree` as a copy in host memory, which stays valid when the device buffers are donated."""
    # `device_get` starts all the transfers before it waits for any.
    return jax.tree.map(
        lambda leaf: np.array(leaf[0]), jax.device_get(jax.tree.map(lambda leaf: leaf.addressable_data(0), tree))
    )


def default_rows_per_device() -> int:
    """Returns how many rows a device predicts at once. On a CPU, more cost memory and are no faster."""
    return 8 if on_cpu() else 32


def training_rows(tokens: int) -> int:
    """Returns the default micro-batch size for rows of `tokens`.

    Each micro-batch reads all the weights and adds to all the gradients, which would dwarf the work on a few short
    sentences. A CPU takes no more than hides that cost, since the backward pass keeps over a megabyte for each token.
    """
    rows = max(_TOKENS_PER_PASS // tokens, 1)
    # A power of two divides the usual batch sizes, so that no pass has rows of padding.
    return 2 ** (rows.bit_length() - 1) if on_cpu() else max(rows, default_rows_per_device())


def calls_ahead() -> int:
    """Returns how many steps the host dispatches ahead before it waits for a result, so that the devices never idle.

    This serves as prefetching: those steps' batches are built and transferred while an earlier step runs.
    A CPU has no idle time to hide, and overlapping steps would each hold their own scratch memory.
    """
    return 0 if on_cpu() else 2


def shard_batch(batch: Any, micro_batch_size: int | None) -> Any:
    """Reshapes [examples, ...] to [local devices, micro-batches, rows, ...], padding with all-zero examples."""
    devices, leaves = jax.device_count(), jax.tree.leaves(batch)
    per_device = -(-len(leaves[0]) // devices)
    tokens = max((leaf[0].size for leaf in leaves if np.issubdtype(leaf.dtype, np.integer)), default=1)
    most_rows = micro_batch_size or training_rows(tokens)
    micro_batches = -(-per_device // most_rows)
    rows = -(-per_device // micro_batches)

    def reshape(leaf: np.ndarray) -> np.ndarray:
        if missing := devices * micro_batches * rows - len(leaf):
            leaf = np.concatenate([leaf, np.zeros((missing, *leaf.shape[1:]), leaf.dtype)])
        return _own_share(leaf.reshape(devices, micro_batches, rows, *leaf.shape[1:]))

    return jax.tree.map(reshape, batch)


def _own_share(by_device: np.ndarray) -> np.ndarray:
    """Returns this host's part of an array whose first axis covers the devices of all hosts."""
    return by_device.reshape(jax.process_count(), -1, *by_device.shape[1:])[jax.process_index()]
