"""Writes out the sheets of a workbook, each of which may hold titles, notes and several tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from statistics import median_high

from qajax.documents.document import Document, Part
from qajax.documents.formats.office.blocks import Writer
from qajax.documents.formats.office.parts import skipped_in
from qajax.documents.formats.tables import (
    MANY_ROWS,
    ROWS_SAMPLED,
    Cell,
    are_names,
    is_number,
    looks_like_headings,
    may_be_headings,
    table_text,
)

HIDDEN = "Its hidden sheets, rows or columns are not read. Unhide them, and clear any filter."
DRAWINGS = "The text boxes on its sheets are not read."

_Row = list[Cell | None]


def sheets_document(
    content: bytes, name: str, names: Sequence[str], causes: Iterable[str], displayed: Callable[[str], str] = str
) -> Document:
    """Returns each sheet's text after its name. `names` are those of the sheets that are not hidden."""
    writer = Writer(content, lambda run: displayed(run.text))
    title, parts = names[0] if names else "", []  # The converter names no sheet if there is only one.
    for block in writer.blocks:
        if block.kind == "table":
            parts.append((Part(name=f"sheet {title or 1}"), "\n\n".join([title, *_texts(writer.rows(block.table))])))
        else:
            title = writer.text([block])
    return Document.of_parts(parts, name, skipped_in(name, causes))


def _texts(rows: Iterable[_Row]) -> Iterator[str]:
    """Yields the text of each title and table. An empty row ends a table, unless more rows that fit it follow."""
    tables: list[tuple[list[_Row], list[_Row]]] = []
    for is_filled, group in groupby(rows, lambda row: any(cell is None or cell.text for cell in row)):
        if is_filled:
            block = list(group)
            start = _first_row(block)
            if tables and tables[-1][1] and block[start:] and _goes_on(tables[-1][1], block[start:]):
                tables[-1][1].extend(block)
            else:
                tables.append((block[:start], block[start:]))
    for titles, table in tables:
        yield from (table_text([[Cell(cell.text) for cell in row if cell and cell.text]]) for row in titles)
        yield from [_table_text(table)] if table else []


def _first_row(block: Sequence[_Row]) -> int:
    """Returns where a block's table starts. Titles and notes above it fill at most half as many places as its rows."""
    filled = [sum(cell is None or bool(cell.text) for cell in row) if len(_columns([row])) > 1 else 0 for row in block]
    usual = median_high(filled)
    return next((index for index, count in enumerate(filled) if count and 2 * count > usual), len(block))


def _columns(rows: Iterable[_Row]) -> set[int]:
    return {column for row in rows for column, cell in enumerate(row) if cell and cell.text}


def _grid(rows: Sequence[_Row]) -> list[list[str]]:
    """Returns the texts of the first rows, without the columns that are empty in them."""
    columns = sorted(_columns(rows := rows[:ROWS_SAMPLED]))
    return [[cell.text if index < len(row) and (cell := row[index]) else "" for index in columns] for row in rows]


def _goes_on(table: Sequence[_Row], block: Sequence[_Row]) -> bool:
    first, *below = _grid(block)
    is_bold = all(cell.is_bold for cell in block[0] if cell and cell.text)
    has_headings = below and ((is_bold and are_names(first)) or looks_like_headings(first, below))
    pairs = [(above.text, cell.text) for above, cell in zip(table[-1], block[0], strict=False) if above and cell]
    under_numbers = [text for above, text in pairs if text and is_number(above)]
    is_unlike = under_numbers and not any(map(is_number, under_numbers))
    return not (has_headings or is_unlike) and _columns(block[:ROWS_SAMPLED]) <= _columns(table[:ROWS_SAMPLED])


def _table_text(rows: Sequence[_Row]) -> str:
    first, *below = _grid(rows)
    # As in a CSV file, many rows are evidence enough of headings. Two columns may as well be labels and values.
    has_headings = len(first) > 2 and len(below) >= MANY_ROWS and may_be_headings(first, below)
    used = _columns(rows) | {column for row in rows for column, cell in enumerate(row) if cell is None}
    top, *rest = ([cell for column, cell in enumerate(row) if cell and column in used] for row in rows)
    return table_text([[cell._replace(is_heading=True) for cell in top] if has_headings else top, *rest])
