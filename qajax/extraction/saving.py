"""Writes and opens the folder of what `learn` learned. It holds numbers, and no text but the fields themselves."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from qajax.config import Config, validate
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError, first_line
from qajax.extraction.fields import Field
from qajax.extraction.finding.learned import Learned, LearnedField, LeftOut, Settings
from qajax.extraction.finding.sentences import GROUPS, Terms
from qajax.files.checksums import checksums_of, verify
from qajax.files.reading import PathLike, read_json
from qajax.files.store import Store, open_store
from qajax.files.writing import write_json, writing
from qajax.model import Model
from qajax.storage.loading import load_trained, open_models
from qajax.storage.manifests import LEARNED_MANIFEST, has_manifest, read_manifest, write_manifest

_READER, _FIELDS, _WEIGHTS = "reader", "fields.json", "weights.safetensors"


class _HubReader(Config):
    name: str
    revision: str | None
    weights_sha256: str


class _Description(Config):
    """The contents of `fields.json`."""

    fields: tuple[Field, ...]
    learned: tuple[Settings, ...]
    precision: float | None
    reader: _HubReader | None
    """The reader, if it is on the Hub. Any other is copied into the folder."""


def check_destination(out: PathLike, overwrite: bool) -> Store:
    if has_manifest(folder := open_store(out), LEARNED_MANIFEST, "folder of learned fields") and not overwrite:
        raise QajaxError(f"{folder}: already holds learned fields. Pass --overwrite to replace them.")
    folder.check_permission()
    return folder


def save_learned(
    learned: Learned, reader: Member | Ensemble, out: PathLike, overwrite: bool, reader_format: Any = None
) -> Path:
    """Writes the folder `out`, whole or not at all. A reader from the Hub is named in it, and not copied."""
    from qajax.storage.export import export  # It imports JAX, which opening the folder may not need.

    folder, named = check_destination(out, overwrite), None
    if learned.hub_reader and isinstance(reader, Model):
        revision = getattr(reader.config.model, "revision", None)
        named = _HubReader(name=learned.hub_reader, revision=revision, weights_sha256=reader.weights_sha256)
    settings = tuple(each.settings for each in learned.fields.values())
    description = _Description(fields=tuple(learned.asked), learned=settings, precision=learned.precision, reader=named)
    with writing(folder), folder.lock():
        check_destination(out, overwrite)
        with folder.replace([_READER, _FIELDS, _WEIGHTS, LEARNED_MANIFEST]) as staged:
            if not named:
                export(reader, staged / _READER, format=reader_format)
            write_json(staged / _FIELDS, description.model_dump(mode="json"))
            (staged / _WEIGHTS).write_bytes(safetensors.numpy.save(learned.arrays()))
            # The reader's own manifest has the checksums of its files.
            names = [_FIELDS, _WEIGHTS, f"{_READER}/export.json"]
            write_manifest(open_store(staged) / LEARNED_MANIFEST, {"sha256": checksums_of(staged, names)})
    return folder.address


def open_learned(name: PathLike) -> tuple[Learned, Member | Ensemble]:
    """Returns what a folder holds, and the reader that it was learned with."""
    store = open_store(name)
    verify(folder := store.read(), read_manifest(store / LEARNED_MANIFEST).get("sha256"))
    description = validate(_Description, read_json(folder / _FIELDS), str(store / _FIELDS))
    try:
        learned = _with_arrays(description, safetensors.numpy.load_file(folder / _WEIGHTS))
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise QajaxError(f"{store / _WEIGHTS}: is damaged: {first_line(error)}") from error
    if not (named := description.reader):
        return learned, load_trained(folder / _READER)
    reader = open_models(named.name, must_answer=True, revision=named.revision)
    if [each.weights_sha256 for each in reader.members] != [named.weights_sha256]:
        raise QajaxError(f"{store}: was learned with other weights than {named.name} now has. Run qajax learn again.")
    return replace(learned, hub_reader=named.name), reader


def _with_arrays(description: _Description, arrays: Mapping[str, np.ndarray]) -> Learned:
    def under(prefix: str, names: tuple[str, ...]) -> list[np.ndarray]:
        return [arrays[f"{prefix}/{name}"] for name in names]

    terms = [Terms(*under(f"terms/{at}", Terms._fields)) for at in range(GROUPS)]
    fields = {
        settings.field.name: LearnedField(settings, *under(f"fields/{at}", LearnedField._fields[1:]))
        for at, settings in enumerate(description.learned)
    }
    left_out = LeftOut(*under("left_out", LeftOut._fields))
    return Learned(description.fields, terms, fields, left_out, description.precision)
