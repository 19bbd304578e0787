"""Makes a recipe's starting model from random weights, a Hugging Face checkpoint, or an earlier run or export."""

import fnmatch
from dataclasses import replace
from typing import Any, overload

from qajax.config import without_keys
from qajax.ensemble import Ensemble
from qajax.errors import QajaxError
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.huggingface.hub import read_tensors
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.params import fingerprint
from qajax.recipe import Recipe, with_defaults
from qajax.storage.folder import read_recipe
from qajax.storage.loading import Source, open_checkpoint, open_models
from qajax.storage.manifests import is_run_or_export, read_export_settings, reading_sections, refuse_ensemble
from qajax.storage.peek import snapshot_of
from qajax.storage.saved_models import open_saved
from qajax.surgery import apply_surgery, recipe_key


@overload
def load(source: Recipe, checkpoint: str | int = ...) -> Model: ...


@overload
def load(source: PathLike, checkpoint: str | int = ...) -> Any: ...  # It is a `Model`, unless an ensemble was exported.


@overload
def load(source: Source, checkpoint: str | int = ...) -> Model | Ensemble: ...


def load(source: Recipe | Source, checkpoint: str | int = "best") -> Model | Ensemble:
    """Returns a `Model` from a run folder, an export, a Hugging Face folder, a Hub name or a `Recipe`.

    A list of models or their names gives an `Ensemble`, and so does the export of one.

    For a `Recipe`, that is the model that training would start from, after the recipe's surgery. `checkpoint` chooses
    within a run folder: "best" on the holdout, "latest", or a step.
    """
    if isinstance(source, Recipe):
        return apply_surgery(starting_model(completed_from_start(source)), source.surgery, recipe_key(source.seed))
    return open_models(source, checkpoint)


def completed_from_start(config: Recipe, init: Model | None = None) -> Recipe:
    """Returns `config` with what it takes from `init`, or from a `model.pretrained` that qajax wrote.

    That is the architecture, and the defaults of `windows` and `decoding`. No weights are read.
    """
    if init:
        given, asked = init.config.model, config.model
        if given.type != asked.type and "type" in asked.model_fields_set:
            raise QajaxError(f"init: is a {given.type} model, but the recipe's model.type is {asked.type}.")
        return kind_of(given).with_model_of(init.config, config)
    if folder := _saved_start(config):
        return kind_of(config).inherit(config, read_recipe(folder))
    if not config.model.pretrained:
        return config
    stored = reading_sections(read_export_settings(config.model.pretrained))
    return with_defaults(config, without_keys(stored, config.model.unused_keys))


def starting_model(config: Recipe, init: Model | None = None, train: Any = None, tokenizer: Any = None) -> Model:
    """Returns the model as it is before the recipe's surgery. `config` must come from `completed_from_start`.

    `train` is the training data, if the caller has read it already. A resumed run passes its own `tokenizer`, because
    the files that the tokenizer was made from may have changed.
    """
    kind, name = kind_of(config), config.model.pretrained
    has_had_surgery = init is not None and init.config.surgery == config.surgery
    if init is None and (folder := _saved_start(config)):
        init = open_saved(folder)
    if init:
        model = kind.adopt(replace(init, tokenizer=tokenizer or init.tokenizer), config)
        if has_had_surgery and config.surgery.untied_steps and kind.blocks(model.config) != kind.blocks(init.config):
            raise QajaxError(
                "init: has had the recipe's surgery on its last steps, which model.depth would cut off. "
                "Set model.depth in the recipe that it is loaded from."
            )
        return model
    if name is None:
        return kind.from_scratch(config, train, tokenizer)
    if not kind.starts_from_hub:
        raise QajaxError(f"{name}: is not a qajax run or export, which is all that {config.model.type} can start from.")
    model = open_checkpoint(config, snapshot_of(name, config.revision), tokenizer)
    # A checkpoint's threshold belongs to its span head at its own depth.
    return model if model.can_answer else replace(model, threshold=0.0)


def pretrained_fingerprint(config: Recipe) -> str | None:
    """Returns a hash of the weights in the `model.pretrained` folder. A Hub model needs none: its commit is pinned."""
    name = config.model.pretrained
    if name is None:
        return None
    if is_run_or_export(folder := open_store(name)):
        return fingerprint(open_saved(folder).params)
    # A user's own module may take nothing from the folder but its tokenizer, and then the folder needs no weights.
    return fingerprint(read_tensors(snapshot_of(name))) if fnmatch.filter(folder.list(), "model*.safetensors") else None


def _saved_start(config: Recipe) -> Store | None:
    """Returns the run or export that `model.pretrained` names, if it names one."""
    name = config.model.pretrained
    if not (name and is_run_or_export(folder := open_store(name))):
        return None
    refuse_ensemble(folder)
    return folder
