"""Saves and restores pytrees and a run's checkpoints. All calls to Orbax are in this module.

Trees are saved from host memory and restored to an explicit target, so a checkpoint does not depend on the devices that
wrote it. Orbax refuses relative paths, so all paths are resolved here.
"""

import importlib
import logging
import math
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for_all
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from qajax.errors import QajaxError, StoreError, first_line
from qajax.files.buckets.client import url_of
from qajax.files.checksums import checksums_of, verify
from qajax.files.reading import PathLike, read_json
from qajax.files.store import PARTIAL, Store, open_store
from qajax.files.writing import write_json, writing

log = logging.getLogger(__name__)

# These files are read directly, because Orbax's CheckpointManager opens no step if any step is damaged, and deletes old
# steps in place.
_RECORD, _SCORE, _METADATA = Path("record/metadata"), Path("metrics/metrics"), Path("_CHECKPOINT_METADATA")
_CHECKSUMS = "checksums.json"
_LEFT_BY_A_KILL = re.compile(rf"{re.escape(PARTIAL)}$|\.discarded$|\.orbax-checkpoint-tmp")


def save_tree(folder: Path, tree: Any) -> None:
    with _failing(folder, "written"), _orbax().AsyncCheckpointer(_tree_handler(), **_saving_options()) as checkpointer:
        checkpointer.save(folder.resolve(), args=_to_save(tree))


def restore_tree(folder: Path, like: Any = None) -> Any:
    """Reads a pytree. If `like` is given, the saved tree must have its structure and shapes."""
    with _failing(folder, "read"), _orbax().StandardCheckpointer(multiprocessing_options=_alone()) as checkpointer:
        if like is None:
            return checkpointer.restore(folder.resolve())
        return _checked(checkpointer.restore(folder.resolve(), _host_target(like)), like)


class Checkpoints:
    """A run's checkpoints, by step. Each holds named trees, a JSON record and a score."""

    def __init__(self, folder: PathLike | Store) -> None:
        self.folder = open_store(folder)

    def steps(self) -> list[int]:
        return sorted(int(name) for name in self.folder.list() if name.isdecimal())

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
        folder = self._verified(step, *like, _RECORD.parent.name)
        return {name: restore_tree(folder / name, tree) for name, tree in like.items()}, read_json(folder / _RECORD)

    def damage(self, step: int, *trees: str) -> str | None:
        """Reads the checkpoint of `step`, and returns a message that describes any damage, or None.

        If `trees` are named, the others are left out.
        """
        try:
            folder = self._verified(
                step, *([*trees, _RECORD.parent.name, _SCORE.parent.name, _METADATA.name] if trees else [])
            )
            if not (folder / _CHECKSUMS).exists():  # Then only reading everything can show that it is whole.
                for file in (_RECORD, _SCORE, _METADATA):
                    read_json(folder / file)
                for name in {path.name for path in folder.glob("*/")} - {_RECORD.parent.name, _SCORE.parent.name}:
                    restore_tree(folder / name)
        except StoreError:
            raise
        except QajaxError as error:
            return str(error)
        return None

    def _standing(self, step: int) -> tuple[float, int | None]:
        """Returns the step's score, and the step that the run would have chosen had it ended there.

        The score is -inf if the step was not scored, and inf if the score cannot be read.
        """
        try:
            stored = read_json(self._verified(step, _SCORE.parent.name) / _SCORE)
            return -math.inf if stored["score"] is None else float(stored["score"]), stored.get("choice")
        except StoreError:
            raise
        except (QajaxError, KeyError, TypeError, ValueError):
            return math.inf, None

    def _verified(self, step: int, *parts: str) -> Path:
        """Returns a local folder with the checkpoint, or with its `parts`, checked against any checksums it has."""
        folder = (self.folder / str(step)).read(*([*parts, _CHECKSUMS] if parts else []))
        if (folder / _CHECKSUMS).exists():
            verify(folder, read_json(folder / _CHECKSUMS), parts)
        return folder


class CheckpointWriter(Checkpoints):
    """Writes a run's checkpoints atomically, in the background. Only the holder of the run's lock may create one."""

    def __init__(self, folder: Store) -> None:
        super().__init__(folder)
        for name in filter(_LEFT_BY_A_KILL.search, folder.list()):
            with suppress(OSError):
                (folder / name).delete()
        for step in self.steps():
            if damage := self.damage(step):
                # The checkpoint is renamed rather than deleted, since the cause may be a temporary file system fault.
                (folder / str(step)).rename(aside := folder / f"damaged-{step}-{time.time_ns()}")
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
        its place, so a slow disk holds training up only around a validation. In a bucket, which is always slow, one
        with a score takes its place too.
        """
        if (score is None or url_of(self.folder.address)) and self._replaceable and self._replaceable.cancel():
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
        self._write(step, *contents)

    def _write(self, step: int, trees: Mapping[str, Any], record: dict[str, Any], standing: dict[str, Any]) -> None:
        ocp = _orbax()
        handlers = {name: _tree_handler() for name in trees}
        handlers["record"] = ocp.JsonCheckpointHandler(multiprocessing_options=_alone())
        items = {name: _to_save(tree) for name, tree in trees.items()}
        # Without a `best_fn` the score is not written.
        options = ocp.CheckpointManagerOptions(best_fn=lambda _: 0, create=False, **_saving_options())
        with writing(self.folder), self.folder.replace([str(step)]) as staged, _failing(self.folder, "written"):
            with ocp.CheckpointManager(staged.resolve(), options=options, item_handlers=handlers) as manager:
                contents = ocp.args.Composite(record=ocp.args.JsonSave(record), **items)
                manager.save(step, args=contents, metrics=standing, force=True)
            write_json(staged / str(step) / _CHECKSUMS, checksums_of(staged / str(step), ["."]))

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
                (self.folder / str(step)).delete()


@cache
def _orbax() -> Any:
    """Imports Orbax, which takes a noticeable time and is not needed to ask a Hugging Face checkpoint."""
    orbax = importlib.import_module("orbax.checkpoint")
    # Each of Orbax's threads logs a failed save with a traceback. Those are dropped, since the error is also raised.
    logging.getLogger("absl").addFilter(lambda record: not (record.exc_info and "orbax" in record.pathname))
    return orbax


def _alone() -> Any:
    """Returns options that make Orbax act for this host alone. By default it would wait for all hosts."""
    options, host = _orbax().options, jax.process_index()
    return options.MultiprocessingOptions(host, active_processes={host}, barrier_sync_key_prefix=f"host{host}")


def _saving_options() -> dict[str, Any]:
    # The folder is made before the handler runs, since `ZarrHandler` writes at once.
    waiting = _orbax().options.AsyncOptions(create_directories_asynchronously=False)
    return {"async_options": waiting, "multiprocessing_options": _alone()}


def _to_save(tree: Any) -> Any:
    return _orbax().args.PyTreeSave(jax.tree.map(np.asarray, tree))


def _tree_handler() -> Any:
    """Returns the handler that writes a tree. Outside process 0, Orbax's own silently writes no NumPy array."""
    ocp = _orbax()
    types, is_first = ocp.type_handlers, jax.process_index() == 0

    class ZarrHandler(types.NumpyHandler):  # type: ignore[name-defined]
        """Writes each array as a Zarr folder, which is Orbax's layout with `use_ocdbt=False`."""

        async def serialize(self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None) -> list[Any]:
            tensorstore = importlib.import_module("tensorstore")
            for value, info in zip(values, infos, strict=True):
                spec = {"driver": "zarr", "kvstore": {"driver": "file", "path": str(info.parent_dir / info.name)}}
                array = await tensorstore.open(spec, create=True, dtype=value.dtype, shape=value.shape)
                await array.write(value)
            return []

    # No caller changes a tree while it is written, so Orbax need not copy it. It warns unless it has JAX's handler too.
    handler = types.NumpyHandler(deepcopy_host_arrays=False) if is_first else ZarrHandler()
    registry = types.create_type_handler_registry((np.ndarray, handler), (jax.Array, types.get_type_handler(jax.Array)))
    return ocp.PyTreeCheckpointHandler(
        use_ocdbt=is_first, type_handler_registry=registry, multiprocessing_options=_alone()
    )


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
def _failing(folder: Path | Store, verb: str) -> Iterator[None]:
    """Turns an error in the block into a `QajaxError` that says the checkpoint cannot be read or written (`verb`)."""
    try:
        yield
    except (MemoryError, StoreError):
        raise  # Running out of memory, or losing the bucket, does not mean that the checkpoint is damaged.
    except Exception as error:  # TensorStore's failures arrive as bare Exceptions.
        if verb == "written":  # Its other writes go on for a moment, and would make a folder again that is deleted now.
            time.sleep(0.5)
        code = re.search(r"(?:os_error_code='|\[Errno )(\d+)", str(error))
        cause = f"{os.strerror(int(code[1]))}." if code else first_line(error).partition(" [source locations")[0]
        raise QajaxError(f"{folder}: the checkpoint cannot be {verb}: {cause}") from error
