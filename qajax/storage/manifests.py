"""Reads the JSON manifests that mark a folder as a run or an export and hold its settings. It imports no JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from qajax.config import Config, validate, without_keys
from qajax.errors import QajaxError, quoted
from qajax.files.checksums import verify
from qajax.files.reading import read_json
from qajax.metrics.calibration import Calibration, Level

FORMAT_VERSION = 3
OLD_DATA_DEFAULTS: dict[int, dict[str, Any]] = {
    1: {"min_unanswerable": 0.0, "same_text": "exact"},
    2: {"same_text": "comparable"},
}
"""For each earlier format, the values of the `data` keys that reproduce the behaviour of its runs."""
RUN_MANIFEST, EXPORT_MANIFEST = "run.json", "export.json"
MEMBERS = "members"
"""The folder in an ensemble's export that has an export of each member, and the manifest's key for their number."""
SETTINGS_FILE = "qajax.json"
"""The file that marks an export for transformers, and holds the settings that its format has no place for."""
_MOST_MEMBERS = 10_000


class _Calibrated(Config):
    calibrations: dict[Level, Calibration]


def is_run_or_export(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (RUN_MANIFEST, EXPORT_MANIFEST))


def member_folders(folder: Path) -> list[Path]:
    """Returns the members' folders if `folder` is an ensemble's export, and otherwise an empty list."""
    path = folder / EXPORT_MANIFEST
    if (folder / RUN_MANIFEST).is_file() or not path.is_file() or (count := read_manifest(path).get(MEMBERS)) is None:
        return []
    if type(count) is not int or not 0 < count <= _MOST_MEMBERS:
        raise QajaxError(f"{path}: is damaged: {MEMBERS} must be the number of models, but is {quoted(count)}.")
    return [folder / MEMBERS / str(number) for number in range(count)]


def refuse_ensemble(folder: Path) -> None:
    if members := member_folders(folder):
        raise QajaxError(
            f"{folder}: is an ensemble of {len(members)} readers, and only a single model can be used here. "
            f"Each member is one, as in {members[0]}."
        )


def read_manifest(path: Path) -> dict[str, Any]:
    manifest = read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if type(version) is not int:
        raise QajaxError(f"{path}: has no format_version, so qajax did not write it.")
    if version > FORMAT_VERSION:
        raise QajaxError(
            f"{path}: written in format {version} by a newer qajax; this one reads up to {FORMAT_VERSION}. "
            "Upgrade qajax."
        )
    return manifest


def verify_files(folder: Path, manifest: dict[str, Any]) -> None:
    """Checks the files that a manifest has checksums for. Format 1 has none."""
    if manifest["format_version"] > 1:
        verify(folder, manifest.get("sha256"))


def read_calibrations(export: Path) -> dict[Level, Calibration]:
    path = export / EXPORT_MANIFEST
    # Format 1 wrote the key `largest_group`, which was always null.
    dropped = [f"calibrations.{level}.largest_group" for level in get_args(Level)]
    stored = without_keys({"calibrations": read_manifest(path).get("calibrations", {})}, dropped)
    return validate(_Calibrated, stored, str(path)).calibrations


def read_export_settings(folder: Path) -> dict[str, Any]:
    """Returns the settings that qajax stored in an export for transformers, or {} for any other folder."""
    return read_manifest(folder / SETTINGS_FILE) if (folder / SETTINGS_FILE).is_file() else {}


def reading_sections(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the recipe sections, `windows` and `decoding`, that an export's settings include."""
    return {name: settings[name] for name in ("windows", "decoding") if isinstance(settings.get(name), dict)}
