"""Keeps each correction in a hidden file beside its table, until the table is next written.

Writing a large table takes up to a minute, and a reviewer cannot wait for that after every cell. Whatever reads the
table reads these files too, and whatever writes it removes those that it has taken in, so neither waits for the other.
"""

import glob
import json
import os
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from qajax.errors import QajaxError, quoted
from qajax.extraction.tables.entries import EditError, Entry, Key, said
from qajax.extraction.tables.records import entry_of, record_of
from qajax.files.checksums import digest_of
from qajax.files.writing import atomic_write, writing


class Correction(NamedTuple):
    replaces: str
    """The `stamp_of` the entry that the reviewer saw."""
    entry: Entry


def stamp_of(entry: Entry) -> str:
    """Returns a hash of what a review says. It is empty without one, since any review may replace a model's cell."""
    return digest_of(said(entry.cell))[:16] if entry.cell.reviewed else ""


def with_corrections(entries: Iterable[Entry], corrections: Sequence[Correction]) -> tuple[list[Entry], list[str]]:
    """Returns the corrected entries, and a sentence on each correction that gave way to a review that it never saw."""
    merged, overruled, seen = {entry.key: entry for entry in entries}, [], defaultdict[Key, set[str]](set)
    for each in corrections:
        seen[each.entry.key] |= {"", each.replaces, stamp_of(each.entry)}
    for key, entry in {each.entry.key: each.entry for each in corrections}.items():
        if stamp_of(old := merged.get(key, entry)) in seen[key]:
            merged[key] = replace(entry.asked_as(old.asked), path=old.path)
        else:
            overruled.append(overruling(entry, old))
    return [*merged.values()], overruled


def overruling(lost: Entry, kept: Entry) -> str:
    lost_words, kept_words = (
        " and ".join(quoted(value.text) for value in each.cell.values) or each.cell.status for each in (lost, kept)
    )
    return (
        f"{quoted(kept.field.name)} of {kept.source} was reviewed both on the page and in the file. "
        f"The file's {kept_words} stands, in place of {lost_words}."
    )


class Corrections:
    """The corrections that a table does not hold yet."""

    def __init__(self, table: Path) -> None:
        self._table, self._last = table, 0

    def read(self) -> dict[Path, Correction]:
        """Returns them by their files, oldest first."""
        corrections, folder = {}, self._table.parent
        for path in sorted(folder.glob(f".{glob.escape(self._table.name)}.{'[0-9]' * 20}.correction")):
            try:
                # In a sticky folder such as /tmp, anybody can make a file, but only its owner can replace the table.
                if not folder.stat().st_mode & stat.S_ISVTX or self._is_by_an_owner(path):
                    saved = json.loads(path.read_bytes())
                    corrections[path] = Correction(saved["replaces"], entry_of(saved["cell"], folder))
            except FileNotFoundError:
                continue  # Another command has just taken it into the table.
            except (EditError, OSError, ValueError, LookupError, TypeError, AttributeError):
                raise QajaxError(f"{path}: holds a correction, but cannot be read. Delete it to go on.") from None
        return corrections

    def _is_by_an_owner(self, path: Path) -> bool:
        return path.lstat().st_uid in (os.geteuid(), self._table.stat().st_uid)

    def add(self, correction: Correction) -> None:
        """Returns once the correction is on the disk."""
        saved = {"replaces": correction.replaces, "cell": record_of(correction.entry, self._table.parent)}
        self._last = max(self._last + 1, time.time_ns())  # The clock may be set back.
        path = self._table.with_name(f".{self._table.name}.{self._last:020}.correction")
        with atomic_write(path) as partial, writing(self._table), partial.open("w", encoding="ascii") as file:
            shutil.copymode(self._table, partial)
            json.dump(saved, file)
            file.flush()
            os.fsync(file.fileno())
