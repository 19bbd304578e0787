"""Reads the JSON manifests that mark a folder as a run or an export and hold its settings. It imports no JAX."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from qajax.config import Config, validate
from qajax.errors import QajaxError, quoted
from qajax.files.buckets.records import RECORDS
from qajax.files.checksums import verify
from qajax.files.reading import PathLike, read_json
from qajax.files.store import LOCK, PARTIAL, LocalStore, Store, open_store
from qajax.metrics.calibration import Calibration, Level
from qajax.metrics.threshold import from_json
from qajax.onnx.model import only_answers
from qajax.storage.migrate import lift_manifest, stamped

RUN_MANIFEST, EXPORT_MANIFEST = "run.json", "export.json"
LEARNED_MANIFEST = "learned.json"
"""The file that marks a folder which `learn` wrote."""
RECIPE_FILE = "config.yaml"
MEMBERS = "members"
"""The folder in an ensemble's export that has an export of each member, and the manifest's key for their number."""
SETTINGS_FILE = "qajax.json"
"""The file that marks an export for transformers, and holds the settings that its format has no place for."""
ONNX_READER, ONNX_RANKER = "onnx_reader", "onnx_ranker"
"""The keys under which the manifest of an ONNX export describes its graph."""
_MOST_MEMBERS = 10_000


class _Calibrated(Config):
    calibrations: dict[Level, Calibration]


def is_run_or_export(folder: PathLike | Store) -> bool:
    return any((open_store(folder) / name).is_file() for name in (RUN_MANIFEST, EXPORT_MANIFEST))


def is_learned(model: object) -> TypeGuard[PathLike]:
    return isinstance(model, str | os.PathLike) and (open_store(model) / LEARNED_MANIFEST).is_file()


def member_folders(folder: Store) -> list[Store]:
    """Returns the members' folders if `folder` is an ensemble's export, and otherwise an empty list."""
    path = folder / EXPORT_MANIFEST
    if (folder / RUN_MANIFEST).is_file() or not path.is_file() or (count := read_manifest(path).get(MEMBERS)) is None:
        return []
    if type(count) is not int or not 0 < count <= _MOST_MEMBERS:
        raise QajaxError(f"{path}: is damaged: {MEMBERS} must be the number of models, but is {quoted(count)}.")
    return [folder / MEMBERS / str(number) for number in range(count)]


def is_onnx(folder: Store) -> bool:
    path = folder / EXPORT_MANIFEST
    is_export = path.is_file() and not (folder / RUN_MANIFEST).is_file()
    return is_export and not read_manifest(path).keys().isdisjoint((ONNX_READER, ONNX_RANKER))


def require_recipe(folder: Store) -> None:
    """Refuses the exports that have no recipe and no parameters of their own."""
    if is_onnx(folder):
        raise only_answers(str(folder))
    if members := member_folders(folder):
        raise QajaxError(
            f"{folder}: is an ensemble of {len(members)} readers, and only a single model can be used here. "
            f"Each member is one, as in {members[0]}."
        )


def refuse_downloaded(run: Store) -> None:
    if isinstance(run, LocalStore) and (run / RECORDS).exists():
        raise QajaxError(
            f"{run}: is a download or a mount of a run in a bucket, where checkpoints have a layout of their own. "
            "Give the run's URL. `qajax export URL --out DIR` makes a local model of it."
        )


def read_manifest(file: Store) -> dict[str, Any]:
    return lift_manifest(read_json(file.read()), str(file))


def write_manifest(file: Store, manifest: Mapping[str, Any]) -> None:
    file.write_json(stamped(manifest))


def verify_files(folder: Path, manifest: Mapping[str, Any]) -> None:
    if manifest["has_checksums"]:
        verify(folder, manifest.get("sha256"))


def calibration_entry(calibrations: Mapping[Level, Calibration]) -> dict[str, Any]:
    stored = {level: each.model_dump() for level, each in calibrations.items()}
    return {"calibrations": stored} if stored else {}


def read_calibrations(export: Store) -> dict[Level, Calibration]:
    file = export / EXPORT_MANIFEST
    return validate(_Calibrated, {"calibrations": read_manifest(file).get("calibrations", {})}, str(file)).calibrations


def read_export_settings(folder: PathLike | Store) -> dict[str, Any]:
    """Returns the settings that qajax stored in an export for transformers, or {} for any other folder."""
    file = open_store(folder) / SETTINGS_FILE
    return read_manifest(file) if file.is_file() else {}


def reading_sections(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the recipe sections, `windows` and `decoding`, that an export's settings include."""
    return {name: settings[name] for name in ("windows", "decoding") if isinstance(settings.get(name), dict)}


def stored_threshold(manifest: dict[str, Any], path: Path | Store) -> float:
    threshold = manifest.get("threshold", "missing")
    if threshold is not None and type(threshold) not in (int, float):
        raise QajaxError(f"{path}: threshold must be a number or null, but is {threshold}.")
    return from_json(threshold)


def has_manifest(folder: Store, manifest_name: str, kind: str) -> bool:
    """Says whether `folder` holds qajax's manifest `manifest_name`. `kind` names such a folder in errors.

    The answer is False for a folder that is missing or empty. A folder with any other contents is an error.
    """
    folder.check_writable()
    names = folder.list()  # This comes first, since another shard of a study may be about to write the manifest.
    if (folder / manifest_name).is_file():
        read_manifest(folder / manifest_name)
        return True
    if not all(map(_is_scratch, names)):
        raise QajaxError(
            f"{folder}: is not empty and is not a qajax {kind}, so nothing in it will be replaced. "
            "Choose another folder."
        )
    return False


def _is_scratch(name: str) -> bool:
    """Says whether an entry is a lock, a partial file or the system's own, so that its folder still counts as empty."""
    return (name.startswith(".") and name.endswith((LOCK, PARTIAL))) or name in (".DS_Store", "lost+found")
