"""Makes a recipe's starting model from random weights, a Hugging Face checkpoint, or an earlier run or export."""

import fnmatch
from dataclasses import replace
from typing import Any, overload

import jax
import numpy as np

from qajax.config import without_keys
from qajax.data.splits import Splits
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError, fault_list
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.huggingface.hub import read_tensors
from qajax.kinds import DataSections, kind_of
from qajax.model import Model
from qajax.params import by_path, fingerprint
from qajax.recipe import Recipe, load_config, with_model
from qajax.runs.labels import read_source
from qajax.storage.folder import read_recipe
from qajax.storage.loading import Source, open_models
from qajax.storage.manifests import is_run_or_export, read_export_settings, reading_sections, require_recipe
from qajax.storage.peek import snapshot_of
from qajax.storage.pretrained import open_checkpoint
from qajax.storage.saved_models import open_saved
from qajax.surgery import apply_surgery, recipe_key


@overload
def load(source: Recipe, checkpoint: str | int = ...) -> Model: ...


@overload
def load(source: PathLike, checkpoint: str | int = ...) -> Any: ...  # Only an export may be other than a `Model`.


@overload
def load(source: Source, checkpoint: str | int = ...) -> Member | Ensemble: ...


def load(source: Recipe | Source, checkpoint: str | int = "best") -> Member | Ensemble:
    """Returns a `Model` from a run folder, an export, a Hugging Face folder, a Hub name or a `Recipe`.

    A list of models or their names gives an `Ensemble`, and so does the export of one. An ONNX export gives an
    `OnnxModel`, which can only answer.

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
    asked, name = config.model, config.model.pretrained
    if init:
        start = init.config
        if start.model.type != asked.type and "type" in asked.model_fields_set:
            raise QajaxError(f"init: is a {start.model.type} model, but the recipe's model.type is {asked.type}.")
        config = with_model(config, kind_of(start).continued(asked, start.model))
    elif folder := _saved_start(config):
        start = read_recipe(folder)
        config = with_model(config, kind_of(config).inherited(asked, start.model))
    elif not name:
        return config
    # The starting model's threshold was tuned with its own windows and decoding, so those become the defaults.
    stored = reading_sections(start.model_dump() if init or folder else read_export_settings(str(name)))
    sections = without_keys(stored, config.model.unused_keys)
    return load_config(
        config, {key: sections[key] | getattr(config, key).model_dump(exclude_unset=True) for key in sections}
    )


def load_data(config: Recipe) -> tuple[Recipe, Splits[Any]]:
    """Returns the recipe with what its model takes from the data, such as a classifier's labels, and the splits."""
    section, splits = kind_of(config).load_data(config.model, _data_sections(config))
    return with_model(config, section), splits


def starting_model(config: Recipe, init: Model | None = None, train: Any = None, tokenizer: Any = None) -> Model:
    """Returns the model as it is before the recipe's surgery. `config` must come from `completed_from_start`.

    `train` is the training data, if the caller has read it already. A resumed run passes its own `tokenizer`, because
    the files that the tokenizer was made from may have changed.
    """
    kind, name = kind_of(config), config.model.pretrained
    if train is None and (config.model.needs_data or not (init or name)):
        config, (train, *_) = load_data(config)
    if init:
        model = _adopted(init, config, tokenizer)
        has_untied = init.config.surgery == config.surgery and config.surgery.untied_steps
        if has_untied and kind.blocks(model.config.model) != kind.blocks(init.config.model):
            raise QajaxError(
                "init: has had the recipe's surgery on its last steps, which model.depth would cut off. "
                "Set model.depth in the recipe that it is loaded from."
            )
        return model
    if folder := _saved_start(config):
        return _adopted(open_saved(folder), config, tokenizer)
    if name is None:
        model = kind.from_scratch(config.model, config.seed, _data_sections(config), train, tokenizer).of(config)
        kind.check_fits(model)
        return model
    if not kind.starts_from_hub:
        raise QajaxError(f"{name}: is not a qajax run or export, which is all that {config.model.type} can start from.")
    model = open_checkpoint(config, snapshot_of(name, config.revision), tokenizer)
    # A checkpoint's threshold belongs to its span head at its own depth.
    return model if model.can_answer else replace(model, threshold=0.0)


def _adopted(given: Model, config: Recipe, tokenizer: Any) -> Model:
    """Returns `given` as the starting model for a run of `config`, after checking its parameters' shapes."""
    kind = kind_of(config)
    start = kind.from_model(config.model, config.seed, replace(given, tokenizer=tokenizer or given.tokenizer))
    kind.check_fits(model := start.of(config))
    found, wanted = (
        {path: leaf.shape for path, leaf in by_path(tree).items()}
        for tree in (start.params, kind.param_shapes(start.section))
    )
    if faults := [
        f"{path} is {found.get(path, 'missing')}, where the module has {wanted.get(path, 'no such parameter')}."
        for path in sorted(found | wanted)
        if found.get(path) != wanted.get(path)
    ]:
        raise QajaxError(fault_list("init", faults))
    params = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), model.params)
    return replace(model, params=params, trained_on=kind.training_paragraphs(given))


def _data_sections(config: Recipe) -> DataSections:
    return DataSections(config.data, config.distill, config.corpus, config.sentences, config.bpe, read_source)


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
    require_recipe(folder)
    return folder
