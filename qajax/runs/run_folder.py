"""Decides whether a run may be started, resumed or replaced in a folder."""

from typing import Any

from qajax.checkpoint import Checkpoints
from qajax.config import Config, covers, differences, flatten
from qajax.errors import QajaxError, first_few
from qajax.files.store import Store, open_store
from qajax.model import Model
from qajax.params import fingerprint
from qajax.recipe import Recipe
from qajax.runs.start import pretrained_fingerprint
from qajax.storage.folder import METADATA_FILES, read_recipe
from qajax.storage.manifests import RECIPE_FILE, RUN_MANIFEST, has_manifest, read_manifest, refuse_downloaded
from qajax.storage.report_files import remove_report
from qajax.tasks.distillation.teacher import TEACHER_OUTPUTS
from qajax.training.metric_log import METRICS_FILE, TENSORBOARD
from qajax.training.saving import CHECKPOINTS
from qajax.training.trackers import CURVE_FILE

RESULT, PREDICTIONS = "result.json", "predictions.jsonl"

# These keys may change when a run resumes, because they do not change what training computes.
_FREE_ON_RESUME = {
    "description",
    "train.micro_batch_size",
    "train.remat",
    "train.checkpoint_every",
    "train.log_every",
    "train.tensorboard",
    "train.trackers",
}
_WAY_OUT = "Choose another --out, or pass --overwrite to replace that run."
# The result and the recipe go first, so that a half-cleared folder is neither finished nor resumable.
_CONTENTS = (
    RESULT,
    RECIPE_FILE,
    CHECKPOINTS,
    PREDICTIONS,
    METRICS_FILE,
    TENSORBOARD,
    CURVE_FILE,
    TEACHER_OUTPUTS,
    *METADATA_FILES,
)


def can_resume(folder: Store, overwrite: bool) -> bool:
    """Says whether `folder` holds a run to resume. It is an error if it holds anything else that would be lost."""
    refuse_downloaded(folder)
    if not has_manifest(folder, RUN_MANIFEST, "run") or overwrite:
        return False
    if (folder / RECIPE_FILE).is_file():
        return True
    if (folder / CHECKPOINTS).exists() or (folder / RESULT).exists():
        raise QajaxError(f"{folder}: holds a run without its config.yaml, so its recipe is unknown. {_WAY_OUT}")
    return False


def progress_in(folder: Store) -> list[int]:
    """Returns the latest saved step of the run in `folder` and whether it is finished, or [] without a run."""
    if not (folder / RUN_MANIFEST).is_file():
        return []
    return [max(Checkpoints(folder / CHECKPOINTS).steps(), default=0), (folder / RESULT).is_file()]


def has_checkpoint(folder: Store) -> bool:
    checkpoints = Checkpoints(folder / CHECKPOINTS)
    return any(not checkpoints.damage(step) for step in reversed(checkpoints.steps()))


def check_same_run(
    folder: Store, config: Recipe, fingerprints: dict[str, Any], data: dict[str, Any] | None = None
) -> None:
    """Checks that the run in `folder` began with this recipe, start and data.

    Without the summary `data`, nothing has been loaded yet, and the keys that loading fills in are not compared.
    """
    check_same_recipe(folder, config, is_loaded=False)
    check_same_start(folder, config, fingerprints)
    if data:
        check_same_data(folder, data)
        check_same_recipe(folder, config, is_loaded=True)


def check_same_recipe(folder: Store, config: Recipe, is_loaded: bool) -> None:
    stored = read_recipe(folder)
    asked, began = config.model, stored.model
    # Loading may still change a section that the recipe gives: surgery adds blocks, and a tokenizer sets its size.
    unsettled = [key for key in asked.filled_keys if isinstance(getattr(asked, key), Config | None)]
    ignored = () if is_loaded else [f"model.{key}" for key in unsettled]
    before, now = flatten(stored.model_dump(mode="json")), flatten(config.model_dump(mode="json"))
    # Another type of model differs in all of its keys.
    keys = before | now if asked.type == began.type else ["model.type"]
    if changes := differences(before, now, [key for key in keys if not covers([*_FREE_ON_RESUME, *ignored], key)]):
        raise QajaxError(f"{folder}: holds a run with another recipe: {changes}. {_WAY_OUT}")


def start_fingerprints(config: Recipe, init: Model | None) -> dict[str, Any]:
    """Returns the hashes that identify a run's starting weights and the user's own code, for its manifest."""
    return {
        "init_sha256": fingerprint(init.params) if init else None,
        "pretrained_sha256": None if init else pretrained_fingerprint(config),
        **config.own_code("model", "loss", "optimizer"),
    }


def check_same_start(folder: Store, config: Recipe, fingerprints: dict[str, Any]) -> None:
    """Checks `fingerprints` against those that the run in `folder` has recorded."""
    stored = fingerprints | read_manifest(folder / RUN_MANIFEST)
    if not (key := next((key for key, value in fingerprints.items() if stored[key] != value), None)):
        return
    section, teacher = key.partition("_")[0], " with ".join(config.distill.teacher)
    if section == "init":
        raise QajaxError(f"{folder}: holds a run that began from other parameters (`init`). {_WAY_OUT}")
    if key == "teacher_settings":
        pairs = zip(stored[key], fingerprints[key], strict=True)
        names = [name for then, now in pairs for name in then | now if then.get(name) != now.get(name)]
        change = f"{teacher}: its {first_few(names)} changed"
    elif section in ("teacher", "pretrained"):
        change = f"{teacher if section == 'teacher' else config.model.pretrained}: its weights have changed"
    else:
        change = f"{section}.type={getattr(config, section).type}: its code has changed"
    raise QajaxError(f"{change} since the run in {folder} began. {_WAY_OUT}")


def check_sources_are_elsewhere(folder: Store, config: Recipe, init: Model | None) -> None:
    start = [config.model.pretrained] if config.model.pretrained and not init else []
    for key, names in (("model.pretrained", start), ("distill.teacher", config.distill.teacher)):
        if any(open_store(name).full_name() == folder.full_name() for name in names):
            raise QajaxError(f"{folder}: is also {key}, which a run cannot replace. Choose another --out.")


def check_same_data(folder: Store, data: dict[str, Any]) -> None:
    for split, before in read_manifest(folder / RUN_MANIFEST)["data"].items():
        if any(value != data[split][key] for key, value in before.items() if key.endswith("sha256")):
            raise QajaxError(f"{before['source']}: has changed since the run in {folder} began. {_WAY_OUT}")


def clear(folder: Store) -> None:
    """Removes a run's files, and none that the user put beside them."""
    remove_report(folder)
    for name in _CONTENTS:
        (folder / name).delete()
