"""Reads the rows of a table in any format, whose columns may each have several names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from qajax.data.formats.cells import by_item
from qajax.data.formats.columns import RowError, ambiguity, plain_name
from qajax.data.formats.in_memory import DataSource, open_table, source_name
from qajax.data.formats.records import records_in
from qajax.data.formats.tables import Header, Record, first_header
from qajax.errors import quoted
from qajax.files.reading import read_bytes


class Columns(NamedTuple):
    """The columns that a table may have. Any others are ignored."""

    names: Mapping[str, Sequence[str]]
    """The plain names of each column. If a table has several of them, the earliest is that column."""
    needed: Sequence[str]

    def keys(self, header: Iterable[Any]) -> dict[str, Any]:
        """Returns the name that each column has in `header`, if it is there."""
        plain = [(plain_name(key), key) for key in header]
        found = {}
        for column, names in self.names.items():
            for name in names:
                if keys := [key for spelled, key in plain if spelled == name]:
                    if len(keys) > 1:
                        raise ambiguity(keys[0], keys[1], column)
                    found[column] = keys[0]
                    break
        return found

    def fit(self, header: Iterable[Any]) -> bool:
        """Says whether `header` has every needed column."""
        plain = set(map(plain_name, header))
        return all(plain.intersection(self.names[column]) for column in self.needed)

    def as_header(self, line: Header) -> Header | None:
        if not self.fit(line.names):
            return None
        keys = self.keys(line.names)
        return line._replace(needed=[keys[column] for column in self.needed])

    def cells(self, row: Any) -> dict[str, Any]:
        """Returns a row's cells by column, or raises `RowError` if it lacks a needed one."""
        if not isinstance(row, Mapping):
            raise RowError(f"it must have {self}, but is {quoted(row)}")
        cells = {column: row[key] for column, key in self.keys(row).items()}
        if missing := [column for column in self.needed if column not in cells]:
            raise RowError(f'it has no "{missing[0]}"')
        return cells

    def __str__(self) -> str:
        return " and ".join(filter(None, [", ".join(self.needed[:-1]), self.needed[-1]]))


def rows_of(
    source: DataSource, columns: Columns, as_header: Callable[[Header], Header | None] | None = None
) -> list[Record]:
    """Returns a record for each row of a file, or of data from Python. JSON that is no list of rows is one record."""
    if (table := open_table(source)) is not None:
        records = list(table.records())
    else:
        name, find_header = source_name(source), partial(first_header, as_header or columns.as_header)
        records = list(records_in(read_bytes(name), name, find_header, str(columns)))
    match records:
        case [Record("", value, "")]:
            if isinstance(value, dict) and len(value) == 1 and isinstance(only := next(iter(value.values())), list):
                value = only  # The rows are wrapped, as in {"fields": [...]}.
            if isinstance(rows := by_item(value), list):
                return [Record(f"item {index}", row) for index, row in enumerate(rows)]
    return records
