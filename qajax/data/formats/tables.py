"""Reads records from CSV, TSV and Parquet files. Every cell of a CSV or TSV file stays a string."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

from qajax.data.formats.columns import RowError
from qajax.errors import QajaxError, first_line
from qajax.files.reading import size_limit, too_large

PARQUET_MAGIC = b"PAR1"
LINES_SEARCHED = 100
"""The number of lines at the top of a file that are searched for the header."""

_FENCE = "```"
_DELIMITERS = ",;\t|"
_ROW_BYTES, _ROWS_MEASURED = 100, 32
_LONGEST_HEADER = 10_000
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')


class Record(NamedTuple):
    """One row or JSON value of a source, with its location for messages, such as "line 3"."""

    place: str
    value: Any = None
    fault: str = ""
    """What is wrong with the record, if anything. A faulty record may keep its value, so that its id can be shown."""


class Header(NamedTuple):
    """A table's column names, and how to parse the rows below them."""

    line: int
    """The header's line number, counted from 1. It is 0 if the file has no header and the caller supplies the names."""
    delimiter: str
    names: list[str]
    is_spaced: bool
    """Whether a space follows each delimiter, in which case that space is not part of the cell."""
    needed: Collection[str] = ()
    """The required columns. A row that ends before one of them is faulty."""
    id_column: str | None = None


HeaderFinder = Callable[[str, str], Header | None]
"""A function that returns the header in a file's text, or None if there is none. It is given the file's name too."""


def parquet_records(content: bytes, name: str) -> list[Record]:
    import pyarrow.parquet  # Only Parquet files need this import.

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        if _exceeds(file, size_limit()):
            raise too_large(name)
        records = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise QajaxError(f"{name}: the Parquet file is damaged or cut short: {first_line(error)}") from error
    return [Record(f"row {index}", record) for index, record in enumerate(records)]


def _exceeds(file: Any, limit: int) -> bool:
    """Says whether a Parquet file takes more than `limit` bytes once decoded.

    The sizes in its metadata are not enough, because a value that many rows repeat is stored once.
    """
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    if sum(group.total_byte_size + _ROW_BYTES * group.num_rows for group in groups) > limit:
        return True
    return any(size > limit for size in accumulate(batch.nbytes for batch in file.iter_batches(_ROWS_MEASURED)))


def possible_headers(text: str) -> Iterator[Header]:
    """Yields a candidate header for each of the first lines and each delimiter, since a title may come first."""
    for number, line in enumerate(islice(io.StringIO(text, newline=""), LINES_SEARCHED), start=1):
        for delimiter in _DELIMITERS if len(line) < _LONGEST_HEADER else ():
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield Header(number, delimiter, names, is_spaced=line.count(delimiter) == line.count(f"{delimiter} "))


def first_header(recognized: Callable[[Header], Header | None], text: str, name: str) -> Header | None:
    """Returns the first of the possible headers that `recognized` accepts, as it has filled it in, or None."""
    for header in possible_headers(text):
        try:
            if found := recognized(header):
                return found
        except RowError as fault:
            raise QajaxError(f"{name}, line {header.line}: {fault}.") from None
    return None


def table_records(text: str, header: Header) -> list[Record]:
    lines = list(io.StringIO(text, newline=""))
    above, lines = lines[: header.line], lines[header.line :]
    if any(line.startswith(_FENCE) for line in above):  # A table that was copied from a chat is in a code fence.
        closing = max((index for index, line in enumerate(lines) if line.strip() == _FENCE), default=len(lines))
        lines[closing : closing + 1] = ["\n"]
    quoting = csv.QUOTE_NONE if _is_unquoted(lines, header) else csv.QUOTE_MINIMAL
    dialect: dict[str, Any] = {"delimiter": header.delimiter, "quoting": quoting, "skipinitialspace": header.is_spaced}
    rows: list[Record] = []
    limit, done = csv.field_size_limit(2**31 - 1), 0  # A context can be a whole document.
    try:
        while done < len(lines):
            row = Record(f"line {header.line + done + 1}")
            reader = csv.reader(map(lines.__getitem__, range(done, len(lines))), strict=True, **dialect)
            try:
                cells = next(reader)
            except csv.Error as error:
                # An unclosed quote consumes the later lines, which may be good rows, so resume at the next line.
                rows.append(row._replace(fault=f"a quoted cell is not closed properly ({error})"))
                done += 1
            else:
                done += reader.line_num
                rows += records_of(cells, header, row)
    finally:
        csv.field_size_limit(limit)
    return rows


def records_of(
    cells: Sequence[str], header: Header, row: Record, escape: str = "double quotes around it"
) -> Iterator[Record]:
    """Yields `row` with a dict of the cells by column name as its value, or nothing if the cells are not data.

    A row with too many or too few cells gets a fault, in which `escape` says how to escape the delimiter.
    """
    names = header.names
    if not "".join(cells).strip() or [cell.strip("\ufeff ") for cell in cells] == [each.strip() for each in names]:
        return  # The row is blank, or repeats the header because two files were concatenated.
    while not names[-1].strip():
        names = names[:-1]
    fields: dict[str, Any] = dict(zip(names, [*cells, *[""] * len(names)], strict=False))
    if header.id_column:
        fields[header.id_column] = fields[header.id_column].strip()
    counts = f"it has {len(cells)} cells, but the header has {len(names)}"
    if "".join(cells[len(header.names) :]).strip():
        row = row._replace(fault=f"{counts}. A cell that holds {header.delimiter!r} needs {escape}")
    elif any(column in names[len(cells) :] for column in header.needed):
        # If a missing answer cell were read as empty, the question would become unanswerable.
        row = row._replace(
            fault=f"{counts}. The file may be cut short, or a cell with a line break may lack its quotes"
        )
    yield row._replace(value=fields)


def _is_unquoted(lines: Sequence[str], header: Header) -> bool:
    """Says whether the table is tab-separated and written without quoting, so that its quotes are ordinary text.

    Such files are common. The sign is a quote in a cell that is not properly quoted, which no quoting writer leaves.
    """
    table = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()] if header.delimiter == "\t" else []
    # When the caller supplies the names, the last of them may be columns that only a few rows have.
    fewest = len(header.names) if header.line else 1 + max(map(header.names.index, header.needed))
    return all(fewest <= len(cells) <= len(header.names) for cells in table) and any(
        '"' in cell and not _QUOTED_CELL.fullmatch(cell) for cells in table for cell in cells
    )
