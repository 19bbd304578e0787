"""Opens a model by its name: a run folder, an export, a Hugging Face folder or a Hub name. A list makes an ensemble."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qajax.data.qa.overlap import unrecorded
from qajax.ensemble import Ensemble, as_one
from qajax.errors import QajaxError, quoted
from qajax.files.reading import PathLike
from qajax.files.store import open_store
from qajax.huggingface.hub import Snapshot, Token
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.recipe import Recipe, load_config
from qajax.storage.manifests import (
    RUN_MANIFEST,
    SETTINGS_FILE,
    is_run_or_export,
    member_folders,
    read_export_settings,
    verify_files,
)
from qajax.storage.peek import checkpoint_recipe, snapshot_of, task_of
from qajax.storage.saved_models import open_ensemble, open_saved, stored_threshold
from qajax.storage.trained_on import read_trained_on

Source = PathLike | Model | Ensemble | Sequence[PathLike | Model | Ensemble]
"""A model or its name, or a list of them, which makes an ensemble."""


def open_model(
    source: PathLike,
    checkpoint: str | int = "best",
    *,
    must_answer: bool = False,
    revision: str | None = None,
    token: Token = None,
    tokenizer: Any = None,
) -> Model:
    """Opens the model in a run folder, an export, a Hugging Face folder or a Hub repository.

    `checkpoint` chooses within a run folder. `must_answer` refuses a Hugging Face encoder without a span head.
    `revision` and `token` are passed to the Hub. `tokenizer` takes the place of the model's own.
    """
    folder = open_store(source)
    if checkpoint != "best" and not (folder / RUN_MANIFEST).is_file():
        raise QajaxError(f"{source}: is not a run folder, so it has no checkpoint {quoted(checkpoint)} to choose.")
    if is_run_or_export(folder):
        model = open_saved(folder, str(checkpoint))
        return replace(model, tokenizer=tokenizer) if tokenizer else model
    snapshot = snapshot_of(str(source), revision, token=token)
    return open_checkpoint(load_config(Recipe(), checkpoint_recipe(snapshot)), snapshot, tokenizer, must_answer)


def open_checkpoint(config: Recipe, snapshot: Snapshot, tokenizer: Any = None, must_answer: bool = False) -> Model:
    """Opens a Hugging Face checkpoint as the recipe's model. If qajax exported it, its stored settings are applied."""
    if settings := read_export_settings(snapshot.folder):
        verify_files(snapshot.folder, settings)
    kind = kind_of(config)
    kind.check_fits(model := kind.from_checkpoint(config.model, config.seed, snapshot, tokenizer).of(config))
    if must_answer and not model.can_answer:
        raise QajaxError(
            f"{snapshot.name}: has no span head, so it cannot answer questions. Fine-tune it first: "
            f"qajax train albert-squad2 --out DIR model.pretrained={snapshot.name}"
        )
    if not settings:
        return replace(model, threshold=kind.checkpoint_threshold(model, snapshot))
    trained_on = read_trained_on(snapshot.folder, settings)
    return replace(
        model,
        threshold=stored_threshold(settings, snapshot.folder / SETTINGS_FILE),
        can_answer=model.can_answer and bool(settings.get("can_answer", True)),
        trained_on=unrecorded() if trained_on is None else trained_on,
    )


def open_models(source: Source, checkpoint: str | int = "best", **options: Any) -> Model | Ensemble:
    """Opens a model or an ensemble's export, or makes an ensemble of a list. What is already open is taken as it is.

    In a list, `checkpoint` chooses within each run folder. `options` are `open_model`'s.
    """
    if isinstance(source, Model | Ensemble):
        return source
    if isinstance(source, list | tuple):
        return _open_list(source, checkpoint, options)
    if not isinstance(source, str | os.PathLike):
        raise QajaxError(f"A model must be a name, a folder, a Model or a list of them, not {quoted(source)}.")
    if checkpoint == "best" and member_folders(open_store(source)):
        return open_ensemble(open_store(source))
    return open_model(source, checkpoint, **options)


def load_trained(source: Source, checkpoint: str | int = "best") -> Model | Ensemble:
    """Opens a model or an ensemble like `open_models`, but refuses a Hugging Face encoder that has no span head."""
    return open_models(source, checkpoint, must_answer=True)


def is_run(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and (open_store(source) / RUN_MANIFEST).is_file()


def _open_list(sources: Sequence[Source], checkpoint: str | int, options: dict[str, Any]) -> Model | Ensemble:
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
