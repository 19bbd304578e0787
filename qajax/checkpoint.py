"""Every call to Orbax.

Trees are saved from host memory and restored to an explicit target, so a checkpoint remembers nothing of
the devices that wrote it. Orbax refuses relative paths, so all are resolved here.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers

from qajax.errors import QajaxError, first_line


def save_tree(folder: Path, tree: Any) -> None:
    with _failing(folder, "written"), ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder.resolve(), jax.device_get(tree))


def restore_tree(folder: Path, like: Any) -> Any:
    with _failing(folder, "read"), ocp.StandardCheckpointer() as checkpointer:
        return _checked(checkpointer.restore(folder.resolve(), _host_target(like)), like)


class Checkpoints:
    """A run's checkpoints: the latest, and the one with the best score.

    Each holds named trees and a JSON record. Saves finish in the background and appear atomically.
    """

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self._folder = folder
        keep = checkpoint_managers.AnyPreservationPolicy(
            [
                checkpoint_managers.LatestN(1),
                checkpoint_managers.BestN(get_metric_fn=_score, n=1, keep_checkpoints_without_metrics=False),
            ]
        )
        options = ocp.CheckpointManagerOptions(
            preservation_policy=None if read_only else keep,
            # Without this, Orbax forgets the scores on a restart and deletes the best checkpoint.
            best_fn=_score,
            create=not read_only,
            cleanup_tmp_directories=not read_only,
        )
        with _failing(folder, "read"):
            self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def best_step(self) -> int | None:
        """The latest of the best. Until a checkpoint has been scored, that is simply the latest."""
        return self._manager.best_step()

    def save(self, step: int, trees: Mapping[str, Any], record: dict[str, Any], score: float | None) -> None:
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        with _failing(self._folder, "written"):
            self._manager.save(
                step,
                args=ocp.args.Composite(record=ocp.args.JsonSave(record), **items),
                metrics={"score": score},
                force=True,
            )

    def restore(self, step: int, like: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The trees named in `like`, and the record."""
        items = {name: ocp.args.StandardRestore(_host_target(tree)) for name, tree in like.items()}
        with _failing(self._folder / str(step), "read"):
            saved = self._manager.restore(step, args=ocp.args.Composite(record=ocp.args.JsonRestore(), **items))
            return {name: _checked(saved[name], tree) for name, tree in like.items()}, saved["record"]

    def close(self) -> None:
        """Waits for the save in progress."""
        with _failing(self._folder, "written"):
            self._manager.close()


def _score(metrics: Mapping[str, Any]) -> float:
    return -math.inf if metrics["score"] is None else metrics["score"]


def _host_target(like: Any) -> Any:
    return jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), like)


def _checked(restored: Any, like: Any) -> Any:
    """Orbax takes a NumPy target's structure, but not its shapes."""
    for (path, leaf), target in zip(jax.tree.leaves_with_path(restored), jax.tree.leaves(like), strict=True):
        if np.shape(leaf) != target.shape:
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            raise ValueError(f"{name} has the shape {np.shape(leaf)}, but the config implies {target.shape}.")
    return restored


@contextmanager
def _failing(folder: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # TensorStore's failures arrive as bare Exceptions.
        raise QajaxError(f"{folder}: the checkpoint cannot be {verb}: {first_line(error)}") from error
