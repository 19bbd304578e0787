"""Finds a Hugging Face checkpoint, on disk, in a bucket or on the Hub, and reads its tensors."""

import fnmatch
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub.utils
import ml_dtypes  # noqa: F401  (teaches NumPy the bf16 that some checkpoints are stored in)
import numpy as np
import safetensors
import safetensors.numpy

from qajax.errors import QajaxError, first_line, whole_message
from qajax.files.reading import cache_folder, read_json, read_text
from qajax.files.store import LocalStore, open_store
from qajax.files.writing import write_text
from qajax.huggingface.tokenizer import TOKENIZER_FILES
from qajax.terminal.progress_bars import hiding_download_bars

log = logging.getLogger(__name__)

Token = str | bool | None
"""An access token for the Hub. None takes the stored one, and False sends none."""

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_ANY_WEIGHTS, CARD_FILE = "model*.safetensors", "README.md"
_WANTED = ["config.json", CARD_FILE, *TOKENIZER_FILES, "qajax.json", "trained_on.json"]
_DISPENSABLE = (CARD_FILE, "vocab.*", "merges.txt", "*.model")
"""Files that other programs leave out of the cache, and whose absence changes no answer."""
_PINNED = {
    "deepset/roberta-base-squad2": "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "distilbert/distilbert-base-cased-distilled-squad": "564e9b582944a57a3e586bbb98fd6f0a4118db7f",
}
"""The commits of qajax's default models, so that a change on the Hub cannot change its answers."""
_CONVERTER = "SFconvertbot"
"""The Hub's own account that offers pickled weights as safetensors, in a pull request."""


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


def fetch(name: str, revision: str | None = None, weights: bool = True, token: Token = None) -> Snapshot:
    """Returns the checkpoint in the folder `name`, or else downloads it from the Hub, with or without its weights."""
    snapshot = fetch_files(name, revision, weights, token)
    if not (snapshot.folder / "config.json").is_file():
        raise QajaxError(f"{name}: not a model: it holds no config.json, as a Hugging Face checkpoint would.")
    return snapshot


def fetch_files(name: str, revision: str | None, weights: bool, token: Token) -> Snapshot:
    """Does what `fetch` does, but also takes a folder or a repository that has only a tokenizer."""
    if not isinstance(store := open_store(name), LocalStore):
        if not (names := store.list()):
            raise QajaxError(f"{name}: {'is a file. A model is a folder' if store.is_file() else 'no such folder'}.")
        # A checkpoint's folder often has the same weights in other formats too.
        wanted = [each for pattern in _wanted(weights) for each in fnmatch.filter(names, pattern)]
        return Snapshot(name, store.read("config.json", *wanted), None)
    folder = store.address
    if folder.is_dir():
        return Snapshot(name, folder, None)
    if folder.exists():
        raise QajaxError(f"{name}: is a file. A model is a folder or a Hub name.")
    if not _HUB_NAME.fullmatch(name):
        raise QajaxError(f"{name}: no such folder.")
    folder = _download(name, revision or _PINNED.get(name), weights, token)
    if weights and not any(folder.glob(_ANY_WEIGHTS)) and (converted := _converted(name, folder.name, token)):
        folder = _download(name, converted, weights, token)
    return Snapshot(name, folder, folder.name)


def _wanted(weights: bool) -> list[str]:
    return [*_WANTED, _ANY_WEIGHTS, _SHARD_INDEX] if weights else _WANTED


def _download(name: str, revision: str | None, weights: bool, token: Token) -> Path:
    wanted = _wanted(weights)
    try:
        with hiding_download_bars(huggingface_hub.utils):
            return Path(
                huggingface_hub.snapshot_download(
                    name, revision=revision, token=token, allow_patterns=wanted, tqdm_class=_DownloadBar
                )
            )
    except Exception as error:  # HTTP, offline and cache errors share no narrower base.
        # Offline, the cache may have a model that another program downloaded without its card or other small files.
        with suppress(OSError, ValueError):
            needed: dict[str, Any] = {"allow_patterns": wanted, "ignore_patterns": [*_DISPENSABLE]}
            return Path(huggingface_hub.snapshot_download(name, revision=revision, local_files_only=True, **needed))
        raise QajaxError(
            f"{name}: there is no such folder, and no model of that name could be fetched from the "
            f"Hugging Face Hub: {whole_message(error)}"
        ) from error


def _converted(name: str, commit: str, token: Token) -> str | None:
    """Returns the commit in which the Hub has added safetensors to `commit`, if there is one.

    Many older checkpoints, such as DeBERTa's, have only pickled weights on their main branch. The answer is cached, so
    that such a model also loads offline.
    """
    hub, cached = huggingface_hub.HfApi(token=token), cache_folder() / "converted" / commit
    with suppress(QajaxError):
        return read_text(cached)
    try:
        for request in hub.get_repo_discussions(name, author=_CONVERTER, discussion_type="pull_request"):
            if request.author != _CONVERTER:
                continue
            added, parent, *_ = hub.list_repo_commits(name, revision=request.git_reference)
            if parent.commit_id == commit:
                with suppress(QajaxError, OSError):
                    write_text(cached, added.commit_id)
                return added.commit_id
    except Exception as error:  # HTTP and offline errors share no narrower base.
        log.warning(f"{name}: the Hub could not be asked for these weights as safetensors: {whole_message(error)}")
    return None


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
