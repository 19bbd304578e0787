"""Defines `WideTable`, with a row for each document and a column for each field, as workbooks and CSV files have."""

from abc import abstractmethod
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qajax.errors import QajaxError, quoted
from qajax.extraction.cells import Cell
from qajax.extraction.fields import Field
from qajax.extraction.tables.entries import EditError, Entry, Table
from qajax.extraction.tables.reviews import Seen, as_reviewed, mark_in, review_state
from qajax.extraction.tables.spellings import is_same, lines_of, safe, spelled

SOURCE, REVIEWED = "source", "reviewed"

Row = dict[int, Any]
"""The contents of a row's cells that are not empty, by column. Rows and columns are counted from 1."""


class Layout(NamedTuple):
    """Where everything goes when a table is written again. What a person added or arranged stays in its order."""

    rows: dict[str, int]
    columns: dict[str, int]
    dropped_rows: list[int]
    dropped_columns: list[int]
    """The rows and columns to delete first, by their numbers in the table as it was read."""


def heading_in(content: Any) -> str:
    return " ".join(lines_of(content)).lstrip("'")


def heading_of(field: Field) -> str:
    return heading_in(safe(field.name))


def columns_in(header: Row, headings: Iterable[str]) -> dict[str, int]:
    """Returns the column of each of the headings that `header` has, even if its letter case was changed."""
    left, columns = {column: heading_in(content) for column, content in header.items()}, {}
    for fold in (str, str.casefold):
        places = {fold(text): column for column, text in reversed(left.items())}
        for heading in headings:
            if heading not in columns and (column := places.pop(fold(heading), None)):
                columns[heading] = column
                del left[column]
    return columns


def by_source(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    rows = defaultdict(list)
    for entry in entries:
        rows[entry.source].append(entry)
    return rows


def fields_of(entries: Iterable[Entry]) -> list[Field]:
    return list({entry.field.name: entry.field for entry in entries}.values())


def asked_fields_of(entries: Iterable[Entry]) -> list[Field]:
    """Returns the fields with their present questions, which an earlier review may not have answered."""
    return [entry.asked for entry in {entry.field.name: entry for entry in entries}.values()]


def row_mark(entries: Sequence[Entry], fields: Sequence[Field]) -> str:
    """Returns what is written under "reviewed", which is yes only if that is true of every cell of the row."""
    return "yes" * (sum(entry.cell.reviewed and not entry.is_outdated for entry in entries) == len(fields))


class WideTable(Table):
    """Finds edits by comparing the cells with the table's own record of what was written in them."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.grid: dict[int, Row] = {}
        self.header = 1
        self.rows: dict[str, int] = {}
        self.columns: dict[str, int] = {}
        """The columns that `extract` wrote, by heading. The others are a person's."""

    @abstractmethod
    def headings(self, fields: Sequence[Field]) -> list[str]:
        """Returns the headings that `extract` writes for these fields, in order."""

    @abstractmethod
    def seen(self, entry: Entry, row: int) -> Seen:
        """Returns what now stands in the table for a cell."""

    @abstractmethod
    def is_written(self, row: int) -> bool:
        """Says whether `extract` wrote a row, whatever its source now says."""

    def at(self, row: int, heading: str) -> Any:
        return self.grid[row].get(self.columns.get(heading, 0))

    def read_rows(self, records: Mapping[int, list[Entry]], beside: Mapping[int, list[Entry]] | None = None) -> None:
        """Fills `entries` from `grid`. `records` has each document's entries as they were written.

        `beside` has those that stand in a row of the grid, by that row.
        """
        fields = fields_of(entry for entries in records.values() for entry in entries)
        self.columns = columns_in(self.grid[self.header], self.headings(fields)) | self.columns
        if SOURCE not in self.columns:
            self.faults.append(f"no column is headed {SOURCE!r}. Restore that heading.")
            return
        counts = Counter(map(heading_in, self.grid[self.header].values()))
        self.faults += [
            f"two columns are headed {quoted(each)}. Rename one." for each in self.columns if counts[each] > 1
        ]
        self.notices += [
            f"no column is headed {quoted(field.name)} any more, so only its earlier reviews are kept."
            for field in fields
            if heading_of(field) not in self.columns
        ]
        written = {entries[0].source: entries for entries in records.values()}
        self._find_rows(list(written), beside or {})
        own = set(self.columns.values())
        for source, row in self.rows.items():
            self._read_row(row, written[source], fields)
            if self.grid[row].keys() - own:
                self.noted.add((source, None))

    def _find_rows(self, sources: list[str], beside: Mapping[int, list[Entry]]) -> None:
        """Finds each document's row by its name, since a sort may have left some columns where they were."""
        named = {safe(source): source for source in sources}
        for row in sorted(number for number in self.grid if number > self.header):
            content = self.at(row, SOURCE)
            likely = [entry.source for entry in beside.get(row, [])[:1]]
            likely += [named[content]] if content in named else sources if content is not None else []
            source = next((each for each in likely if is_same(safe(each), content)), None)
            if source is None:
                if any(column in self.grid[row] for column in self.columns.values()):
                    self._tell_of_unknown(row)
            elif (first := self.rows.setdefault(source, row)) != row:
                self.faults.append(f"row {row}: row {first} is already that of {quoted(source)}. Delete one of them.")

    def _tell_of_unknown(self, row: int) -> None:
        name = quoted(spelled(self.at(row, SOURCE)))
        if self.is_written(row):
            self.faults.append(f"row {row}: its source was changed to {name}. Undo that, or delete the row.")
        else:
            self.notices.append(f"row {row}: {name} is no document of this table, so the row is kept but not read.")

    def _read_row(self, row: int, written: list[Entry], fields: Sequence[Field]) -> None:
        try:
            mark = mark_in(self.at(row, REVIEWED))
        except EditError as error:
            self.faults.append(f"row {row}, column {REVIEWED!r}: {error}.")
            return
        was_marked = bool(row_mark(written, fields))
        if was_marked and mark is None and REVIEWED in self.columns:
            self.notices.append(f"row {row}: an emptied mark takes no review back. Type no there to do that.")
        # A "no" beside a row that was never marked must not take back the reviews of its single cells.
        mark = None if mark == was_marked else mark
        entries = {entry.field.name: entry for entry in written}
        for field in fields:
            is_written = field.name in entries
            if heading_of(field) not in self.columns:
                self.entries += [each for each in written if each.field.name == field.name and each.cell.reviewed]
                continue
            if not is_written and self.at(row, heading_of(field)) is None:
                continue
            place = f"row {row}, column {quoted(field.name)}"
            entry = entries[field.name] if is_written else _unread(written[0], field)
            try:
                entry = as_reviewed(before := entry, seen := self.seen(entry, row), mark)
            except EditError as error:
                self.faults.append(f"{place}: {error}.")
                continue
            if is_written and entry == before and review_state(entry) and seen.marks and set(seen.marks) == {None}:
                self.notices.append(f"{place}: emptying its mark of review does nothing. Type x or no there.")
            if is_written or entry.cell.reviewed:
                self.entries.append(entry)

    def check(self, sources: Sequence[str], fields: Sequence[Field]) -> None:
        headings = self.headings(fields)
        own = set(self.columns.values())
        added = [heading_in(each) for column, each in self.grid.get(self.header, {}).items() if column not in own]
        for heading, count in Counter([*headings, *set(added)]).items():
            if count > 1:
                raise QajaxError(
                    f"{self.path}: two columns would be headed {quoted(heading)}. "
                    f"Rename the field{', or your column' * (heading in added)}."
                )
        new, taken = {safe(source) for source in sources if source not in self.rows}, set(self.rows.values())
        for row in self.grid:
            if row > self.header and row not in taken and (name := self.at(row, SOURCE)) in new:
                raise QajaxError(f"{self.path}: row {row}: was added by hand for {quoted(name)}. Delete or rename it.")

    def layout(self, sources: Sequence[str], headings: Sequence[str], renamed: Mapping[str, str]) -> Layout:
        rows = {renamed.get(source, source): row for source, row in self.rows.items()}
        last_column = max((column for row in self.grid.values() for column in row), default=0)
        new_rows, dropped_rows = _arranged(rows, sources, max(self.grid, default=self.header))
        new_columns, dropped_columns = _arranged(self.columns, headings, last_column)
        return Layout(new_rows, new_columns, dropped_rows, dropped_columns)


def _arranged(places: Mapping[str, int], wanted: Sequence[str], last: int) -> tuple[dict[str, int], list[int]]:
    """Returns the place of each wanted name, with the new ones after `last`, and the places of the unwanted ones."""
    dropped = sorted(places[name] for name in places.keys() - set(wanted))
    added = {name: last + count for count, name in enumerate((each for each in wanted if each not in places), start=1)}
    return {name: shifted(added.get(name) or places[name], dropped) for name in wanted}, dropped


def shifted(place: int, dropped: Sequence[int]) -> int:
    """Returns where a row or a column is once those in `dropped`, which is sorted, have been deleted."""
    return place - bisect_left(dropped, place)


def _unread(neighbour: Entry, field: Field) -> Entry:
    """Returns the entry for a cell that was never filled, in case a person has typed in it."""
    cell = Cell(source=neighbour.source, field=field.name, status="unreadable")
    version = neighbour.changed_to or neighbour.version
    return Entry(cell=cell, extracted=cell, field=field, path=neighbour.path, version=version, method="")
