"""Rows from CSV, TSV and Parquet. Every cell of a text table stays text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from qajax.data.field_names import RowError, known_keys
from qajax.data.layouts import rows_in
from qajax.data.rows import Row
from qajax.errors import QajaxError, first_line

PARQUET_MAGIC = b"PAR1"

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 100
_LONGEST_HEADER = 10_000
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    is_spaced: bool
    """Whether a space follows each delimiter, and so is no part of the cell."""


def parquet_rows(content: bytes, name: str) -> Iterator[Row]:
    import pyarrow.parquet  # Only Parquet needs it.

    try:
        records = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise QajaxError(f"{name}: the Parquet file is damaged or cut short: {first_line(error)}") from error
    for index, record in enumerate(records):
        yield from rows_in(record, Row(f"row {index}"), depth=1)


def find_header(text: str, name: str) -> Header | None:
    """The first line that names a question and a context. Whatever stands above it is a title."""
    for number, line in enumerate(islice(io.StringIO(text, newline=""), _LINES_SEARCHED), start=1):
        for delimiter in _DELIMITERS if len(line) < _LONGEST_HEADER else ():
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            fields = {field for each in names for field in known_keys((each,))}
            if "question" in fields and fields & {"context", "answer"}:  # Alone, "text" counts as an answer.
                try:
                    if "context" in known_keys(tuple(names)):
                        is_spaced = line.count(delimiter) == line.count(f"{delimiter} ")
                        return Header(number, delimiter, names, is_spaced)
                except RowError as fault:
                    raise QajaxError(f"{name}, line {number}: {fault}.") from None
    return None


def table_rows(text: str, header: Header, name: str) -> list[Row]:
    lines = list(io.StringIO(text, newline=""))[header.line :]
    quoting = csv.QUOTE_NONE if _is_unquoted(lines, header) else csv.QUOTE_MINIMAL
    dialect: dict[str, Any] = {"delimiter": header.delimiter, "quoting": quoting, "skipinitialspace": header.is_spaced}
    rows: list[Row] = []
    limit, done = csv.field_size_limit(2**31 - 1), 0  # A context can be a whole document.
    try:
        while done < len(lines):
            row = Row(f"line {header.line + done + 1}")
            reader = csv.reader(map(lines.__getitem__, range(done, len(lines))), strict=True, **dialect)
            try:
                cells = next(reader)
            except csv.Error as error:
                # An open quote swallows the lines after it, and they may be good rows.
                rows.append(row._replace(fault=f"a quoted cell is not closed properly ({error})"))
                done += 1
            else:
                done += reader.line_num
                rows += _rows_of(cells, header, row)
    finally:
        csv.field_size_limit(limit)
    return rows


def _rows_of(cells: Sequence[str], header: Header, row: Row) -> Iterator[Row]:
    names = header.names
    if not "".join(cells).strip() or [cell.strip("\ufeff ") for cell in cells] == [each.strip() for each in names]:
        return  # A blank row, or the header again where two files were joined.
    while not names[-1].strip():
        names = names[:-1]
    fields: dict[str, Any] = dict(zip(names, [*cells, *[""] * len(names)], strict=False))
    if id_column := known_keys(tuple(names)).get("id"):
        fields[id_column] = fields[id_column].strip()
    counts = f"it has {len(cells)} cells, but the header has {len(names)}"
    if "".join(cells[len(header.names) :]).strip():
        row = row._replace(fault=f"{counts}. A cell that holds {header.delimiter!r} needs double quotes around it")
    elif any(column in names[len(cells) :] for column in known_keys(tuple(names)).values()):
        # Taken as empty, a missing answer would make the question unanswerable.
        row = row._replace(
            fault=f"{counts}. The file may be cut short, or a cell with a line break may lack its quotes"
        )
    yield from rows_in(fields, row, depth=1)


def _is_unquoted(lines: Sequence[str], header: Header) -> bool:
    """Tab-separated files are often written with no quoting at all. A writer that quotes leaves no bare quote."""
    table = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()] if header.delimiter == "\t" else []
    return all(len(cells) == len(header.names) for cells in table) and any(
        '"' in cell and not _QUOTED_CELL.fullmatch(cell) for cells in table for cell in cells
    )
