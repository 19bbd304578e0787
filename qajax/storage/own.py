"""Opening what qajax itself wrote: a run folder or an export."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from qajax.checkpoint import Checkpoints, restore_tree
from qajax.errors import QajaxError, quoted
from qajax.metrics.threshold import from_json
from qajax.model import Model, param_shapes, untuned_threshold
from qajax.models.reader import ReaderConfig
from qajax.recipe import load_config
from qajax.storage.folder import read_own_tokenizer, read_recipe
from qajax.storage.manifests import EXPORT_MANIFEST, RUN_MANIFEST, read_calibrations, read_manifest, verify_files
from qajax.storage.trained_on import read_trained_on
from qajax.training.saving import CHECKPOINTS

log = logging.getLogger(__name__)


def open_own(folder: Path, checkpoint: str = "best") -> Model:
    return _from_run(folder, checkpoint) if (folder / RUN_MANIFEST).is_file() else _from_export(folder)


def stored_threshold(manifest: dict[str, Any], path: Path) -> float:
    threshold = manifest.get("threshold", "missing")
    if threshold is not None and type(threshold) not in (int, float):
        raise QajaxError(f"{path}: threshold must be a number or null, but is {threshold}.")
    return from_json(threshold)


def _from_export(folder: Path) -> Model:
    path = folder / EXPORT_MANIFEST
    manifest, config = read_manifest(path), read_recipe(folder)
    threshold, calibrations = stored_threshold(manifest, path), read_calibrations(folder)
    verify_files(folder, manifest)
    params, tokenizer = restore_tree(folder / "params", param_shapes(config)), read_own_tokenizer(folder, config)
    can_answer = bool(manifest.get("can_answer", True))
    return Model(config, params, tokenizer, threshold, calibrations, can_answer, read_trained_on(folder))


def _from_run(folder: Path, checkpoint: str) -> Model:
    manifest = read_manifest(folder / RUN_MANIFEST)
    if not (folder / CHECKPOINTS).is_dir():
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    verify_files(folder, manifest)
    config = read_recipe(folder)
    checkpoints, like = Checkpoints(folder / CHECKPOINTS), {"params": param_shapes(config)}
    step, *spares = _choose_steps(folder, checkpoints, checkpoint)
    while spares and (damage := checkpoints.damage(step)):
        log.warning(f"The checkpoint of step {step} is damaged, so step {spares[0]}'s is used. {damage}")
        step, *spares = spares
    trees, record = checkpoints.restore(step, like)

    model = Model(
        config, trees["params"], read_own_tokenizer(folder, config), trained_on=read_trained_on(folder, step > 0)
    )
    return _as_tuned(model, folder, step, record["validation"]) if isinstance(config.model, ReaderConfig) else model


def _as_tuned(model: Model, folder: Path, step: int, validation: dict[str, Any] | None) -> Model:
    config, abstains = model.config, model.config.reader.abstains
    threshold = from_json(validation["threshold"]) if validation else untuned_threshold(config)
    if validation and "answerability_weight" in validation:
        config = load_config(config, {"decoding.answerability_weight": validation["answerability_weight"]})
    if abstains and validation is None:
        log.warning(f"{folder}: no threshold had been tuned by step {step}, so 0 is used.")
    elif abstains and validation and validation["step"] != step:
        log.warning(f"{folder}: step {step} has no threshold of its own, so step {validation['step']}'s is used.")
    return replace(model, config=config, threshold=threshold)


def _choose_steps(folder: Path, checkpoints: Checkpoints, checkpoint: str) -> list[int]:
    """In order of preference."""
    steps = checkpoints.steps()
    if not steps:
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    choices = {"best": checkpoints.ranked_steps(), "latest": steps[::-1]} | {str(step): [step] for step in steps}
    if checkpoint not in choices:
        raise QajaxError(f"{folder}: no checkpoint {quoted(checkpoint)}. Choose from {', '.join(choices)}.")
    return choices[checkpoint]
