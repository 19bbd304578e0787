"""What a recipe takes over from a saved model that it starts from. No weights are read."""

from pathlib import Path
from typing import Any

from qajax.errors import QajaxError, first_few
from qajax.files import local_path
from qajax.models.gpt import GPTConfig
from qajax.models.reader import ReaderConfig
from qajax.recipe import Recipe, load_config
from qajax.storage.folder import read_recipe
from qajax.storage.manifests import SETTINGS_FILE, is_own, read_manifest

_READING_SECTIONS = ("windows", "decoding")


def own_start(config: Recipe) -> Path | None:
    """Returns the run or export that a reader's `model.pretrained` names, if it names one."""
    name = getattr(config.model, "pretrained", None) if isinstance(config.model, ReaderConfig) else None
    return local_path(name) if name and is_own(local_path(name)) else None


def inherit(config: Recipe) -> Recipe:
    """Completes a reader's recipe from the model in its `model.pretrained` folder, if qajax wrote that model."""
    name = getattr(config.model, "pretrained", None)
    if name and isinstance(config.model, ReaderConfig) and (local_path(name) / SETTINGS_FILE).is_file():
        return _with_reading_of(read_manifest(local_path(name) / SETTINGS_FILE), config)
    if not (folder := own_start(config)):
        return config
    start = read_recipe(folder)
    if not isinstance(start.model, ReaderConfig):
        raise QajaxError(f"{name}: is a {start.model.type} model, which does not answer questions.")
    free = {"pretrained", *start.model.training_keys, *config.model.filled_keys}
    stored, asked = start.model.model_dump(), config.model.model_dump(exclude_unset=True, exclude=free)
    if changes := [
        f"model.{key} is {stored.get(key)} there and {value} here"
        for key, value in asked.items()
        if stored.get(key) != value
    ]:
        raise QajaxError(f"{name}: is another model than the recipe describes: {first_few(changes)}.")
    source = {"pretrained": name} | ({"revision": None} if "revision" in stored else {})
    return load_config(_with_reader_of(start, config), {"model": source})


def with_model_of(start: Recipe, config: Recipe) -> Recipe:
    """A given model decides the architecture. How it is trained stays the recipe's to say."""
    given, asked = start.model, config.model
    if given.type != asked.type and "type" in asked.model_fields_set:
        raise QajaxError(f"init: is a {given.type} model, but the recipe's model.type is {asked.type}.")
    if isinstance(given, GPTConfig):  # Its task is the recipe's too, so that a language model can be fine-tuned.
        if not isinstance(asked, GPTConfig):
            raise QajaxError(f"init: is a gpt model, but the recipe's model.type is {asked.type}.")
        return load_config(config, {"model": given.model_dump(include={"pretrained", "revision", "decoder"})})
    return _with_reader_of(start, config)


def _with_reader_of(start: Recipe, config: Recipe) -> Recipe:
    kept = config.model.model_dump(include=set(start.reader.training_keys), exclude_none=True)
    config = load_config(config.model_copy(update={"model": start.model}), {"model": kept})
    return _with_reading_of(start.model_dump(), config)


def _with_reading_of(settings: dict[str, Any], config: Recipe) -> Recipe:
    """The start's threshold belongs with its windows and decoding, so they stay wherever the recipe is silent."""
    stored = {name: settings[name] for name in _READING_SECTIONS if isinstance(settings.get(name), dict)}
    asked = {name: getattr(config, name).model_dump(exclude_unset=True) for name in stored}
    return load_config(config, {name: section | asked[name] for name, section in stored.items()})
