"""What a model remembers of its training data: a hash of each paragraph, and none of the text."""

from collections.abc import Collection
from pathlib import Path

from qajax.errors import QajaxError
from qajax.files import read_json
from qajax.model import Model
from qajax.outputs import write_json

TRAINED_ON_FILE = "trained_on.json"


def write_trained_on(folder: Path, model: Model, upcoming: Collection[str] = ()) -> None:
    """A run also lists the paragraphs that it is about to train on. They do not count for its step 0."""
    if model.trained_on is not None:
        write_json(folder / TRAINED_ON_FILE, {"paragraphs": sorted(model.trained_on), "this_run": sorted(upcoming)})


def read_trained_on(folder: Path, has_trained: bool = True) -> frozenset[str] | None:
    path = folder / TRAINED_ON_FILE
    if not path.is_file():
        return None
    match read_json(path):
        case {"paragraphs": list(before), "this_run": list(during)}:
            return frozenset(map(str, before + during if has_trained else before))
    raise QajaxError(f"{path}: is damaged: it does not list paragraphs.")
