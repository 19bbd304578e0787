"""The rules for a run's folder: when it may be started, resumed or replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from qajax.checkpoint import Checkpoints
from qajax.config import flatten
from qajax.errors import QajaxError, first_few
from qajax.models.gpt import GPTConfig
from qajax.models.pretrained_reader import PretrainedReaderConfig
from qajax.recipe import Recipe, load_config
from qajax.saved.folder import TOKENIZER_FILES, holds, read_recipe, remove
from qajax.saved.manifests import RUN_MANIFEST, read_manifest
from qajax.training.metric_log import METRICS
from qajax.training.saving import CHECKPOINTS

RESULT, PREDICTIONS = "result.json", "predictions.jsonl"

# These leave the mathematics alone.
_FREE_ON_RESUME = {
    "description",
    "train.micro_batch_size",
    "train.remat",
    "train.checkpoint_every",
    "train.log_every",
    "train.tensorboard",
}
_WAY_OUT = "Choose another --out, or pass --overwrite to replace that run."
# The result and the recipe go first, so that a half-cleared folder is neither finished nor resumable.
_CONTENTS = (
    RESULT,
    "config.yaml",
    CHECKPOINTS,
    PREDICTIONS,
    METRICS,
    "tensorboard",
    *TOKENIZER_FILES,
)


def can_resume(folder: Path, overwrite: bool) -> bool:
    """Whether `folder` holds a run to go on with. An error if it holds anything else that would be lost."""
    if not holds(folder, RUN_MANIFEST, "run") or overwrite:
        return False
    if (folder / "config.yaml").is_file():
        return True
    if (folder / CHECKPOINTS).exists() or (folder / RESULT).exists():
        raise QajaxError(f"{folder}: holds a run without its config.yaml, so its recipe is unknown. {_WAY_OUT}")
    return False


def has_checkpoint(folder: Path) -> bool:
    checkpoints = Checkpoints(folder / CHECKPOINTS)
    return any(not checkpoints.damage(step) for step in reversed(checkpoints.steps()))


def recipe_to_resume(folder: Path, config: Recipe, is_loaded: bool = True) -> Recipe:
    """`config` pinned to the commit that the run began with. An error if it is not the run's recipe.

    Until its model `is_loaded`, the keys that loading fills in are not compared.
    """
    stored = read_recipe(folder)
    asked, began = config.model, stored.model
    # Surgery may yet add blocks to an encoder that is given, and a decoder may yet get its vocabulary.
    unsettled = [key for key in asked.filled_keys if getattr(asked, key) is None or key in ("encoder", "decoder")]
    ignored = () if is_loaded else tuple(f"model.{key}." for key in unsettled)
    # A branch or a tag was stored as the commit that it pointed to.
    if (
        isinstance(asked, PretrainedReaderConfig | GPTConfig)
        and isinstance(began, PretrainedReaderConfig | GPTConfig)
        and asked.pretrained == began.pretrained
        and asked.revision in (None, read_manifest(folder / RUN_MANIFEST)["requested_revision"])
    ):
        config = load_config(config, {"model.revision": began.revision})

    before, now = flatten(stored.model_dump(mode="json")), flatten(config.model_dump(mode="json"))
    # Another type of model differs in all of its keys.
    keys = before | now if asked.type == began.type else ["model.type"]
    changes = [
        f"{key} is {before.get(key)} there and {now.get(key)} here"
        for key in keys
        if before.get(key) != now.get(key) and key not in _FREE_ON_RESUME and not f"{key}.".startswith(ignored)
    ]
    if changes:
        raise QajaxError(f"{folder}: holds a run with another recipe: {first_few(changes)}. {_WAY_OUT}")
    return config


def check_same_start(folder: Path, init_sha256: str | None) -> None:
    if read_manifest(folder / RUN_MANIFEST)["init_sha256"] != init_sha256:
        raise QajaxError(f"{folder}: holds a run that began from other parameters (`init`). {_WAY_OUT}")


def check_same_data(folder: Path, data: dict[str, Any]) -> None:
    for split, before in read_manifest(folder / RUN_MANIFEST)["data"].items():
        if any(value != data[split][key] for key, value in before.items() if key.endswith("sha256")):
            raise QajaxError(f"{before['source']}: has changed since the run in {folder} began. {_WAY_OUT}")


def clear(folder: Path) -> None:
    """Removes a run's files, and none that the user put beside them."""
    for name in _CONTENTS:
        remove(folder / name)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise QajaxError(f"{folder}: another process is training in this folder.") from None
    except OSError as error:
        raise QajaxError(f"{folder}: cannot be written: {error.strerror}.") from None
    with lock:
        yield
