"""Lifts what any release wrote to the current format, as it is read. No other module knows of a format's version.

Nothing is written back, and JAX is not imported. What a release never recorded stays absent, which the current format
allows: format 1 has no checksums or example scores in its checkpoints, and fewer hashes of a run's start.
"""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

from qajax.config import without_keys
from qajax.data.qa.overlap import unrecorded
from qajax.data.qa.same_text import text_hash
from qajax.data.qa.splits import load_splits
from qajax.data.splits import DataConfig
from qajax.errors import QajaxError
from qajax.files.checksums import checksums_of
from qajax.files.reading import is_file
from qajax.metrics.calibration import Level

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
LIFTED_KEYS = ("has_checksums", "old_defaults")
RETIRED_FILES = ("trained_on.json",)
"""What only format 2 put in an export for transformers. Replacing such an export removes it."""

_REPORT_SIGNATURE = b'<meta name="generator" content="qajax">'


class OldDefaults(NamedTuple):
    """What an earlier release gave the keys that a recipe leaves unset. The earliest release sorts first."""

    version: int
    data: Mapping[str, Any]
    follows_start: bool
    """Whether `windows` and `decoding` came from the starting model. Neither release took any from the labels."""


_OLD_DEFAULTS = {
    1: OldDefaults(1, {"min_unanswerable": 0.0, "same_text": "exact", "negative_windows": None}, follows_start=False),
    2: OldDefaults(2, {"same_text": "comparable", "negative_windows": None}, follows_start=True),
}


def stamped(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `manifest` as it is to be written, with the current version."""
    return {"format_version": FORMAT_VERSION, **manifest}


def lift_manifest(stored: Any, source: str) -> dict[str, Any]:
    """Returns a manifest's entries in the current format. The `LIFTED_KEYS` take the place of its version.

    `has_checksums` says whether its files can be verified. `old_defaults` has the `OldDefaults` with which a run must
    go on, or None.
    """
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if type(version) is not int:
        raise QajaxError(f"{source}: has no format_version, so qajax did not write it.")
    if version > FORMAT_VERSION:
        raise QajaxError(
            f"{source}: written in format {version} by a newer qajax; this one reads up to {FORMAT_VERSION}. "
            "Upgrade qajax."
        )
    # Format 1 wrote the key `largest_group`, which was always null.
    dropped = ["format_version", *(f"calibrations.{level}.largest_group" for level in get_args(Level))]
    return without_keys(stored, dropped) | {"has_checksums": version > 1, "old_defaults": _OLD_DEFAULTS.get(version)}


def lift_recipe(stored: Mapping[str, Any], unused_keys: Collection[str]) -> dict[str, Any]:
    """Returns the values of a stored recipe in the current format. `unused_keys` have no effect on its model."""
    if isinstance(data := stored.get("data"), dict):
        stored = {**stored, "data": {**_OLD_DEFAULTS[1].data, **data}}  # Later formats store these keys.
    # Format 1 accepted and stored the unused keys, which a recipe now refuses.
    return without_keys(stored, unused_keys)


def lift_report_checksums(folder: Path, page: str) -> dict[str, str]:
    """Returns checksums for a report of format 1 or 2, which has none. Only its `page` is known, by its signature."""
    is_signed = (folder / page).is_file() and _REPORT_SIGNATURE in (folder / page).read_bytes()
    return checksums_of(folder, [page]) if is_signed else {}


def find_trained_on(data: DataConfig, whole_file: bool) -> frozenset[str]:
    """Returns the hashes of the paragraphs that a reader of format 1 was trained on, which it does not record.

    Its training file is read and split again. An edit of that file since then would have changed the split, so
    `whole_file` counts the holdout too, to be safe.
    """
    unsplit = {"holdout": None, "train_limit": None} if whole_file else {}
    # A holdout in another file took nothing from this one, and need not exist any more.
    holdout = None if isinstance(data.holdout, str) else data.holdout
    data = data.model_copy(update={"eval": None, "holdout": holdout, **unsplit})
    try:
        if data.train.startswith("sample:") or is_file(data.train):
            return frozenset(map(text_hash, load_splits(data).train.contexts()))
    except QajaxError as error:
        log.warning(str(error))
    return unrecorded()
