"""Reads and writes the record of a model's training data, which has a hash of each paragraph and no text.

With the record, anyone can test whether a text was trained on. So a run folder holds it, but an export, which is made
to be handed on, only names a copy in the exporter's own cache.
"""

import logging
import re
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qajax.data.qa.overlap import unrecorded, unrecorded_paragraphs
from qajax.errors import QajaxError
from qajax.files.reading import cache_folder, read_json
from qajax.files.writing import write_json

log = logging.getLogger(__name__)

TRAINED_ON_FILE = "trained_on.json"
_ENTRY, _SIZE = "training_record", "training_paragraphs"


def write_trained_on(folder: Path, trained_on: Collection[str], upcoming: Collection[str] = ()) -> None:
    """Writes the hashes of a model's training paragraphs.

    `upcoming` has those that a run is about to train on. They are listed apart, because its step 0 has not seen them.
    """
    write_json(folder / TRAINED_ON_FILE, {"paragraphs": sorted(trained_on), "this_run": sorted(upcoming)})


def keep_at_home(trained_on: Collection[str]) -> dict[str, Any]:
    """Writes the hashes to the cache under a random name, and returns the entries for an export's manifest."""
    if not trained_on:
        return {_ENTRY: None}
    name = secrets.token_hex(16)
    try:
        write_trained_on(_home(name), trained_on)
    except QajaxError as error:
        log.warning(f"{error} So calibrating this export will need --trained-on.")
    return {_ENTRY: name, _SIZE: max(len(trained_on), unrecorded_paragraphs(trained_on))}


def read_trained_on(folder: Path, manifest: Mapping[str, Any], has_trained: bool = True) -> frozenset[str] | None:
    """Returns the stored hashes, or None if there is no record. A run's own count only if `has_trained`."""
    if _ENTRY not in manifest:
        return _read(folder, has_trained) if (folder / TRAINED_ON_FILE).is_file() else None
    if (name := manifest[_ENTRY]) is None:
        return frozenset()
    # The name may come from a stranger, so it must not lead out of the cache.
    if re.fullmatch("[0-9a-f]{32}", str(name)):
        with suppress(QajaxError):
            return _read(_home(name), has_trained)
    return unrecorded(size if type(size := manifest.get(_SIZE)) is int and size > 0 else 1)


def _home(name: str) -> Path:
    return cache_folder() / "trained_on" / name


def _read(folder: Path, has_trained: bool) -> frozenset[str]:
    match read_json(path := folder / TRAINED_ON_FILE):
        case {"paragraphs": list(before), "this_run": list(during)}:
            return frozenset(map(str, before + during if has_trained else before))
    raise QajaxError(f"{path}: is damaged: it does not list paragraphs.")
