"""Gives every host the same view of a run's checkpoints. Only the leader reads and writes them."""

import gc
from typing import Any

import jax

from qajax.checkpoint import Checkpoints, CheckpointWriter
from qajax.files.store import LocalStore, Store
from qajax.runtime import hosts
from qajax.runtime.memory import is_crowded
from qajax.training.state import Trees

CHECKPOINTS = "checkpoints"


class SharedCheckpoints:
    def __init__(self, run_folder: Store) -> None:
        self._folder = run_folder / CHECKPOINTS
        self._writer = hosts.on_all_hosts(lambda: CheckpointWriter(self._folder) if hosts.is_leader() else None)

    def latest_step(self) -> int | None:
        """Waits for any save in progress, and returns the step of the latest complete checkpoint."""
        hosts.on_all_hosts(self.close)
        return hosts.by_leader(lambda: max(Checkpoints(self._folder).steps(), default=None))

    def save(self, step: int, trees: Trees, record: dict[str, Any], score: float | None, choice: int | None) -> None:
        def start(writer: CheckpointWriter) -> None:
            writer.save(step, trees, record, score, choice)
            # A CPU would hold the copy and the next step's scratch memory at once. No step waits for an upload, though.
            if is_crowded() and isinstance(self._folder, LocalStore):
                writer.wait()
                gc.collect()  # Orbax leaves a tree in a reference cycle.

        hosts.on_all_hosts(lambda: start(self._writer) if self._writer else None)

    def prune(self) -> None:
        hosts.on_all_hosts(lambda: self._writer.finish() if self._writer else None)

    def close(self) -> None:
        """Waits for the save in progress, but not for the other hosts, which may have failed."""
        if self._writer:
            self._writer.wait()


def restore(run_folder: Store, step: int, like: Trees) -> tuple[Trees, dict[str, Any]]:
    """Returns a checkpoint's trees and record on every host. `like` gives the trees' names and shapes."""
    checkpoints = Checkpoints(run_folder / CHECKPOINTS)
    trees, record = hosts.on_all_hosts(lambda: checkpoints.restore(step, like) if hosts.is_leader() else (like, None))
    # The arrays travel through the devices, which have no room for all of them at once.
    return jax.tree.map(hosts.broadcast_from_leader, trees), hosts.by_leader(lambda: record)


def best_step(run_folder: Store) -> int:
    """Returns the step of the checkpoint that is the run's result, which need not have the highest score."""
    return hosts.by_leader(lambda: Checkpoints(run_folder / CHECKPOINTS).ranked_steps()[0])
