"""Data parallelism: the only module that calls `jax.pmap`. One device is no special case.

Every host builds the whole of a batch, which is cheap, and gives its own devices only their share.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from qajax.runtime.hardware import on_cpu

AXIS = "devices"

_FEWEST_TOKENS_PER_PASS = 1024


def pmap(function: Callable[..., Any], *, donate_first: bool = False) -> Callable[..., Any]:
    """Compiles `function` to run on all devices. Every argument and result has a leading device axis."""
    return jax.pmap(function, AXIS, donate_argnums=(0,) if donate_first else ())


def pmap_over_rows(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Callable[[], Any]]:
    """`function` takes parameters and a batch, and has a result for each row.

    The compiled one takes replicated parameters and a batch that the devices divide evenly. It returns at once,
    with a function that waits for every host's rows.
    """
    compiled = pmap(lambda *arguments: jax.lax.all_gather(function(*arguments), AXIS, tiled=True))

    def launch(params: Any, batch: Any) -> Callable[[], Any]:
        dealt = jax.tree.map(lambda leaf: _own_share(leaf.reshape(jax.device_count(), -1, *leaf.shape[1:])), batch)
        return partial(unreplicate, compiled(params, dealt))

    return launch


def replicate(tree: Any) -> Any:
    """Placed by `pmap` itself, exactly as its results are. Otherwise a step's second call would compile again."""
    devices = jax.local_device_count()
    return pmap(_unchanged)(jax.tree.map(lambda leaf: np.broadcast_to(leaf, (devices, *leaf.shape)), tree))


def _unchanged(tree: Any) -> Any:
    return tree


def unreplicate(tree: Any) -> Any:
    """A copy in host memory, which stays valid when the devices' buffers are donated."""
    return jax.tree.map(lambda leaf: np.array(np.asarray(leaf.addressable_shards[0].data)[0]), tree)


def default_rows_per_device() -> int:
    """A CPU gains nothing from more rows a pass, and pays for them in memory."""
    return 8 if on_cpu() else 32


def calls_ahead() -> int:
    """How many calls the host launches before it waits for a result, so that the devices never idle.

    This is the prefetching: those calls' batches are built and sent while an earlier one runs.
    A CPU has no idle time to hide, and overlapping calls would each hold their own scratch memory.
    """
    return 0 if on_cpu() else 2


def shard_batch(batch: Any, micro_batch_size: int | None) -> Any:
    """Reshapes [examples, ...] to [local devices, passes, rows, ...], filling up with examples of all zeros."""
    devices, leaves = jax.device_count(), jax.tree.leaves(batch)
    per_device, tokens = -(-len(leaves[0]) // devices), max(leaf[0].size for leaf in leaves)
    # Every pass reads all the weights and adds to all the gradients, which would dwarf a few short sentences.
    most_rows = micro_batch_size or max(default_rows_per_device(), _FEWEST_TOKENS_PER_PASS // tokens)
    passes = -(-per_device // most_rows)
    rows = -(-per_device // passes)

    def reshape(leaf: np.ndarray) -> np.ndarray:
        filler = np.zeros((devices * passes * rows - len(leaf), *leaf.shape[1:]), leaf.dtype)
        return _own_share(np.concatenate([leaf, filler]).reshape(devices, passes, rows, *leaf.shape[1:]))

    return jax.tree.map(reshape, batch)


def _own_share(by_device: np.ndarray) -> np.ndarray:
    return np.split(by_device, jax.process_count())[jax.process_index()]
