"""Records from CSV, TSV and Parquet. Every cell of a text table stays text."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple, Protocol

from qajax.errors import QajaxError, first_line
from qajax.files import size_limit, too_large

PARQUET_MAGIC = b"PAR1"
LINES_SEARCHED = 100
"""How far down a header may stand."""

_FENCE = "```"
_DELIMITERS = ",;\t|"
_ROW_BYTES, _ROWS_MEASURED = 100, 32
_LONGEST_HEADER = 10_000
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')


class Record(NamedTuple):
    place: str
    value: Any = None
    fault: str = ""
    """What is wrong with it. It may still have a value, from which to tell its id."""


class Header(NamedTuple):
    line: int
    """0 where the file has none, and the names come from elsewhere."""
    delimiter: str
    names: list[str]
    is_spaced: bool
    """Whether a space follows each delimiter, and so is no part of the cell."""
    needed: Collection[str] = ()
    """The columns that a row must reach."""
    id_column: str | None = None


class HeaderFinder(Protocol):
    def __call__(self, text: str, name: str) -> Header | None: ...


def parquet_records(content: bytes, name: str) -> list[Record]:
    import pyarrow.parquet  # Only Parquet needs it.

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        if _exceeds(file, size_limit()):
            raise too_large(name)
        records = file.read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise QajaxError(f"{name}: the Parquet file is damaged or cut short: {first_line(error)}") from error
    return [Record(f"row {index}", record) for index, record in enumerate(records)]


def _exceeds(file: Any, limit: int) -> bool:
    """The stated sizes are not enough: a value that many rows repeat is stored once."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    if sum(group.total_byte_size + _ROW_BYTES * group.num_rows for group in groups) > limit:
        return True
    return any(size > limit for size in accumulate(batch.nbytes for batch in file.iter_batches(_ROWS_MEASURED)))


def possible_headers(text: str) -> Iterator[Header]:
    """Each of the first lines, cut at each delimiter. Whatever stands above the real header is a title."""
    for number, line in enumerate(islice(io.StringIO(text, newline=""), LINES_SEARCHED), start=1):
        for delimiter in _DELIMITERS if len(line) < _LONGEST_HEADER else ():
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield Header(number, delimiter, names, is_spaced=line.count(delimiter) == line.count(f"{delimiter} "))


def table_records(text: str, header: Header) -> list[Record]:
    lines = list(io.StringIO(text, newline=""))
    above, lines = lines[: header.line], lines[header.line :]
    if any(line.startswith(_FENCE) for line in above):  # A table that was copied from a chat.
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
                # An open quote swallows the lines after it, and they may be good rows.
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
    """Yields `row` with the cells under their names, or nothing if the cells are no row of data."""
    names = header.names
    if not "".join(cells).strip() or [cell.strip("\ufeff ") for cell in cells] == [each.strip() for each in names]:
        return  # A blank row, or the header again where two files were joined.
    while not names[-1].strip():
        names = names[:-1]
    fields: dict[str, Any] = dict(zip(names, [*cells, *[""] * len(names)], strict=False))
    if header.id_column:
        fields[header.id_column] = fields[header.id_column].strip()
    counts = f"it has {len(cells)} cells, but the header has {len(names)}"
    if "".join(cells[len(header.names) :]).strip():
        row = row._replace(fault=f"{counts}. A cell that holds {header.delimiter!r} needs {escape}")
    elif any(column in names[len(cells) :] for column in header.needed):
        # Taken as empty, a missing answer would make the question unanswerable.
        row = row._replace(
            fault=f"{counts}. The file may be cut short, or a cell with a line break may lack its quotes"
        )
    yield row._replace(value=fields)


def _is_unquoted(lines: Sequence[str], header: Header) -> bool:
    """Tab-separated files are often written with no quoting at all. A writer that quotes leaves no bare quote."""
    table = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()] if header.delimiter == "\t" else []
    # Names that come from elsewhere may end with some that only a few rows have.
    fewest = len(header.names) if header.line else 1 + max(map(header.names.index, header.needed))
    return all(fewest <= len(cells) <= len(header.names) for cells in table) and any(
        '"' in cell and not _QUOTED_CELL.fullmatch(cell) for cells in table for cell in cells
    )
