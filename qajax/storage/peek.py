"""Reads a saved or pretrained model's task and settings, without loading its weights or importing JAX."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from qajax.config import read_yaml
from qajax.errors import QajaxError
from qajax.files.store import Store, open_store
from qajax.storage.manifests import (
    RECIPE_FILE,
    is_learned,
    is_run_or_export,
    read_export_settings,
    reading_sections,
    require_recipe,
)

if TYPE_CHECKING:
    from qajax.huggingface.hub import Snapshot, Token

TaskName = Literal["span_qa", "language_model", "sentences"]


def peek(source: str) -> tuple[Store, dict[str, Any]]:
    """Returns the folder of a saved or pretrained model, and its recipe as values that have not been validated."""
    if is_run_or_export(folder := open_store(source)):
        require_recipe(folder)
        return folder, read_yaml((folder / RECIPE_FILE).read())
    snapshot = snapshot_of(source, weights=False)
    return open_store(snapshot.folder), checkpoint_recipe(snapshot)


def snapshot_of(name: str, revision: str | None = None, weights: bool = True, token: "Token" = None) -> "Snapshot":
    """Returns the Hugging Face checkpoint in the store `name`, or else the one of that name on the Hub."""
    from qajax.huggingface.hub import fetch  # The Hub's client is slow to import, and an export does not need it.

    if is_learned(name):
        raise QajaxError(f"{name}: holds learned fields, which only extract, learn, export and serve take as a model.")
    return fetch(name, revision, weights, token)


def checkpoint_recipe(snapshot: "Snapshot") -> dict[str, Any]:
    """Returns the recipe values for a Hugging Face checkpoint, with any that qajax stored when it exported it."""
    from qajax.huggingface.configs import recipe_values

    return recipe_values(snapshot) | reading_sections(read_export_settings(snapshot.folder))


def task_of(source: str) -> TaskName:
    try:
        return task_in(peek(source)[1])
    except QajaxError:
        return "span_qa"  # It is an ensemble or an ONNX export, or else loading it will say what is wrong with it.


def task_in(recipe: Mapping[str, Any]) -> TaskName:
    """Returns the task of a stored recipe. Such a recipe has only the sections that its task uses, so they show it."""
    return "language_model" if "corpus" in recipe else "sentences" if "sentences" in recipe else "span_qa"
