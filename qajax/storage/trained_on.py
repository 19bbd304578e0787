"""Reads and writes the record of a model's training data, which has a hash of each paragraph and no text."""

from collections.abc import Collection
from pathlib import Path

from qajax.errors import QajaxError
from qajax.files import read_json
from qajax.model import Model
from qajax.outputs import write_json

TRAINED_ON_FILE = "trained_on.json"


def write_trained_on(folder: Path, model: Model, upcoming: Collection[str] = ()) -> None:
    """Writes the hashes of the model's training paragraphs, unless the model has no record of them.

    `upcoming` has those that a run is about to train on. They are listed apart, because its step 0 has not seen them.
    """
    if model.trained_on is not None:
        write_json(folder / TRAINED_ON_FILE, {"paragraphs": sorted(model.trained_on), "this_run": sorted(upcoming)})


def read_trained_on(folder: Path, has_trained: bool = True) -> frozenset[str] | None:
    """Returns the stored hashes, or None if there is no record. A run's own paragraphs count only if `has_trained`."""
    path = folder / TRAINED_ON_FILE
    if not path.is_file():
        return None
    match read_json(path):
        case {"paragraphs": list(before), "this_run": list(during)}:
            return frozenset(map(str, before + during if has_trained else before))
    raise QajaxError(f"{path}: is damaged: it does not list paragraphs.")
