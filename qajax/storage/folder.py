"""Reads and writes what run folders and exports share (manifest, recipe, tokenizer), and locks such folders."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qajax.config import read_yaml, to_yaml, validate, without_keys
from qajax.errors import QajaxError, quoted
from qajax.files.checksums import checksums_of
from qajax.files.writing import check_writable, locking, write_json, write_text
from qajax.kinds import KINDS, kind_of
from qajax.model import Model
from qajax.recipe import PLUGINS, Recipe, unchecked_model
from qajax.storage.manifests import EXPORT_MANIFEST, FORMAT_VERSION, OLD_DATA_DEFAULTS, RUN_MANIFEST, read_manifest
from qajax.storage.trained_on import TRAINED_ON_FILE, write_trained_on

METADATA_FILES = (*dict.fromkeys(name for kind in KINDS for name in kind.tokenizer_files), TRAINED_ON_FILE)
"""The files that `write_metadata` may write, besides the manifest and the recipe."""

_LOCK = ".lock"


def write_metadata(
    folder: Path, model: Model, manifest_name: str, manifest: dict[str, Any], upcoming: Collection[str] = ()
) -> None:
    """Writes a model's manifest, tokenizer and recipe, and a run's training-paragraph hashes, but not the weights.

    An export's weights must be in `folder` already, since the manifest has their checksums. `upcoming` has the hashes
    of the paragraphs that a run is about to train on.
    """
    manifest = {"format_version": FORMAT_VERSION, **manifest, "can_answer": model.can_answer}
    if plugin := PLUGINS.get(model.config.model.type):
        manifest["plugin"] = plugin
    # The manifest goes first: it marks the folder as ours, even if the process dies right after.
    write_json(folder / manifest_name, manifest)
    kind_of(model.config).write_tokenizer(model, folder)
    if manifest_name == RUN_MANIFEST and model.trained_on is not None:
        write_trained_on(folder, model.trained_on, upcoming)
    # The recipe has no checksum, since its keys for speed and memory are there to be edited.
    names = [*METADATA_FILES, *(["params"] if manifest_name == EXPORT_MANIFEST else [])]
    write_json(folder / manifest_name, manifest | {"sha256": checksums_of(folder, names)})
    write_recipe(folder, model.config)


def write_recipe(folder: Path, config: Recipe) -> None:
    write_text(folder / "config.yaml", to_yaml(config))


def read_recipe(folder: Path) -> Recipe:
    """Reads the recipe of a run or an export, in any released format."""
    path = folder / "config.yaml"
    values = read_yaml(path)
    if isinstance(data := values.get("data"), dict):
        values["data"] = OLD_DATA_DEFAULTS[1] | data
    # Format 1 accepted and stored keys that have no effect on the model, which a recipe now refuses.
    if model := unchecked_model(values):
        values = without_keys(values, model.unused_keys)
    elif isinstance(values.get("model"), dict) and (plugin := _plugin_of(folder)):
        raise QajaxError(
            f"{folder}: needs the module {quoted(values['model'].get('type'))}, which {quoted(plugin)} registered with "
            "qajax.register_model. qajax never imports code that a saved model names. If you trust that code, give it "
            "to --plugin, or import it first in Python."
        )
    return validate(Recipe, values, str(path))


def _plugin_of(folder: Path) -> str | None:
    paths = (folder / name for name in (RUN_MANIFEST, EXPORT_MANIFEST))
    return next((read_manifest(path).get("plugin") for path in paths if path.is_file()), None)


def has_manifest(folder: Path, manifest_name: str, kind: str) -> bool:
    """Says whether `folder` holds qajax's manifest `manifest_name`. `kind` names such a folder in errors.

    The answer is False for a folder that is missing or empty. A folder with any other contents is an error.
    """
    check_writable(folder)
    if (folder / manifest_name).is_file():
        read_manifest(folder / manifest_name)
        return True
    if folder.exists() and not folder.is_dir():
        raise QajaxError(f"{folder}: is a file, not a folder.")
    if folder.exists() and any(not _is_scratch(entry) for entry in folder.iterdir()):
        raise QajaxError(
            f"{folder}: is not empty and is not a qajax {kind}, so nothing in it will be replaced. "
            "Choose another folder."
        )
    return False


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks `folder` against other processes, and removes the partial files that killed processes left in it."""
    with locking(folder, folder / _LOCK, "another process is writing to this folder."):
        for path in folder.glob(".*.partial"):
            remove(path)
        yield


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_scratch(entry: Path) -> bool:
    """Says whether `entry` is a lock, a partial file or the system's own, so that its folder still counts as empty."""
    is_ours = entry.name.startswith(".") and entry.name.endswith((_LOCK, ".partial"))
    return is_ours or entry.name in (".DS_Store", "lost+found")
