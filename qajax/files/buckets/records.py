"""Reads and writes the records that say which objects are a run's files.

A run's owner never writes an object twice, and every name that it uses starts with its own. A record lists the run's
files, and the object that holds each. The last record of the latest owner is the run, so nothing that an earlier owner
goes on to write can change it. Names are made so that the latest sorts last.
"""

import json
import re
import secrets
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from qajax.errors import StoreError
from qajax.files.buckets import client
from qajax.files.buckets.client import Stored

RECORDS, OBJECTS = ".records", ".objects"

_OWNER = re.compile(r"\d{12}-[0-9a-f]{8}")


class Record(NamedTuple):
    """The state of a run's folder."""

    files: Mapping[str, Stored]
    """The object that holds each file, by the file's name in the run."""
    shown: frozenset[str]
    """The names that have, or once had, a copy as a plain object. Such an object is for people and is never read."""

    def over(self, plain: Mapping[str, Stored]) -> dict[str, Stored]:
        """Returns the folder's files: the record's, and those among its `plain` objects that others put there."""
        own = (f"{RECORDS}/", f"{OBJECTS}/")
        others = {name: each for name, each in plain.items() if name not in self.shown and not name.startswith(own)}
        return others | dict(self.files)


EMPTY = Record({}, frozenset())


def owner_of(name: str) -> str:
    """Returns the owner whose name an object's starts with, or "" if qajax did not write it."""
    return found[0] if (found := _OWNER.match(name)) else ""


def listed(folder: str) -> list[str]:
    """Returns the names of the folder's claims and records, in order."""
    return sorted(filter(owner_of, client.find(f"{folder}/{RECORDS}")))


def claim(folder: str) -> str:
    """Makes this process the folder's latest owner, and returns its name."""
    # The clock only keeps the order if someone deletes the folder, and with it the earlier owners' names.
    number = max([int(time.time()), *(int(name.partition("-")[0]) + 1 for name in listed(folder))])
    owner = f"{number:012}-{secrets.token_hex(4)}"
    client.write(f"{folder}/{RECORDS}/{owner}.claim", b"\n")
    return owner


def write(folder: str, name: str, record: Record) -> None:
    files = {file: [each.url.removeprefix(f"{folder}/"), each.size] for file, each in record.files.items()}
    content = json.dumps({"files": files, "shown": sorted(record.shown)})
    client.write(f"{folder}/{RECORDS}/{name}.json", content.encode())


def latest(folder: str) -> Record | None:
    """Returns the record that is in force, or None if the folder has none."""
    missed = None
    while name := max((name for name in listed(folder) if name.endswith(".json")), default=None):
        if name == missed:
            raise StoreError(f"{folder}/{RECORDS}/{name}: is listed, but cannot be read.")
        with suppress(FileNotFoundError):  # Its owner has just written the next one.
            return _read(folder, name)
        missed = name
    return None


@lru_cache(maxsize=64)
def _read(folder: str, name: str) -> Record:
    url = f"{folder}/{RECORDS}/{name}"
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        content = json.loads(client.read(url))
        files, shown = content["files"], frozenset(content["shown"])
        # The record may come from a stranger, so its names must lead out of neither the run nor its local copy.
        if all(map(client.is_safe, [*files, *shown, *(key for key, _ in files.values())])):
            return Record({file: Stored(f"{folder}/{key}", int(size)) for file, (key, size) in files.items()}, shown)
    raise StoreError(f"{url}: is damaged, so the run's files are unknown.")


def show(folder: str, names: Collection[str]) -> None:
    """Makes the plain objects `names` copies of the run's files, and deletes those of files that it no longer has.

    It goes on until the record is the same after copying as before, so a process that was held up for long enough to
    leave an old copy also repairs it.
    """

    def put(files: Mapping[str, Stored | None], name: str) -> None:
        with suppress(FileNotFoundError):
            client.copy(each.url, f"{folder}/{name}") if (each := files[name]) else client.delete(f"{folder}/{name}")

    done: dict[str, Stored | None] = {}
    while names and (record := latest(folder)):
        wanted = {name: record.files.get(name) for name in names}
        if wanted == done:
            return
        client.for_each(partial(put, done := wanted), names)
