"""Reads and writes what run folders and exports share (manifest, recipe, tokenizer)."""

from collections.abc import Collection
from typing import Any

from qajax.config import read_yaml, to_yaml, validate, without_keys
from qajax.errors import QajaxError, quoted
from qajax.files.checksums import checksums_of
from qajax.files.store import Store
from qajax.files.writing import writing
from qajax.kinds import KINDS
from qajax.model import Model
from qajax.recipe import PLUGINS, Recipe, unchecked_model
from qajax.storage.manifests import EXPORT_MANIFEST, RECIPE_FILE, RUN_MANIFEST, read_manifest, write_manifest
from qajax.storage.migrate import lift_recipe
from qajax.storage.trained_on import TRAINED_ON_FILE, write_trained_on

METADATA_FILES = (*dict.fromkeys(name for kind in KINDS for name in kind.tokenizer_files), TRAINED_ON_FILE)
"""The files that `write_metadata` may write, besides the manifest and the recipe."""


def write_metadata(
    folder: Store, model: Model, manifest_name: str, manifest: dict[str, Any], upcoming: Collection[str] = ()
) -> None:
    """Writes a model's manifest, tokenizer and recipe, and a run's training-paragraph hashes, but not the weights.

    An export's weights must be in `folder` already, since the manifest has their checksums. `upcoming` has the hashes
    of the paragraphs that a run is about to train on.
    """
    manifest = {**manifest, "can_answer": model.can_answer}
    if plugin := PLUGINS.get(model.config.model.type):
        manifest["plugin"] = plugin
    # The manifest goes first: it marks the folder as ours, even if the process dies right after.
    write_manifest(folder / manifest_name, manifest)
    with writing(folder), folder.replace(METADATA_FILES) as staged:
        model.tokenizer.save(staged)
        if manifest_name == RUN_MANIFEST and model.trained_on is not None:
            write_trained_on(staged, model.trained_on, upcoming)
    # The recipe has no checksum, since its keys for speed and memory are there to be edited.
    names = [*METADATA_FILES, *(["params"] if manifest_name == EXPORT_MANIFEST else [])]
    write_manifest(folder / manifest_name, manifest | {"sha256": checksums_of(folder.read(*names), names)})
    write_recipe(folder, model.config)


def write_recipe(folder: Store, config: Recipe) -> None:
    (folder / RECIPE_FILE).write_text(to_yaml(config))


def read_recipe(folder: Store) -> Recipe:
    file = folder / RECIPE_FILE
    # Only the user's own recipe may send anything away, and a saved one may come from a stranger.
    values = without_keys(read_yaml(file.read()), ["train.trackers"])
    model = unchecked_model(values)
    if not model and isinstance(values.get("model"), dict) and (plugin := _plugin_of(folder)):
        raise QajaxError(
            f"{folder}: needs the module {quoted(values['model'].get('type'))}, which {quoted(plugin)} registered with "
            "qajax.register_model. qajax never imports code that a saved model names. If you trust that code, give it "
            "to --plugin, or import it first in Python."
        )
    return validate(Recipe, lift_recipe(values, model.unused_keys if model else ()), str(file))


def _plugin_of(folder: Store) -> str | None:
    paths = (folder / name for name in (RUN_MANIFEST, EXPORT_MANIFEST))
    return next((read_manifest(path).get("plugin") for path in paths if path.is_file()), None)
