"""Resolves a recipe: fills in, once and in this order, every key that it leaves open.

1. The run that it resumes gives the keys that were settled when that began.
2. The starting model gives its architecture, and the defaults of `windows` and `decoding`.
3. The data gives a classifier's labels, and the checkpoint or the vocabulary gives the model's sizes.
4. The labels give the limits on answers and questions, and surgery gives the blocks.

Kinds only report what they find. The layers below are given their own section of the result, or plain values.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from qajax.config import covers, flatten
from qajax.data.batching.label_limits import LABEL_KEYS
from qajax.data.splits import Splits
from qajax.files.store import Store
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.recipe import Recipe, load_config
from qajax.runs import run_folder
from qajax.runs.start import completed_from_start, load_data, starting_model
from qajax.runs.teacher import teacher_fingerprint, teacher_of
from qajax.storage.folder import METADATA_FILES, read_recipe
from qajax.storage.manifests import RUN_MANIFEST, read_manifest, verify_files
from qajax.storage.migrate import OldDefaults
from qajax.surgery import apply_surgery, recipe_key
from qajax.tasks.distillation.teacher import Teacher


class Resolved(NamedTuple):
    model: Model
    """The starting model. Its `config` is the recipe with nothing left open."""
    splits: Splits[Any]
    teacher: Teacher | None
    fingerprints: dict[str, Any]
    """The hashes that identify the starting weights, the teacher and the user's own code."""


def resolve(config: Recipe, init: Model | None = None, resumed: Store | None = None) -> Resolved:
    """Loads the data and the starting model. It is an error if the run in `resumed` began in any other way."""
    config = load_config(config, settled_keys(resumed, config, init)) if resumed else config
    limits, config = open_limits(config), completed_from_start(config, init)
    kind, fingerprints, tokenizer = kind_of(config), run_folder.start_fingerprints(config, init), None
    if resumed:  # What can be compared already is, since loading is slow.
        run_folder.check_same_run(resumed, config, fingerprints)
        verify_files(files := resumed.read(*METADATA_FILES), read_manifest(resumed / RUN_MANIFEST))
        tokenizer = kind.read_tokenizer(files)

    config, splits = load_data(config)
    teacher = teacher_of(config)
    model = starting_model(config, init, splits.train, tokenizer)
    model = replace(model, config=load_config(model.config, kind.keys_from_labels(model, splits, limits)))
    # If the recipe of `init` records the same surgery, `qajax.load` or an earlier run has applied it already.
    if init is None or init.config.surgery != config.surgery:
        # A resumed run restores a checkpoint, so it needs the starting weights only if it scores them at the end.
        needs_weights = not (resumed and run_folder.has_checkpoint(resumed)) or kind.scores_start(model)
        model = apply_surgery(model, config.surgery, recipe_key(config.seed) if needs_weights else None)

    fingerprints |= teacher_fingerprint(teacher)
    if resumed:
        run_folder.check_same_run(resumed, model.config, fingerprints, splits.summary())
    return Resolved(model, splits, teacher, fingerprints)


def open_limits(config: Recipe) -> list[str]:
    """Returns the dotted keys that the recipe leaves to its labels."""
    given = flatten(config.model_dump(exclude_unset=True))
    return [key for key in LABEL_KEYS if key not in given and not covers(config.model.unused_keys, key)]


def settled_keys(folder: Store, config: Recipe, init: Model | None) -> dict[str, Any]:
    """Returns the values with which the run in `folder` goes on, for the dotted keys that `config` leaves open.

    A key is open if it follows the data, a branch on the Hub, or a default that the run's release did not have.
    """
    manifest, began = read_manifest(folder / RUN_MANIFEST), flatten(read_recipe(folder).model_dump(mode="json"))
    settled = {
        key: began[key] for key in open_limits(config) if key in manifest.get("open_limits", ()) and key in began
    }
    if config.train.evaluations == "auto":
        settled["train.evaluations"] = began["train.evaluations"]
    if config.data.unanswerable_rate == "auto":
        settled["data.unanswerable_rate"] = began.get("data.unanswerable_rate")
    settled |= old_defaults(manifest["old_defaults"], config, init)
    if (
        "model.revision" in began
        and kind_of(config).starts_from_hub
        and config.model.pretrained == began["model.pretrained"]
        and config.revision in (None, manifest["requested_revision"])
    ):
        settled["model.revision"] = began["model.revision"]
    return settled


def old_defaults(old: OldDefaults | None, config: Recipe, init: Model | None = None) -> dict[str, Any]:
    """Returns the values that the defaults `old` give to the dotted keys that `config` leaves unset or at `auto`."""
    if old is None:
        return {}
    then = completed_from_start(config, init) if old.follows_start else config
    values = flatten({"data": old.data, **then.model_dump(include={"windows", "decoding"})})
    given = flatten(config.model_dump(exclude_unset=True))
    fixed = [*(key for key, value in given.items() if value != "auto"), *config.model.unused_keys]
    return {key: value for key, value in values.items() if not covers(fixed, key)}
