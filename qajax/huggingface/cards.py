"""Reads from a checkpoint's model card whether it was ever taught to abstain. Its config does not say."""

import re
from contextlib import suppress

import yaml

from qajax.errors import QajaxError
from qajax.files.reading import read_text
from qajax.huggingface.hub import CARD_FILE, Snapshot

_FRONT_MATTER = re.compile(r"\s*---\s*\n(.{0,100000}?)\n---", re.DOTALL)
_SQUAD_1, _SQUAD_2 = ("squad", "rajpurkar/squad"), ("squad_v2", "rajpurkar/squad_v2")
_PRE_TRAINING = ("bookcorpus", "wikipedia")


def learned_to_abstain(snapshot: Snapshot) -> bool | None:
    """Returns True if the card lists SQuAD 2.0, False if it lists only SQuAD 1.1, and None if it does not settle it."""
    fine_tuning = [name for name in _data_sets(snapshot) if name not in _PRE_TRAINING]
    if any(name in _SQUAD_2 for name in fine_tuning):
        return True
    return False if fine_tuning and all(name in _SQUAD_1 for name in fine_tuning) else None


def _data_sets(snapshot: Snapshot) -> list[object]:
    # A card is optional, so one that cannot be read says nothing.
    with suppress(QajaxError, yaml.YAMLError, RecursionError):
        if front_matter := _FRONT_MATTER.match(read_text(snapshot.folder / CARD_FILE)):
            match yaml.load(front_matter[1], yaml.BaseLoader):
                case {"datasets": list(names)}:
                    return names
                case {"datasets": name}:
                    return [name]
    return []
