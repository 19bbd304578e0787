"""Opens data that is given as rows instead of a file: a list of dicts, a pandas frame, or a `datasets.Dataset`.

A recipe refers to its data by name, so such rows are kept in this process under a name made from a hash of their
content. Giving the same rows again therefore resumes a run, and the rows are never written to disk.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from qajax.data.formats.hub import hub_table
from qajax.data.formats.tables import Record
from qajax.errors import QajaxError, first_few, first_line, quoted
from qajax.files.reading import PathLike

ROWS_PREFIX = "memory:"
_UNNAMED = "the given rows"


class Frame(Protocol):
    """A pandas frame or a `datasets.Dataset`. A protocol stands in for both, because importing them takes seconds."""

    def to_dict(self) -> Any: ...


DataSource = PathLike | Sequence[Mapping[str, Any]] | Frame


@dataclass(frozen=True)
class LoadedRows:
    """The rows of a Hub data set, or of data that was given in Python."""

    rows: Any
    """A list of plain values, a dict laid out like a JSON file, or a `datasets.Dataset`, which may stay on disk."""

    def records(self) -> Iterable[Record]:
        if isinstance(self.rows, list | dict):
            return [Record("", self.rows)]
        return (Record(f"row {index}", row) for index, row in enumerate(self.rows))

    def class_names(self) -> dict[str, Sequence[str]]:
        """Returns the class names of each column that stores its classes as integers."""
        features = getattr(self.rows, "features", {})
        return {column: feature.names for column, feature in features.items() if hasattr(feature, "names")}

    def columns(self) -> list[Any]:
        if isinstance(self.rows, list):
            return list(dict.fromkeys(key for row in self.rows if isinstance(row, dict) for key in row))
        return self.rows.column_names

    def only(self, column: str) -> Sequence[Any]:
        """Returns rows that have at least `column`. A `datasets.Dataset` drops the others, to avoid decoding them."""
        return self.rows if isinstance(self.rows, list) else self.rows.select_columns(column)


_kept: dict[str, LoadedRows] = {}


def source_name(source: DataSource) -> str:
    """Returns the name by which messages refer to the source."""
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else _UNNAMED


def open_table(source: DataSource) -> LoadedRows | None:
    """Returns the rows that `source` is or names, or None if it is a path."""
    if not isinstance(source, str | os.PathLike):
        return _as_table(source)
    name = source_name(source)
    if name.startswith("hf:"):
        return LoadedRows(hub_table(name))
    if name.startswith(ROWS_PREFIX) and name not in _kept:
        raise QajaxError(
            f"{name}: stands for rows that were given in Python, and this process does not have them. "
            "Give the same rows to qajax.load_config again, or save them to a file and name that."
        )
    return _kept.get(name)


def is_table(value: Any) -> bool:
    """Says whether a recipe's value is the rows themselves, as opposed to a path or a name."""
    if isinstance(value, list | tuple):
        return any(isinstance(row, Mapping) for row in value)
    return _is_a(value, "pandas", "DataFrame") or _is_a(value, "datasets", "Dataset")


def register_rows(source: DataSource) -> str:
    """Stores a copy of the rows for the life of the process, and returns a name that `open_table` accepts."""
    table = _as_table(source)
    digest = hashlib.sha256(json.dumps(table.class_names()).encode())
    try:
        for row in table.rows:
            digest.update(json.dumps(row, default=str, skipkeys=True).encode())
    except ValueError as error:
        raise QajaxError(f"{_UNNAMED}: cannot be read: {first_line(error)}.") from None
    name = ROWS_PREFIX + digest.hexdigest()[:16]
    _kept[name] = table
    return name


def _as_table(source: Any) -> LoadedRows:
    if _is_a(source, "datasets", "Dataset"):
        return LoadedRows(source.with_format(None))
    if _is_a(source, "datasets", "DatasetDict"):
        raise QajaxError(f"The data is a DatasetDict. Give one of its splits: {first_few([*map(quoted, source)])}.")
    if _is_a(source, "pandas", "DataFrame"):
        source = _rows_of_frame(source)
    elif isinstance(source, bytes | bytearray) or not isinstance(source, Iterable) or hasattr(source, "read"):
        raise _not_data(source)
    elif not isinstance(source, Mapping):
        if hasattr(source, "columns") or getattr(source, "ndim", 1) != 1:  # Iterating would give columns or arrays.
            raise _not_data(source)
        source = list(source)
        if source and not is_table(source):
            raise QajaxError(f"The data must have a dict for each row, but it starts with {quoted(source[0])}.")
    try:
        return LoadedRows(_plain(source))
    except RecursionError:
        raise QajaxError(f"{_UNNAMED}: are nested too deeply.") from None


def _not_data(source: Any) -> QajaxError:
    return QajaxError(
        "The data must be a path, a list of dicts, a pandas DataFrame or a datasets.Dataset, "
        f"not this {type(source).__name__}."
    )


def _rows_of_frame(frame: Any) -> Iterator[dict[Any, Any]]:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)  # A named index, as after `set_index("id")`, is a column too.
    if frame.columns.has_duplicates:
        raise QajaxError(f"{_UNNAMED}: two columns are called {quoted(frame.columns[frame.columns.duplicated()][0])}.")
    columns = {}
    for name, column in frame.items():
        # A missing value becomes "" in a column of texts or numbers, as in a CSV file, and None in a column of lists.
        gap = "" if np.isscalar(next(iter(column.dropna()), None)) else None
        columns[name] = [gap if is_gap else cell for cell, is_gap in zip(column, column.isna(), strict=True)]
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def _plain(value: Any) -> Any:
    """Returns a copy in plain Python types, since pandas holds lists as arrays and numbers as NumPy scalars."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [*map(_plain, value)] if isinstance(value, list | tuple | Iterator) else value


def _is_a(value: Any, package: str, kind: str) -> bool:
    """Says whether `value` is an instance of the class `kind` in `package`, without importing the package.

    If the package has not been imported, no instance can exist.
    """
    return isinstance(value, getattr(sys.modules.get(package), kind, ()))
