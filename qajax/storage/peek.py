"""Reads a saved or pretrained model's task and settings, without loading its weights or importing JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from qajax.config import read_yaml
from qajax.errors import QajaxError
from qajax.files.reading import local_path
from qajax.huggingface.configs import recipe_values
from qajax.huggingface.hub import Snapshot, fetch
from qajax.storage.manifests import is_run_or_export, read_export_settings, reading_sections, refuse_ensemble

TaskName = Literal["span_qa", "language_model", "sentences"]


def peek(source: str) -> tuple[Path, dict[str, Any]]:
    """Returns the folder of a saved or pretrained model, and its recipe as values that have not been validated."""
    if is_run_or_export(folder := local_path(source)):
        refuse_ensemble(folder)
        return folder, read_yaml(folder / "config.yaml")
    snapshot = fetch(source, weights=False)
    return snapshot.folder, checkpoint_recipe(snapshot)


def checkpoint_recipe(snapshot: Snapshot) -> dict[str, Any]:
    """Returns the recipe values for a Hugging Face checkpoint, with any that qajax stored when it exported it."""
    return recipe_values(snapshot) | reading_sections(read_export_settings(snapshot.folder))


def task_of(source: str) -> TaskName:
    try:
        return task_in(peek(source)[1])
    except QajaxError:
        return "span_qa"  # It is an ensemble of readers, or else loading it will say what is wrong with it.


def task_in(recipe: Mapping[str, Any]) -> TaskName:
    """Returns the task of a stored recipe. Such a recipe has only the sections that its task uses, so they show it."""
    return "language_model" if "corpus" in recipe else "sentences" if "sentences" in recipe else "span_qa"
