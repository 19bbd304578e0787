"""What a model remembers of its training data: a hash of each paragraph, and none of the text."""

import logging
from collections.abc import Collection
from pathlib import Path

from qajax.data.qa.same_text import text_hash
from qajax.data.qa.splits import load_splits
from qajax.errors import QajaxError
from qajax.files import local_path, read_json
from qajax.model import Model
from qajax.outputs import write_json

log = logging.getLogger(__name__)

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


def training_paragraphs(model: Model, whole_file: bool = False) -> frozenset[str]:
    """Returns the hashes of the paragraphs that qajax trained `model` on.

    A model saved in format 1 has no such record, so it is rebuilt from the recipe's training file where possible.
    An edit of that file since then would have redrawn the holdout, so `whole_file` counts every paragraph of it.
    """
    if model.trained_on is not None:
        return model.trained_on
    unsplit = {"holdout": None, "train_limit": None} if whole_file else {}
    data = model.config.data.model_copy(update={"eval": None, **unsplit})
    try:
        if data.train.startswith("sample:") or local_path(data.train).is_file():
            # A holdout in another file took nothing from this one, and need not exist any more.
            split = data.model_copy(update={"holdout": None}) if isinstance(data.holdout, str) else data
            return frozenset(map(text_hash, load_splits(split).train.contexts()))
    except QajaxError as error:
        log.warning(str(error))
    log.warning(
        f"The model has no record of the paragraphs that it was trained on, and its data.train, {data.train}, cannot "
        "be read from here. Make sure that the data you give it is new to it."
    )
    return frozenset()
