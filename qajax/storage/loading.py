"""Opens a model by its name: a run folder, an export, a Hugging Face folder or a Hub name. A list makes an ensemble.

JAX is imported only once a model turns out to need it, since an ONNX export runs without it.
"""

import importlib.util
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qajax.ensemble import Ensemble, Member, as_one
from qajax.errors import QajaxError, quoted
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.model import Model
from qajax.onnx.model import OnnxModel
from qajax.storage.manifests import (
    EXPORT_MANIFEST,
    MEMBERS,
    RUN_MANIFEST,
    is_onnx,
    is_run_or_export,
    member_folders,
    read_calibrations,
    read_manifest,
    verify_files,
)
from qajax.storage.onnx_folders import open_onnx_reader
from qajax.storage.peek import task_of

Source = PathLike | Member | Ensemble | Sequence[PathLike | Member | Ensemble]
"""A model or its name, or a list of them, which makes an ensemble."""


def open_model(
    source: PathLike,
    checkpoint: str | int = "best",
    *,
    must_answer: bool = False,
    revision: str | None = None,
    token: str | bool | None = None,
    tokenizer: Any = None,
) -> Model:
    """Opens the model in a run folder, an export, a Hugging Face folder or a Hub repository.

    `checkpoint` chooses within a run folder. `must_answer` refuses a Hugging Face encoder without a span head.
    `revision` and `token` are passed to the Hub. `tokenizer` takes the place of the model's own.
    """
    folder = open_store(source)
    if "jax" not in sys.modules and not importlib.util.find_spec("jax"):
        raise QajaxError(
            f"{source}: {'is not the folder of an ONNX export' if folder.exists() else 'no such folder'}. The slim "
            "install runs only what `qajax export --format onnx` has written with the full one."
        )
    from qajax.storage.pretrained import open_pretrained
    from qajax.storage.saved_models import open_saved

    if checkpoint != "best" and not (folder / RUN_MANIFEST).is_file():
        raise QajaxError(f"{source}: is not a run folder, so it has no checkpoint {quoted(checkpoint)} to choose.")
    if is_run_or_export(folder):
        model = open_saved(folder, str(checkpoint))
        return replace(model, tokenizer=tokenizer) if tokenizer else model
    return open_pretrained(str(source), revision, token, tokenizer, must_answer)


def open_models(source: Source, checkpoint: str | int = "best", **options: Any) -> Member | Ensemble:
    """Opens a model or an ensemble's export, or makes an ensemble of a list. What is already open is taken as it is.

    In a list, `checkpoint` chooses within each run folder. `options` are `open_model`'s.
    """
    if isinstance(source, Member | Ensemble):
        return source
    if isinstance(source, list | tuple):
        return _open_list(source, checkpoint, options)
    if not isinstance(source, str | os.PathLike):
        raise QajaxError(f"A model must be a name, a folder, a Model or a list of them, not {quoted(source)}.")
    if checkpoint == "best" and member_folders(open_store(source)):
        return _open_ensemble(open_store(source))
    if checkpoint == "best" and is_onnx(open_store(source)):
        return open_onnx_reader(open_store(source))
    return open_model(source, checkpoint, **options)


def load_trained(source: Source, checkpoint: str | int = "best") -> Member | Ensemble:
    """Opens a model or an ensemble like `open_models`, but refuses a Hugging Face encoder that has no span head."""
    return open_models(source, checkpoint, must_answer=True)


def is_run(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and (open_store(source) / RUN_MANIFEST).is_file()


def has_onnx(source: Source) -> bool:
    """Says whether any of the models is an ONNX export, without opening it."""
    if isinstance(source, list | tuple):
        return any(map(has_onnx, source))
    if isinstance(source, str | os.PathLike):
        return any(map(is_onnx, member_folders(open_store(source)) or [open_store(source)]))
    return any(isinstance(member, OnnxModel) for member in getattr(source, "members", ()))


def _open_ensemble(folder: Store) -> Ensemble:
    """Opens an ensemble's export. Its manifest has the checksums of the members' manifests, which have the rest."""
    manifest, members = read_manifest(folder / EXPORT_MANIFEST), member_folders(folder)
    verify_files(folder.read(), manifest)
    if {*manifest.get("sha256", ())} != {f"{MEMBERS}/{number}/{EXPORT_MANIFEST}" for number in range(len(members))}:
        raise QajaxError(f"{folder / EXPORT_MANIFEST}: is damaged: its checksums are not those of its members.")
    return Ensemble(tuple(map(_open_member, members)), read_calibrations(folder))


def _open_member(folder: Store) -> Member:
    if is_onnx(folder):
        return open_onnx_reader(folder)
    from qajax.storage.saved_models import open_saved

    return open_saved(folder)


def _open_list(sources: Sequence[Source], checkpoint: str | int, options: dict[str, Any]) -> Member | Ensemble:
    if not sources:
        raise QajaxError("The list of models is empty.")
    if len(sources) == 1:
        return open_models(sources[0], checkpoint, **options)
    if checkpoint != "best" and not any(map(is_run, sources)):
        raise QajaxError(
            f"None of the models is a run folder, so there is no checkpoint {quoted(checkpoint)} to choose."
        )
    opened = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and task_of(os.fspath(source)) != "span_qa":
            raise QajaxError(f"{source}: is a GPT, and an ensemble takes only models that answer questions.")
        opened.append(open_models(source, checkpoint if is_run(source) else "best", **options | {"must_answer": True}))
    return as_one(opened)
