"""Keeps, for `--fast`, a fast ONNX export of each model in the cache. Once it is there, no JAX is imported."""

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import Any

import qajax
from qajax.errors import QajaxError
from qajax.files.reading import PathLike, cache_folder
from qajax.files.store import LocalStore, open_store
from qajax.files.writing import writing
from qajax.metrics.reranking import default_ranker
from qajax.runtime.machine import expects_accelerator
from qajax.storage.loading import Source, is_run
from qajax.storage.manifests import EXPORT_MANIFEST, is_onnx, member_folders
from qajax.storage.peek import snapshot_of

log = logging.getLogger(__name__)


def fast_source(source: Source, checkpoint: str | int, has_ranker: bool) -> tuple[Source, str | int]:
    """Returns the source and the checkpoint to load in place of these. An accelerator is quicker with them as they are.

    `has_ranker` says whether the export is to hold the default ranker.
    """
    if expects_accelerator():
        return source, checkpoint
    names: Any = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise QajaxError("fast takes a model's name or folder. For an open model, use qajax.export with fast=True.")
    # As in an ensemble, the checkpoint chooses within the run folders. Without any, it is refused as usual.
    has_run = any(map(is_run, names))
    return [_cached(name, checkpoint if is_run(name) or not has_run else "best", has_ranker) for name in names], "best"


def _cached(name: PathLike, checkpoint: str | int, has_ranker: bool) -> PathLike:
    store = open_store(name)
    if checkpoint == "best" and all(map(is_onnx, member_folders(store) or [store])):
        return name
    if not isinstance(store, LocalStore):
        raise QajaxError(f"{name}: --fast cannot tell when a model in a bucket changes. Use qajax export with --fast.")
    ranker = default_ranker() if has_ranker else "none"
    place = [store.full_name() if store.exists() else str(name), str(checkpoint), ranker]
    home = cache_folder() / "fast" / _digest(place)
    folder = home / _digest([qajax.__version__, _version(name)])
    if not (folder / EXPORT_MANIFEST).is_file():
        _make(name, checkpoint, ranker, folder)
    return folder


def _version(name: PathLike) -> Any:
    """Returns JSON values that change whenever the model does, without reading its weights."""
    folder = open_store(name).address
    if not folder.is_dir():
        return snapshot_of(str(name), weights=False).revision
    files = ((path, path.stat()) for path in sorted(folder.rglob("*")) if path.is_file())
    return [[str(path.relative_to(folder)), stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns] for path, stat in files]


def _make(name: PathLike, checkpoint: str | int, ranker: str, folder: Path) -> None:
    import filelock

    from qajax.storage.export import export

    with writing(folder):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The model may be private.
    with filelock.FileLock(folder.parent / ".lock"):  # Workers that start together wait for the first.
        if (folder / EXPORT_MANIFEST).is_file():
            return
        log.info(f"Making a fast copy of {name}, once, in {folder}.")
        export(name, folder, checkpoint=checkpoint, fast=True, ranker=ranker)
        for earlier in folder.parent.iterdir():
            if earlier.is_dir() and earlier != folder:
                LocalStore(earlier).delete()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
