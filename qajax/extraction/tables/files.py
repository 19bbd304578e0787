"""Opens a table of any format, and replaces its file without losing an edit that was saved meanwhile."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from qajax.errors import QajaxError, fault_list, quoted
from qajax.extraction.cells import Cell
from qajax.extraction.fields import Fields, read_fields
from qajax.extraction.tables.corrections import Correction, Corrections, with_corrections
from qajax.extraction.tables.csv_table import CsvTable
from qajax.extraction.tables.entries import Entry, Table
from qajax.extraction.tables.json_lines import JsonLinesTable
from qajax.extraction.tables.wide import by_source, fields_of
from qajax.extraction.tables.workbook import WorkbookTable
from qajax.files.checksums import checksums_of
from qajax.files.reading import ZIP_MAGIC, PathLike, encoding_of, local_path, located, read_bytes, real_name
from qajax.files.writing import atomic_write, check_writable, locking

log = logging.getLogger(__name__)

FORMATS: dict[str, Callable[[Path], Table]] = {".xlsx": WorkbookTable, ".csv": CsvTable, ".jsonl": JsonLinesTable}

_BUFFER_BYTES = 1 << 20
"""Each system call restarts another thread's wait for the GIL, so small writes would stall the review page."""

Merge = Callable[[Table], tuple[list[Entry], Mapping[str, str]]]
"""A function from a table to the entries that it is to hold, and the new source of each row that has moved."""


def read_table(path: PathLike) -> list[Entry] | None:
    """Returns every cell of a table from `extract` with its review, or None if the file is no such table.

    JSON Lines of plain cells count as a table too. An edit that cannot be understood raises an error that names its
    place. Neither a document nor a model is opened, and JAX is not imported.
    """
    place = located(path)
    waiting = Corrections(place.resolve()).read() if isinstance(place, Path) else {}
    table = _parsed(Path(place), read_bytes(path))
    return None if table is None else _corrected(table, table.entries, waiting.values()).entries


def write_table(cells: Iterable[Cell], fields: Fields, out: PathLike, *, overwrite: bool = False) -> None:
    """Writes cells that were filled elsewhere, such as on a cluster, as an `.xlsx`, `.csv` or `.jsonl` table.

    Each cell's `source` names its row, and is its document's path if such a file exists. If `out` is a table already,
    its reviewed cells are kept. Any other file is replaced only with `overwrite`. The table does not say how its cells
    were made, so `extract` would read the unreviewed ones again.
    """
    by_name, entries = {field.name: field for field in read_fields(fields)}, dict[tuple[str, str], Entry]()
    for cell in cells:
        if not cell.source or cell.field not in by_name or (cell.source, cell.field) in entries:
            raise QajaxError(
                f"{out}: each cell needs a source and one of the fields, and may be given once, "
                f"but one is {quoted(cell.field)} of {quoted(cell.source)}."
            )
        path = Path(cell.source).resolve() if os.path.isfile(cell.source) else None  # noqa: PTH113
        entry = Entry(cell=cell, extracted=cell, field=by_name[cell.field], path=path, method="")
        entries[entry.key] = entry
    if not entries:
        raise QajaxError(f"{out}: there are no cells to write.")

    def merge(table: Table) -> tuple[list[Entry], Mapping[str, str]]:
        names = {entry.path: entry.source for entry in entries.values() if entry.path}
        renamed = {entry.source: names[entry.path] for entry in table.entries if entry.path in names}
        return merged(table, entries.values(), renamed), renamed

    file = TableFile(out, overwrite)
    with file.locked():
        file.update(merge)


def merged(table: Table, fresh: Iterable[Entry], renamed: Mapping[str, str]) -> list[Entry]:
    """Returns the fresh entries, except where the table has a reviewed one, and then the table's that must be kept."""
    entries = {entry.key: entry for entry in fresh}
    sources, fields = {source for source, _ in entries}, {each.name: each for each in fields_of(entries.values())}
    for old in table.entries:
        entry = old.moved(renamed.get(old.source, old.source), old.path)
        if field := fields.get(old.field.name):
            entry = entry.asked_as(field)
        is_noted = old.key in table.noted or ((old.source, None) in table.noted and entry.source not in sources)
        if entry.cell.reviewed and (new := entries.get(entry.key)):
            entries[entry.key] = replace(entry, path=new.path)
        elif entry.cell.reviewed or is_noted:
            entries.setdefault(entry.key, entry)
    return [entry for row in by_source(entries.values()).values() for entry in row]


def learned_folder(table: Path) -> Path:
    """Returns the folder in which `qajax review` keeps what it has learned from a table."""
    return table.with_name(f"{table.name}.learned")


def format_of(content: bytes) -> Callable[[Path], Table] | None:
    """Returns the kind of table that a file holds, whatever its name, or None if it holds none."""
    if content.startswith(ZIP_MAGIC):
        return WorkbookTable if WorkbookTable.recognizes(content) else None
    text = content.decode(encoding_of(content), "replace").removeprefix("\ufeff")
    return JsonLinesTable if JsonLinesTable.recognizes(text) else CsvTable if CsvTable.recognizes(text) else None


def _parsed(path: Path, content: bytes) -> Table | None:
    if (kind := format_of(content)) is None:
        return None
    table = kind(path)
    table.read(content)
    if table.faults:
        raise QajaxError(fault_list(str(path), table.faults))
    _warn(table)
    return table


def _corrected(table: Table, saved: Sequence[Entry], corrections: Iterable[Correction]) -> Table:
    """Returns the table with the corrections, which must be read before it, or one could be in neither."""
    table.entries, overruled = with_corrections(saved, [*corrections])
    table.notices += overruled
    _warn(table)
    return table


def _warn(table: Table) -> None:
    if table.notices:
        log.warning(fault_list(str(table.path), table.notices, 10).replace(" faults:", " things to know:", 1))
        table.notices.clear()


class _SavedMeanwhileError(Exception):
    pass


class TableFile:
    """A table's file, which a person may save at any time. `overwrite` is None for a command without that option."""

    def __init__(self, path: PathLike, overwrite: bool | None = None, inputs: Sequence[PathLike] = ()) -> None:
        self.path, self._overwrite = local_path(path), overwrite
        if self.path.suffix.lower() not in FORMATS:
            raise QajaxError(f"{path}: the name must end in one of {', '.join(FORMATS)}, which says what to write.")
        if self.path.exists() and not self.path.is_file():
            raise QajaxError(f"{path}: is not a regular file.")
        self._target = self.path.resolve()  # A link to a table stays one.
        check_writable(self._target)
        if self._target.exists() and not os.access(self._target, os.W_OK):  # Replacing a file ignores its permissions.
            raise QajaxError(f"{path}: is read-only.")
        # That is no fault if the file is a table, since a shell's "folder/*" names it too.
        self._is_input = any(real_name(each) == str(self._target) for each in inputs)
        self.corrections = Corrections(self._target)
        self._last: tuple[object, Table, list[Entry]] | None = None

    def beside(self, ending: str) -> Path:
        return self._target.with_name(f".{self._target.name}.{ending}")

    def locked(self) -> AbstractContextManager[None]:
        return locking(self.path, self.beside("lock"), "another command is writing this table.")

    def read(self) -> Table:
        """Returns the table as it now is, which is empty if there is none."""
        return self._read()[1]

    def update(self, merge: Merge) -> list[Entry]:
        """Writes and returns what `merge` makes of the table. It starts again if the file is saved meanwhile."""
        # `qajax review` writes while a long run holds the other lock, so the writing has a lock of its own.
        with locking(self.path, self.beside("writing"), None):
            while True:
                with suppress(_SavedMeanwhileError):
                    return self._replace(merge)

    def _replace(self, merge: Merge) -> list[Entry]:
        (before, table, taken), self._last = self._read(), None
        entries, renamed = merge(table)
        table.check(list({entry.source: None for entry in entries}), fields_of(entries))
        with atomic_write(self._target) as partial:
            with partial.open("wb", buffering=_BUFFER_BYTES) as file:
                if before is not None:
                    shutil.copymode(self._target, partial)
                table.write(file, entries, renamed)
                file.flush()
                os.fsync(file.fileno())  # The file that it replaces may be the only copy of a person's reviews.
            if self._checksum() != before:
                raise _SavedMeanwhileError
        for path in taken:
            path.unlink(missing_ok=True)
        _warn(table)
        return entries

    def _checksum(self) -> dict[str, str] | None:
        return checksums_of(self._target.parent, [self._target.name]) or None

    def _read(self) -> tuple[object, Table, Iterable[Path]]:
        """Returns the file's checksum, the table with the corrections that wait beside it, and their files."""
        waiting = self.corrections.read()
        checksum = self._checksum()  # It is taken first, so that a save during the reading counts as a change.
        if self._last is None or self._last[0] != checksum:
            content = read_bytes(self.path) if checksum else b""
            table = _parsed(self.path, content)
            is_own = table and (not table.entries or any(entry.method is not None for entry in table.entries))
            if content and not is_own and self._is_input:
                raise QajaxError(f"{self.path}: is named twice. The table needs a file of its own.")
            if content and not is_own and not self._overwrite:
                advice = " Choose another name, or pass --overwrite to replace it and any corrections in it."
                raise QajaxError(
                    f"{self.path}: is no table that extract wrote, or lost its record, as it does when saved in "
                    f"another format.{advice * (self._overwrite is not None)}"
                )
            table = table or FORMATS[self.path.suffix.lower()](self.path)
            self._last = checksum, table, table.entries
        _, last, saved = self._last
        # Deleting a table discards its reviews, and so the waiting ones too.
        return checksum, _corrected(last, saved, waiting.values() if saved else ()), waiting
