"""Coordinates the processes of a multi-host run under `jax.distributed`. The same calls work with a single process.

One process is the leader. Only it writes the run folder, so the hosts need no shared file system. Every process must
make the same calls to this module, in the same order.
"""

import json
import os
import re
import socket
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

from qajax.errors import QajaxError, first_few, first_line
from qajax.runtime.nvidia import Pool, share_of_gpus, visible_pool

Result = TypeVar("Result")

_LOOPBACK = re.compile(r"(localhost|127\.[\d.]+|\[::1\]):\d+")
_SHUTDOWN_SECONDS = 60  # How long a process that has failed alone waits for the others.
_POOL_MILLISECONDS = 120_000

_leader = 0


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Connects this process to the others. On a TPU pod or under Slurm or Open MPI, JAX detects omitted arguments."""
    if coordinator is not None and not re.fullmatch(r".+:\d+", coordinator):
        raise QajaxError(f"--coordinator {coordinator}: expected HOST:PORT, where process 0 can be reached.")
    is_explicit = None not in (coordinator, processes, process)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method="deactivate" if is_explicit else None,
            # By default JAX listens on every interface, even if the coordinator's address is loopback.
            coordinator_bind_address=coordinator if _LOOPBACK.fullmatch(coordinator or "") else None,
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        hint = "" if is_explicit else " Outside a TPU pod or Slurm, give --coordinator, --processes and --process-id."
        if isinstance(error, RuntimeError) and "before any JAX" in str(error):
            hint = " If a --plugin makes a JAX array as it is imported, move that into a function."
        raise QajaxError(f"The processes cannot be joined: {first_line(error).rstrip('.')}.{hint}") from None
    if gpus := share_of_gpus(_gather_pools(), global_state.process_id):
        jax.config.update("jax_cuda_visible_devices", gpus)
    # The first exchange opens the connections, which time out if the processes arrive far apart.
    require_same({"the number of devices": jax.local_device_count()})


def _gather_pools() -> list[Pool | None]:
    """Returns the GPUs that each process sees.

    Any public exchange would start JAX's devices, and then it is too late to choose them. So this one goes through the
    coordinator's key-value store, which JAX keeps private.
    """
    store: Any = global_state.client
    store.key_value_set(f"qajax/gpus/{global_state.process_id}", json.dumps(visible_pool()))
    keys = (f"qajax/gpus/{process}" for process in range(global_state.num_processes))
    pools = (json.loads(store.blocking_key_value_get(key, _POOL_MILLISECONDS)) for key in keys)
    return [pool and Pool(*pool) for pool in pools]


def elect_leader(claim: Any) -> list[tuple[str, Any]]:
    """Makes the process with the highest `claim` the leader. Returns each process's name and claim, leader first.

    A claim is JSON data. The lowest-numbered process wins a tie.
    """
    global _leader
    claims = _gather([f"{socket.gethostname()} (process {jax.process_index()})", claim])
    order = sorted(range(len(claims)), key=lambda process: claims[process][1], reverse=True)
    _leader = order[0]
    return [tuple(claims[process]) for process in order]


def is_leader() -> bool:
    return jax.process_index() == _leader


def all_agree(is_true_here: bool) -> bool:
    return all(_gather(is_true_here))


def is_shared(folder: Path) -> bool:
    """Says whether every host sees the same files in `folder`, by having the leader leave one there for a moment."""
    token = folder / by_leader(lambda: f".{uuid.uuid4().hex}.partial")
    with suppress(OSError):
        if is_leader():
            folder.mkdir(parents=True, exist_ok=True)
            token.touch()
    _gather(None)  # The others wait here until the file exists.
    is_seen = all_agree(os.access(token, os.R_OK))
    if is_leader():
        with suppress(OSError):
            token.unlink()
    return is_seen


def is_single_process() -> bool:
    """Says whether this process works alone. It is an error if JAX sees other hosts that nobody has joined.

    A TPU pod's hosts find each other unasked. Orbax cannot save on them then, and a prediction would wait for the other
    hosts and take their rows for its own.
    """
    count = jax.process_count()
    if count > 1 and not jax.distributed.is_initialized():
        raise QajaxError(
            f"JAX sees {count} hosts, as on a TPU pod, but they have not been joined. To train, run `qajax train` "
            "with --distributed on every host, or call jax.distributed.initialize() first in Python. For anything "
            "else, use a machine with one host, or set JAX_PLATFORMS=cpu."
        )
    return count == 1


def on_all_hosts(work: Callable[[], Result]) -> Result:
    """Runs `work` in every process and returns this process's result.

    If `work` raises a `QajaxError` or an `OSError` in one process, all of them raise, so that none is left waiting.
    """
    if is_single_process():
        return work()
    try:
        result = work()
    except (QajaxError, OSError) as error:
        _gather(str(error))
        raise
    for process, message in enumerate(_gather(None)):
        if message is not None:
            raise QajaxError(f"process {process}: {message}")
    return result


def by_leader(work: Callable[[], Any]) -> Any:
    """Runs `work` in the leader only, and gives every process its error or its result, which must be JSON data."""
    return work() if is_single_process() else _gather(on_all_hosts(lambda: work() if is_leader() else None))[_leader]


def broadcast_from_leader(tree: Any) -> Any:
    """Returns the leader's `tree` in every process. The other processes must pass a tree with the same shapes."""
    return tree if is_single_process() else multihost_utils.broadcast_one_to_all(tree, is_source=is_leader())


def require_same(facts: Mapping[str, Any]) -> None:
    """Raises an error that names the differences unless every process passes the same `facts`."""
    first, *others = [facts] if is_single_process() else _gather(facts)
    for process, theirs in enumerate(others, start=1):
        if differences := [
            f"{key} is {first.get(key)} in process 0 and {theirs.get(key)} in process {process}"
            for key in {**first, **theirs}
            if first.get(key) != theirs.get(key)
        ]:
            raise QajaxError(f"The processes disagree: {first_few(differences)}.")


def _gather(value: Any) -> list[Any]:
    """Returns every process's `value`, in process order. The values are exchanged as JSON."""
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    # The length is padded to a power of two, since each distinct length needs its own compilation.
    padded = np.frombuffer(text.ljust(1 << longest.bit_length()), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]
