"""Keeps the cells of an unfinished run in a hidden file beside its table, so that a kill loses at most one document."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from qajax.errors import QajaxError
from qajax.extraction.tables.entries import EditError, Entry
from qajax.extraction.tables.records import entry_of, record_of
from qajax.files.writing import writing

log = logging.getLogger(__name__)


class Journal:
    """A line for each document that was read. Each cell names its version and method, so none is ever used wrongly."""

    def __init__(self, path: Path, table: Path) -> None:
        if os.path.lexists(path) and (path.is_symlink() or not path.is_file()):
            raise QajaxError(f"{path}: is not a regular file, and unfinished cells are kept there.")
        self.path = path
        self._mode = table.stat().st_mode & 0o666 if table.exists() else 0o666  # A private table's quotes stay private.

    def read(self) -> list[Entry]:
        """Returns the cells of an earlier run, without any line that is damaged or half written."""
        entries: list[Entry] = []
        with writing(self.path), suppress(FileNotFoundError), self.path.open("rb") as file:
            for line in file:
                with suppress(EditError, ValueError, TypeError, AttributeError, RecursionError):
                    entries += [entry_of(record, self.path.parent) for record in json.loads(line)]
        if entries:
            log.info(f"Going on after the {len(entries):,} cells in {self.path}.")
        return entries

    def append(self, entries: Sequence[Entry]) -> None:
        line = json.dumps([record_of(entry, self.path.parent) for entry in entries])
        opener = partial(os.open, mode=self._mode | 0o600)
        with writing(self.path), open(self.path, "a", encoding="ascii", opener=opener) as file:
            file.write(f"\n{line}")  # The line end comes first, to close a line that a kill cut short.

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
