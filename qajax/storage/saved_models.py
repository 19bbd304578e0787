"""Opens the model in a run folder or an Orbax export."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from qajax.checkpoint import Checkpoints, restore_tree
from qajax.errors import QajaxError, quoted
from qajax.files.store import Store
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.params import Params
from qajax.recipe import Recipe, load_config
from qajax.storage.folder import METADATA_FILES, read_recipe
from qajax.storage.manifests import (
    EXPORT_MANIFEST,
    RUN_MANIFEST,
    read_calibrations,
    read_manifest,
    refuse_downloaded,
    require_recipe,
    stored_threshold,
    verify_files,
)
from qajax.storage.migrate import find_trained_on
from qajax.storage.trained_on import read_trained_on
from qajax.training.saving import CHECKPOINTS

log = logging.getLogger(__name__)


def open_saved(folder: Store, checkpoint: str = "best") -> Model:
    return _from_run(folder, checkpoint) if (folder / RUN_MANIFEST).is_file() else _from_export(folder)


def _from_export(folder: Store) -> Model:
    require_recipe(folder)
    path = folder / EXPORT_MANIFEST
    manifest, config = read_manifest(path), read_recipe(folder)
    threshold, calibrations = stored_threshold(manifest, path), read_calibrations(folder)
    verify_files(files := folder.read(), manifest)
    params = restore_tree(files / "params", kind_of(config).param_shapes(config.model))
    model = _model(config, params, files, read_trained_on(files, manifest))
    can_answer = bool(manifest.get("can_answer", True))
    return replace(model, threshold=threshold, calibrations=calibrations, can_answer=can_answer)


def _from_run(folder: Store, checkpoint: str) -> Model:
    refuse_downloaded(folder)
    manifest, checkpoints = read_manifest(folder / RUN_MANIFEST), Checkpoints(folder / CHECKPOINTS)
    steps = _choose_steps(folder, checkpoints, checkpoint)
    verify_files(files := folder.read(*METADATA_FILES), manifest)
    config = read_recipe(folder)
    kind = kind_of(config)
    like = {"params": kind.param_shapes(config.model)}
    while not (restored := _first_whole(checkpoints, steps, like)):
        steps = _choose_steps(folder, checkpoints, checkpoint)
    step, trees, record = restored
    threshold, keys = kind.fitted(config.model, record["validation"], step, str(folder))
    model = _model(load_config(config, keys), trees["params"], files, read_trained_on(files, manifest, step > 0))
    return replace(model, threshold=threshold)


def _first_whole(checkpoints: Checkpoints, steps: list[int], like: dict[str, Any]) -> tuple[int, Any, Any] | None:
    """Returns the first undamaged step with its trees and record, or None if a run in progress deleted it meanwhile."""
    step, *spares = steps
    if not (damage := spares and checkpoints.damage(step, *like)):
        try:
            return step, *checkpoints.restore(step, like)
        except QajaxError:
            if step in checkpoints.steps():
                raise
    if step not in checkpoints.steps():
        return None
    log.warning(f"The checkpoint of step {step} is damaged, so step {spares[0]}'s is used. {damage}")
    return _first_whole(checkpoints, spares, like)


def _model(config: Recipe, params: Params, files: Path, trained_on: frozenset[str] | None) -> Model:
    tokenizer, find = kind_of(config).read_tokenizer(files), partial(find_trained_on, config.data)
    return Model(config, params, tokenizer, trained_on=trained_on, find_trained_on=find)


def _choose_steps(folder: Store, checkpoints: Checkpoints, checkpoint: str) -> list[int]:
    """Returns the steps to try for `checkpoint`. The first is preferred, and the rest stand in if it is damaged."""
    steps = checkpoints.steps()
    if not steps:
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    choices = {"best": checkpoints.ranked_steps(), "latest": steps[::-1]} | {str(step): [step] for step in steps}
    if checkpoint not in choices:
        raise QajaxError(f"{folder}: no checkpoint {quoted(checkpoint)}. Choose from {', '.join(choices)}.")
    return choices[checkpoint]
