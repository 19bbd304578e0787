"""Opens the model in a run folder or an Orbax export, or the ensemble in an export."""

import logging
from pathlib import Path
from typing import Any

from qajax.checkpoint import Checkpoints, restore_tree
from qajax.ensemble import Ensemble
from qajax.errors import QajaxError, quoted
from qajax.kinds import kind_of
from qajax.metrics.threshold import from_json
from qajax.model import Model
from qajax.storage.folder import read_recipe
from qajax.storage.manifests import (
    EXPORT_MANIFEST,
    RUN_MANIFEST,
    member_folders,
    read_calibrations,
    read_manifest,
    refuse_ensemble,
    verify_files,
)
from qajax.storage.trained_on import read_trained_on
from qajax.training.saving import CHECKPOINTS

log = logging.getLogger(__name__)


def open_saved(folder: Path, checkpoint: str = "best") -> Model:
    return _from_run(folder, checkpoint) if (folder / RUN_MANIFEST).is_file() else _from_export(folder)


def open_ensemble(folder: Path) -> Ensemble:
    """Opens an ensemble's export. Its manifest has the checksums of the members' manifests, which have the rest."""
    manifest, members = read_manifest(folder / EXPORT_MANIFEST), member_folders(folder)
    verify_files(folder, manifest)
    if {*manifest.get("sha256", ())} != {(each / EXPORT_MANIFEST).relative_to(folder).as_posix() for each in members}:
        raise QajaxError(f"{folder / EXPORT_MANIFEST}: is damaged: its checksums are not those of its members.")
    return Ensemble(tuple(map(_from_export, members)), read_calibrations(folder))


def stored_threshold(manifest: dict[str, Any], path: Path) -> float:
    threshold = manifest.get("threshold", "missing")
    if threshold is not None and type(threshold) not in (int, float):
        raise QajaxError(f"{path}: threshold must be a number or null, but is {threshold}.")
    return from_json(threshold)


def _from_export(folder: Path) -> Model:
    refuse_ensemble(folder)
    path = folder / EXPORT_MANIFEST
    manifest, config = read_manifest(path), read_recipe(folder)
    threshold, calibrations = stored_threshold(manifest, path), read_calibrations(folder)
    verify_files(folder, manifest)
    kind = kind_of(config)
    params, tokenizer = restore_tree(folder / "params", kind.param_shapes(config)), kind.read_tokenizer(folder)
    can_answer = bool(manifest.get("can_answer", True))
    return Model(config, params, tokenizer, threshold, calibrations, can_answer, read_trained_on(folder, manifest))


def _from_run(folder: Path, checkpoint: str) -> Model:
    manifest = read_manifest(folder / RUN_MANIFEST)
    if not (folder / CHECKPOINTS).is_dir():
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    verify_files(folder, manifest)
    config = read_recipe(folder)
    kind = kind_of(config)
    checkpoints, like = Checkpoints(folder / CHECKPOINTS), {"params": kind.param_shapes(config)}
    step, *spares = _choose_steps(folder, checkpoints, checkpoint)
    while spares and (damage := checkpoints.damage(step)):
        log.warning(f"The checkpoint of step {step} is damaged, so step {spares[0]}'s is used. {damage}")
        step, *spares = spares
    trees, record = checkpoints.restore(step, like)

    trained_on = read_trained_on(folder, manifest, step > 0)
    model = Model(config, trees["params"], kind.read_tokenizer(folder), trained_on=trained_on)
    return kind.with_validation(model, record["validation"], step, folder)


def _choose_steps(folder: Path, checkpoints: Checkpoints, checkpoint: str) -> list[int]:
    """Returns the steps to try for `checkpoint`. The first is preferred, and the rest stand in if it is damaged."""
    steps = checkpoints.steps()
    if not steps:
        raise QajaxError(f"{folder}: the run has no checkpoint yet.")
    choices = {"best": checkpoints.ranked_steps(), "latest": steps[::-1]} | {str(step): [step] for step in steps}
    if checkpoint not in choices:
        raise QajaxError(f"{folder}: no checkpoint {quoted(checkpoint)}. Choose from {', '.join(choices)}.")
    return choices[checkpoint]
