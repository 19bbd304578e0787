"""The rules for a run's folder: when it may be started, resumed or replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from qajax.config import flatten
from qajax.errors import QajaxError, first_few
from qajax.models.retro_reader import RetroReaderConfig
from qajax.recipe import Recipe, load_config
from qajax.saved.folder import RUN_MANIFEST, TOKENIZER_FILES, holds, read_manifest, read_recipe, remove
from qajax.training.loop import CHECKPOINTS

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
    "metrics.jsonl",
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


def recipe_to_resume(folder: Path, config: Recipe) -> Recipe:
    """`config` pinned to the model that the run began with. An error if it is not the run's recipe."""
    stored = read_recipe(folder)
    asked, began = config.model, stored.model
    if isinstance(asked, RetroReaderConfig) and isinstance(began, RetroReaderConfig) and asked.name == began.name:
        unresolved = [key for key in ("revision", "encoder") if getattr(asked, key) is None]
        # A branch or a tag was stored as the commit that it pointed to.
        if asked.revision == read_manifest(folder / RUN_MANIFEST)["requested_revision"]:
            unresolved.append("revision")
        config = load_config(config, {"model": began.model_dump(include=set(unresolved))})

    before, now = flatten(stored.model_dump(mode="json")), flatten(config.model_dump(mode="json"))
    if now.get("model.no_answer") is None:  # The data decides it, and has not been read yet.
        now.pop("model.no_answer", None)
    changes = [
        f"{key} is {before[key]} there and {now[key]} here"
        for key in before
        if key in now and before[key] != now[key] and key not in _FREE_ON_RESUME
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
