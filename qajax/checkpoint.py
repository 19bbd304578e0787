"""Saves and restores pytrees and a run's checkpoints. All calls to Orbax are in this module.

Trees are saved from host memory and restored to an explicit target, so a checkpoint does not depend on the devices that
wrote it. Orbax refuses relative paths, so all paths are resolved here.
"""

import importlib
import logging
import math
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for_all
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

from qajax.errors import QajaxError, first_line
from qajax.files.checksums import checksums_of, verify
from qajax.files.reading import read_json
from qajax.files.writing import write_json

log = logging.getLogger(__name__)

# These files are read directly, because Orbax's CheckpointManager opens no step if any step is damaged, and deletes old
# steps in place.
_RECORD, _SCORE, _METADATA = Path("record/metadata"), Path("metrics/metrics"), Path("_CHECKPOINT_METADATA")
_MULTIHOST = "orbax.checkpoint._src.multihost.multihost"
_CHECKSUMS = "checksums.json"
_STAGING, _DISCARDED = ".saving.partial", ".discarded"


def save_tree(folder: Path, tree: Any) -> None:
    with _failing(folder, "written"), _as_process_zero(), _tree_checkpointer() as checkpointer:
        checkpointer.save(folder.resolve(), jax.device_get(tree))


def restore_tree(folder: Path, like: Any = None) -> Any:
    """Reads a pytree. If `like` is given, the saved tree must have its structure and shapes."""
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
        """Returns the steps, best first: the one that the run chose as its result, then the rest by score.

        The later step wins a tie, so the latest comes first until a checkpoint has been scored. A step whose score
        cannot be read may have been the best, so it goes before all others, and opening it reports the damage.
        """
        standings = {step: self._standing(step) for step in self.steps()}
        choices = [choice for _, choice in standings.values() if choice is not None]
        ranks = {
            step: (score == math.inf, [step] == choices[-1:], score, step) for step, (score, _) in standings.items()
        }
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def restore(self, step: int, like: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the trees that `like` names, and the JSON record, from the checkpoint of `step`."""
        folder = self.folder / str(step)
        _verify(folder, *like, _RECORD.as_posix())
        return {name: restore_tree(folder / name, tree) for name, tree in like.items()}, read_json(folder / _RECORD)

    def damage(self, step: int) -> str | None:
        """Reads the whole checkpoint of `step`, and returns a message that describes any damage, or None."""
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
        """Returns the step's score, and the step that the run would have chosen had it ended there.

        The score is -inf if the step was not scored, and inf if the score cannot be read.
        """
        folder = self.folder / str(step)
        try:
            _verify(folder, _SCORE.as_posix())
            stored = read_json(folder / _SCORE)
            return -math.inf if stored["score"] is None else float(stored["score"]), stored.get("choice")
        except (QajaxError, KeyError, TypeError, ValueError):
            return math.inf, None


class CheckpointWriter(Checkpoints):
    """Writes a run's checkpoints atomically, in the background. Only the holder of the run's lock may create one."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        with _failing(folder, "written"):
            folder.mkdir(parents=True, exist_ok=True)
            self._sweep()
        for step in self.steps():
            if damage := self.damage(step):
                # The checkpoint is renamed rather than deleted, since the cause may be a temporary file system fault.
                aside = (folder / str(step)).rename(folder / f"damaged-{step}-{time.time_ns()}")
                log.warning(
                    f"The checkpoint of step {step} is damaged, so the run goes on without it. "
                    f"It is now {aside}, which can be deleted. {damage}"
                )
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._saves: list[Future[None]] = []
        self._replaceable: Future[None] | None = None

    def save(
        self, step: int, trees: Mapping[str, Any], record: dict[str, Any], score: float | None, choice: int | None
    ) -> None:
        """Saves a checkpoint in the background. The previous one is kept as a fallback until the next save.

        `choice` is the step that is the run's result so far. Where no checkpoint names one, the best score decides.
        One checkpoint can wait while another is being written. If it has no score, a newer one without a score takes
        its place, so a slow disk holds training up only around a validation.
        """
        if score is None and self._replaceable and self._replaceable.cancel():
            self._saves.remove(self._replaceable)
        while self._saves and (len(self._saves) > 1 or self._saves[0].done()):
            self._finish_oldest()
        self._saves.append(
            self._worker.submit(self._replace_oldest, step, trees, record, {"score": score, "choice": choice})
        )
        self._replaceable = self._saves[-1] if score is None else None

    def _replace_oldest(self, step: int, *contents: Any) -> None:
        self._discard({step} & set(self.steps()))
        self._prune(is_final=False)
        try:
            with _failing(self.folder, "written"), _as_process_zero():
                self._write(step, *contents)
        finally:
            self._sweep()  # A failed save's files are removed, since the disk may be full.

    def _write(self, step: int, trees: Mapping[str, Any], record: dict[str, Any], standing: dict[str, Any]) -> None:
        """Writes a checkpoint in a hidden folder and then renames it, so that it never appears without checksums."""
        ocp, alone, staging = _orbax(), _alone(), self.folder.resolve() / _STAGING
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
        if jax.process_index():
            restore_tree(written / "params")  # This fails if `_as_process_zero` has no effect on another Orbax.
        write_json(written / _CHECKSUMS, checksums_of(written, ["."]))
        written.rename(self.folder / str(step))

    def wait(self) -> None:
        """Waits for the saves in progress, and raises the error of one that failed."""
        while self._saves:
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        try:
            self._saves[0].result()
        except QajaxError:
            self._replaceable = None
            wait_for_all([save for save in self._saves if not save.cancel()])
            self._saves.clear()
            raise
        del self._saves[0]

    def finish(self) -> None:
        """Waits for the saves in progress, and deletes the checkpoints that a finished run does not need."""
        self.wait()
        self._prune(is_final=True)

    def _prune(self, is_final: bool) -> None:
        """Deletes all checkpoints but the latest and the one that the run has chosen as its result.

        Unless `is_final`, the best-scoring checkpoint is kept too, since the run may still choose it.
        """
        steps = self.steps()
        best_scored = sorted(steps, key=lambda step: self._standing(step)[0])[-1:]
        self._discard(set(steps[:-1]) - {*self.ranked_steps()[:1], *([] if is_final else best_scored)})

    def _discard(self, steps: set[int]) -> None:
        with _failing(self.folder, "written"):
            for step in steps:
                # The folder is renamed first, so that a killed process leaves no half-deleted checkpoint.
                shutil.rmtree((self.folder / str(step)).rename(self.folder / f"{step}{_DISCARDED}"))

    def _sweep(self) -> None:
        """Deletes the temporary folders that interrupted saves and deletions left behind."""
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


@cache
def _orbax() -> Any:
    """Imports Orbax, which takes a noticeable time and is not needed to ask a Hugging Face checkpoint."""
    orbax = importlib.import_module("orbax.checkpoint")
    # Each of Orbax's threads logs a failed save with a traceback. Those are dropped, since the error is also raised.
    logging.getLogger("absl").addFilter(lambda record: not (record.exc_info and "orbax" in record.pathname))
    return orbax


def _alone() -> Any:
    """Returns options that make Orbax act for this host alone. By default it would wait for all hosts."""
    options, host = _orbax().options, importlib.import_module(_MULTIHOST).process_index()
    return options.MultiprocessingOptions(host, active_processes={host}, barrier_sync_key_prefix=f"host{host}")


@contextmanager
def _as_process_zero() -> Iterator[None]:
    """Makes Orbax take this process for process 0. In any other, it silently writes no NumPy array."""
    if jax.process_index() == 0:
        yield
        return
    with mock.patch(f"{_MULTIHOST}.process_index", return_value=0):
        yield


def _tree_checkpointer() -> Any:
    return _orbax().StandardCheckpointer(multiprocessing_options=_alone())


def _host_target(like: Any) -> Any:
    return jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), like)


def _checked(restored: Any, like: Any) -> Any:
    """Returns `restored` after checking its shapes against `like`. Orbax ignores the shapes of a NumPy target."""
    for (path, leaf), target in zip(jax.tree.leaves_with_path(restored), jax.tree.leaves(like), strict=True):
        if np.shape(leaf) != target.shape:
            name = jax.tree_util.keystr(path, simple=True, separator="/")
            raise ValueError(f"{name} has the shape {np.shape(leaf)}, but the config implies {target.shape}.")
    return restored


@contextmanager
def _failing(folder: Path, verb: str) -> Iterator[None]:
    """Turns an error in the block into a `QajaxError` that says the checkpoint cannot be read or written (`verb`)."""
    try:
        yield
    except MemoryError:
        raise  # Running out of memory does not mean that the checkpoint is damaged.
    except Exception as error:  # TensorStore's failures arrive as bare Exceptions.
        code = re.search(r"(?:os_error_code='|\[Errno )(\d+)", str(error))
        cause = f"{os.strerror(int(code[1]))}." if code else first_line(error).partition(" [source locations")[0]
        raise QajaxError(f"{folder}: the checkpoint cannot be {verb}: {cause}") from error
