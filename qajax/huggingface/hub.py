"""Finds a Hugging Face checkpoint, on disk or on the Hub, and reads its tensors."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub.utils
import ml_dtypes  # noqa: F401  (teaches NumPy the bf16 that some checkpoints are stored in)
import numpy as np
import safetensors
import safetensors.numpy

from qajax.errors import QajaxError, first_line
from qajax.files import local_path, read_json
from qajax.progress_bars import hiding_download_bars

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_WANTED = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "spiece.model",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "model*.safetensors",
    _SHARD_INDEX,
    "qajax.json",
    "trained_on.json",
]


class Snapshot(NamedTuple):
    """A checkpoint's local folder, with the Hub name or path that it was requested by."""

    name: str
    folder: Path
    revision: str | None
    """The Hub commit; None for a local folder."""


class _DownloadBar(huggingface_hub.utils.tqdm):
    """A download progress bar that shows only on a terminal, and is erased so that a cached model leaves no line."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"leave": False, "disable": None})


def fetch(name: str, revision: str | None = None, weights: bool = True) -> Snapshot:
    """Returns the checkpoint in the folder `name`, or else downloads it from the Hub, with or without its weights."""
    folder = local_path(name)
    if folder.is_dir():
        snapshot = Snapshot(name, folder, None)
    elif folder.exists():
        raise QajaxError(f"{name}: is a file. A model is a folder or a Hub name.")
    elif not _HUB_NAME.fullmatch(name):
        raise QajaxError(f"{name}: no such folder.")
    else:
        wanted = [pattern for pattern in _WANTED if weights or "safetensors" not in pattern]
        try:
            with hiding_download_bars(huggingface_hub.utils):
                folder = Path(
                    huggingface_hub.snapshot_download(
                        name, revision=revision, allow_patterns=wanted, tqdm_class=_DownloadBar
                    )
                )
        except Exception as error:  # HTTP, offline and cache errors share no narrower base.
            raise QajaxError(
                f"{name}: there is no such folder, and no model of that name could be fetched from the "
                f"Hugging Face Hub: {first_line(error)}"
            ) from error
        snapshot = Snapshot(name, folder, folder.name)
    if not (folder / "config.json").is_file():
        raise QajaxError(f"{name}: not a model: it holds no config.json, as a Hugging Face checkpoint would.")
    return snapshot


def read_tensors(snapshot: Snapshot) -> dict[str, np.ndarray]:
    folder = snapshot.folder
    if (folder / _WEIGHTS).is_file():
        files = [_WEIGHTS]
    elif (folder / _SHARD_INDEX).is_file():
        match read_json(folder / _SHARD_INDEX):
            case {"weight_map": dict(shard_of)}:
                files = sorted(set(map(str, shard_of.values())))
            case _:
                raise QajaxError(f'{folder / _SHARD_INDEX}: has no "weight_map".')
    else:
        raise QajaxError(
            f"{snapshot.name}: has no {_WEIGHTS}. Pickled weights (.bin) can run code, so they are never "
            "opened. If you trust them, convert them with transformers: from_pretrained, then save_pretrained."
        )
    tensors: dict[str, np.ndarray] = {}
    for file in files:
        try:
            tensors |= safetensors.numpy.load_file(folder / file)
        except (safetensors.SafetensorError, OSError) as error:
            raise QajaxError(f"{folder / file}: the weights cannot be read: {first_line(error)}") from error
    return tensors
