"""Every call to Orbax.

Trees are saved from host memory and restored to an explicit target, so a checkpoint remembers nothing of
the devices that wrote it. Orbax refuses relative paths, so all are resolved here.
"""

import logging
import math
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from qajax.checksums import checksums_of, verify
from qajax.errors import QajaxError, first_line
from qajax.files import read_json
from qajax.outputs import write_json

log = logging.getLogger(__name__)
# Each of Orbax's threads logs a failed save with its traceback. It is raised too, and reported once.
logging.getLogger("absl").addFilter(lambda record: not (record.exc_info and "orbax" in record.pathname))

# Read without Orbax's CheckpointManager, which opens no step if one is damaged, and deletes old ones in place.
_RECORD, _SCORE, _METADATA = Path("record/metadata"), Path("metrics/metrics"), Path("_CHECKPOINT_METADATA")
_CHECKSUMS = "checksums.json"
_STAGING, _DISCARDED = ".saving.partial", ".discarded"


def save_tree(folder: Path, tree: Any) -> None:
    with _failing(folder, "written"), _tree_checkpointer() as checkpointer:
        checkpointer.save(folder.resolve(), jax.device_get(tree))


def restore_tree(folder: Path, like: Any = None) -> Any:
    with _failing(folder, "read"), _tree_checkpointer() as checkpointer:
        if like is None:
            return checkpointer.restore(folder.resolve())
        return _checked(checkpointer.restore(folder.resolve(), _host_target(like)), like)


class Checkpoints:
    """A run's checkpoints, by step. Each holds named trees, a JSON record and a score."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def ranked_steps(self) -> list[int]:
        """Returns the run's choice first, and then the rest by score, with the latest of equals first.

        Until a checkpoint has been scored, the latest is the choice. One whose score cannot be read may have been the
        best, so it comes before all, and whoever opens it learns that it is damaged.
        """
        standings = {step: self._standing(step) for step in self.steps()}
        choices = [choice for _, choice in standings.values() if choice is not None]
        ranks = {
            step: (score == math.inf, [step] == choices[-1:], score, step) for step, (score, _) in standings.items()
        }
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def restore(self, step: int, like: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The trees named in `like`, and the record."""
        folder = self.folder / str(step)
        _verify(folder, *like, _RECORD.as_posix())
        return {name: restore_tree(folder / name, tree) for name, tree in like.items()}, read_json(folder / _RECORD)

    def damage(self, step: int) -> str | None:
        """Reads all of a checkpoint, and says what is wrong with it."""
        folder = self.folder / str(step)
        try:
            if not _verify(folder, ""):
                for file in (_RECORD, _SCORE, _METADATA):
                    read_json(folder / file)
                for name in {path.name for path in folder.glob("*/")} - {_RECORD.parent.name, _SCORE.parent.name}:
                    restore_tree(folder / name)
        except QajaxError as error:
            return str(error)
        return None

    def _standing(self, step: int) -> tuple[float, int | None]:
        """Returns the step's score, and the step that the run would have chosen had it ended there."""
        folder = self.folder / str(step)
        try:
            _verify(folder, _SCORE.as_posix())
            stored = read_json(folder / _SCORE)
            return -math.inf if stored["score"] is None else float(stored["score"]), stored.get("choice")
        except (QajaxError, KeyError, TypeError, ValueError):
            return math.inf, None


class CheckpointWriter(Checkpoints):
    """Saves finish in the background and appear atomically. Only the holder of the run's lock may have one."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        with _failing(folder, "written"):
            folder.mkdir(parents=True, exist_ok=True)
            self._sweep()
        for step in self.steps():
            if damage := self.damage(step):
                # Not deleted: the fault may be the file system's, and pass.
                aside = (folder / str(step)).rename(folder / f"damaged-{step}-{time.time_ns()}")
                log.warning(
                    f"The checkpoint of step {step} is damaged, so the run goes on without it. "
                    f"It is now {aside}, which can be deleted. {damage}"
                )
        self._saving: Future[None] | None = None

    def save(
        self, step: int, trees: Mapping[str, Any], record: dict[str, Any], score: float | None, choice: int | None
    ) -> None:
        """The latest checkpoint so far stays, to fall back on, until the next save.

        `choice` is the step that is the run's result so far. Where no checkpoint names one, the best score decides.
        """
        self.wait()
        self._discard({step} & set(self.steps()))
        self.prune()
        worker = ThreadPoolExecutor(max_workers=1)
        self._saving = worker.submit(self._write, step, trees, record, {"score": score, "choice": choice})
        worker.shutdown(wait=False)

    def _write(self, step: int, trees: Mapping[str, Any], record: dict[str, Any], standing: dict[str, Any]) -> None:
        """Orbax writes into a hidden folder, so that a checkpoint never appears without its checksums."""
        alone, staging = _alone(), self.folder.resolve() / _STAGING
        handlers = {name: ocp.StandardCheckpointHandler(multiprocessing_options=alone) for name in trees}
        handlers["record"] = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        # Without a `best_fn` the score is not written.
        options = ocp.CheckpointManagerOptions(best_fn=lambda _: 0, create=False, multiprocessing_options=alone)
        staging.mkdir()
        with ocp.CheckpointManager(staging, options=options, item_handlers=handlers) as manager:
            contents = ocp.args.Composite(record=ocp.args.JsonSave(record), **items)
            manager.save(step, args=contents, metrics=standing, force=True)
        written = staging / str(step)
        write_json(written / _CHECKSUMS, checksums_of(written, ["."]))
        written.rename(self.folder / str(step))
        staging.rmdir()

    def wait(self) -> None:
        """For the save in progress, whose failure shows only now."""
        saving, self._saving = self._saving, None
        if saving:
            try:
                with _failing(self.folder, "written"):
                    saving.result()
            except QajaxError:
                self._sweep()  # On a full disk, the room is needed.
                raise

    def prune(self, is_final: bool = False) -> None:
        """Leaves the latest and the run's choice. Until the run ends, the best score may yet become that choice."""
        self.wait()
        steps = self.steps()
        best_scored = sorted(steps, key=lambda step: self._standing(step)[0])[-1:]
        self._discard(set(steps[:-1]) - {*self.ranked_steps()[:1], *([] if is_final else best_scored)})

    def _discard(self, steps: set[int]) -> None:
        with _failing(self.folder, "written"):
            for step in steps:
                # Renamed first, so that a kill leaves no half of a checkpoint.
                shutil.rmtree((self.folder / str(step)).rename(self.folder / f"{step}{_DISCARDED}"))

    def _sweep(self) -> None:
        for pattern in (_STAGING, f"*{_DISCARDED}", "*.orbax-checkpoint-tmp*"):
            for path in self.folder.glob(pattern):
                shutil.rmtree(path, ignore_errors=True)


def _verify(folder: Path, *parts: str) -> bool:
    """Checks the named parts of a checkpoint. Returns False for one of format 1, which has no checksums."""
    if not (folder / _CHECKSUMS).exists():
        return False
    checksums = read_json(folder / _CHECKSUMS)
    for part in parts:
        verify(folder, checksums, within=part)
    return True


def _alone() -> Any:
    """Among several hosts, Orbax would wait for all. Here each call is one host's."""
    host = jax.process_index()
    return ocp.options.MultiprocessingOptions(host, active_processes={host}, barrier_sync_key_prefix=f"host{host}")


def _tree_checkpointer() -> Any:
    return ocp.StandardCheckpointer(multiprocessing_options=_alone())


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
    except MemoryError:
        raise  # No fault of the checkpoint's.
    except Exception as error:  # TensorStore's failures arrive as bare Exceptions.
        code = re.search(r"(?:os_error_code='|\[Errno )(\d+)", str(error))
        cause = f"{os.strerror(int(code[1]))}." if code else first_line(error).partition(" [source locations")[0]
        raise QajaxError(f"{folder}: the checkpoint cannot be {verb}: {cause}") from error
