"""The small files that say what a folder is and how its model reads. They open without JAX."""

from pathlib import Path
from typing import Any

from qajax.checksums import verify
from qajax.config import Config, read_yaml, validate
from qajax.data.batching.windows import WindowConfig
from qajax.errors import QajaxError
from qajax.files import local_path, read_json
from qajax.huggingface.configs import is_decoder, read_config
from qajax.huggingface.hub import Snapshot, fetch
from qajax.metrics.calibration import Calibration, Level

FORMAT_VERSION = 2
FORMAT_1_DATA_KEYS = {"min_unanswerable": 0.0, "same_text": "exact"}
"""The recipe keys that format 2 added, with the values under which a run of format 1 goes on as it began."""
RUN_MANIFEST, EXPORT_MANIFEST = "run.json", "export.json"
SETTINGS_FILE = "qajax.json"
"""Marks an export in transformers' format, and holds what that format has no place for."""


class _Calibrated(Config):
    calibrations: dict[Level, Calibration]


def is_own(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (RUN_MANIFEST, EXPORT_MANIFEST))


def is_gpt(model: str) -> bool:
    """False for a model that cannot be opened: loading it will say why."""
    try:
        if is_own(folder := local_path(model)):
            section = read_yaml(folder / "config.yaml").get("model")
            return isinstance(section, dict) and section.get("type") == "gpt"
        return is_decoder(fetch(model, weights=False))
    except QajaxError:
        return False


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
    return validate(_Calibrated, {"calibrations": read_manifest(path).get("calibrations", {})}, str(path)).calibrations


def reading_settings(snapshot: Snapshot) -> dict[str, Any]:
    """A Hugging Face checkpoint's `windows`, and its `decoding` and `threshold` if qajax exported it."""
    (family, config), path = read_config(snapshot), snapshot.folder / SETTINGS_FILE
    windows = WindowConfig.within(config["max_position_embeddings"] - family.first_position(config), snapshot.name)
    return {"windows": windows.model_dump()} | (read_manifest(path) if path.is_file() else {})
