"""Opening a model: from a recipe, a run folder, an export, a Hugging Face folder or a Hub name."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from qajax.checkpoint import Checkpoints, restore_tree
from qajax.errors import QajaxError
from qajax.files import PathLike, local_path
from qajax.metrics.threshold import from_json
from qajax.pretrained.hub import fetch
from qajax.recipe import Recipe, load_config
from qajax.saved.folder import read_own_tokenizer, read_recipe
from qajax.saved.manifests import (
    EXPORT_MANIFEST,
    RUN_MANIFEST,
    SETTINGS_FILE,
    read_calibrations,
    read_manifest,
    reading_settings,
)
from qajax.saved.model import Model, param_shapes, untuned_threshold
from qajax.saved.starting import from_pretrained, starting_model
from qajax.saved.surgery import operate, recipe_key
from qajax.training.loop import CHECKPOINTS

log = logging.getLogger(__name__)


def load(source: Recipe | PathLike, checkpoint: str | int = "best") -> Model:
    """The model that a recipe starts from, after its surgery, or the one saved in a folder or on the Hub.

    `checkpoint` chooses within a run folder: "best" on the holdout, "latest", or a step.
    """
    if isinstance(source, Recipe):
        return operate(starting_model(source), source.surgery, recipe_key(source.seed))
    return _open(source, checkpoint, must_answer=False)


def load_trained(source: PathLike, checkpoint: str | int = "best") -> Model:
    """As `load`, but refuses a checkpoint whose span head would be random."""
    return _open(source, checkpoint, must_answer=True)


def _open(source: PathLike, checkpoint: str | int, must_answer: bool) -> Model:
    folder = local_path(source)
    if (folder / RUN_MANIFEST).is_file():
        return _from_run(folder, str(checkpoint))
    if checkpoint != "best":
        raise QajaxError(f"{source}: is not a run folder, so it has no checkpoint {checkpoint!r} to choose.")
    if (folder / EXPORT_MANIFEST).is_file():
        return _from_export(folder)
    snapshot = fetch(str(source))
    settings = reading_settings(snapshot)
    overrides = {"model.pretrained": str(source), "model.revision": snapshot.revision}
    sections = {name: settings[name] for name in ("windows", "decoding") if name in settings}
    model = from_pretrained(load_config(Recipe(), overrides | sections), must_answer)
    return replace(model, threshold=_threshold({"threshold": 0.0} | settings, snapshot.folder / SETTINGS_FILE))


def _threshold(manifest: dict[str, Any], path: Path) -> float:
    threshold = manifest.get("threshold", "missing")
    if threshold is not None and type(threshold) not in (int, float):
        raise QajaxError(f"{path}: threshold must be a number or null, but is {threshold}.")
    return from_json(threshold)


def _from_export(folder: Path) -> Model:
    path = folder / EXPORT_MANIFEST
    manifest, config = read_manifest(path), read_recipe(folder)
    threshold, calibrations = _threshold(manifest, path), read_calibrations(folder)
    params = restore_tree(folder / "params", param_shapes(config))
    return Model(config, params, read_own_tokenizer(folder, config), threshold, calibrations)


def _from_run(folder: Path, checkpoint: str) -> Model:
    read_manifest(folder / RUN_MANIFEST)
    if not (folder / CHECKPOINTS).is_dir():
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    config = read_recipe(folder)
    with closing(Checkpoints(folder / CHECKPOINTS, read_only=True)) as checkpoints:
        step = _choose_step(folder, checkpoints, checkpoint)
        trees, record = checkpoints.restore(step, {"params": param_shapes(config)})

    validation = record["validation"]
    threshold = from_json(validation["threshold"]) if validation else untuned_threshold(config)
    if validation and "answerability_weight" in validation:
        config = load_config(config, {"decoding.answerability_weight": validation["answerability_weight"]})
    if config.model.objective.abstains and validation is None:
        log.warning(f"{folder}: no threshold had been tuned by step {step}, so 0 is used.")
    elif config.model.objective.abstains and validation["step"] != step:
        log.warning(f"{folder}: step {step} has no threshold of its own, so step {validation['step']}'s is used.")
    return Model(config, trees["params"], read_own_tokenizer(folder, config), threshold)


def _choose_step(folder: Path, checkpoints: Checkpoints, checkpoint: str) -> int:
    steps = checkpoints.steps()
    if not steps:
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    choices = {"best": checkpoints.best_step() or steps[-1], "latest": steps[-1]} | {str(s): s for s in steps}
    if checkpoint not in choices:
        raise QajaxError(f"{folder}: no checkpoint {checkpoint!r}. Choose from {', '.join(choices)}.")
    return choices[checkpoint]
