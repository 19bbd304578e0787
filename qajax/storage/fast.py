"""Keeps, for `--fast`, a fast ONNX export of each model in the cache. Once it is there, no JAX is imported."""

import logging
import os
from pathlib import Path
from typing import Any

import qajax
from qajax.errors import QajaxError
from qajax.files.checksums import digest_of
from qajax.files.reading import PathLike, cache_folder
from qajax.files.store import LocalStore, open_store
from qajax.files.writing import writing
from qajax.plugins.registry import FINGERPRINTS
from qajax.runtime.machine import expects_accelerator
from qajax.storage.loading import Source, has_onnx, is_run
from qajax.storage.manifests import EXPORT_MANIFEST, read_calibrations
from qajax.storage.peek import snapshot_of

log = logging.getLogger(__name__)


def fast_copies(source: Source, checkpoint: str | int) -> list[PathLike] | None:
    """Returns the folders to load in place of `source`, or None if it is to run as it is."""
    if expects_accelerator():
        return None
    names: Any = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise QajaxError("fast takes a model's name or folder. For an open model, use qajax.export with fast=True.")
    for name in filter(has_onnx, names):
        log.warning(f"{name}: is an ONNX export already, so --fast leaves it as it is.")
    if all(map(has_onnx, names)):
        return None
    # As in an ensemble, the checkpoint chooses within the run folders. Without any, it is refused as usual.
    has_run = any(map(is_run, names))
    return [fast_copy(name, checkpoint if is_run(name) or not has_run else "best") for name in names]


def fast_copy(name: PathLike, checkpoint: str | int = "best") -> PathLike:
    """Returns the fast export of a reader or of a ranker. A reader's has no ranker, since most uses need none."""
    if has_onnx(name):
        return name
    store, remedy = open_store(name), f"Run qajax export {name} --out DIR --fast"
    if not isinstance(store, LocalStore):
        raise QajaxError(f"{name}: --fast cannot tell when a model in a bucket changes. {remedy}, and use that folder.")
    if (store / EXPORT_MANIFEST).is_file() and read_calibrations(store):
        raise QajaxError(f"{name}: its calibration would not hold with --fast. {remedy}, and calibrate that folder.")
    home = cache_folder() / "fast" / _folder_name([store.full_name() if store.exists() else str(name), str(checkpoint)])
    own_code = sorted(code for (section, _), code in FINGERPRINTS.items() if section == "model")
    folder = home / _folder_name([qajax.__version__, _version(name), own_code])
    if not (folder / EXPORT_MANIFEST).is_file():
        _make(name, checkpoint, folder)
    return folder


def _version(name: PathLike) -> Any:
    """Returns JSON values that change whenever the model does, without reading its weights."""
    folder = open_store(name).address
    if not folder.is_dir():
        return snapshot_of(str(name), weights=False).revision
    files = {path.relative_to(folder).as_posix(): path.stat() for path in folder.rglob("*") if path.is_file()}
    own = sorted(name for name in files if not name.startswith((".", "report.")))
    return [[name, files[name].st_size, files[name].st_ctime_ns, files[name].st_mtime_ns] for name in own]


def _make(name: PathLike, checkpoint: str | int, folder: Path) -> None:
    import filelock  # It is slow to import, and so is the export.

    from qajax.storage.export import export

    with writing(folder):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The model may be private.
    with filelock.FileLock(folder.parent / ".lock"):  # Workers that start together wait for the first.
        if (folder / EXPORT_MANIFEST).is_file():
            return
        log.info(f"Making a fast copy of {name}, once, in {folder}.")
        export(name, folder, checkpoint=checkpoint, fast=True, ranker=None)
        for earlier in folder.parent.iterdir():
            if earlier.is_dir() and earlier != folder:
                LocalStore(earlier).delete()


def _folder_name(value: Any) -> str:
    return digest_of(value)[:16]
