"""Finds the headings and rows of a CSV or TSV file. The text itself stays as it is, so offsets fit the file.

The `csv` module is of no use here, since it does not say where in the text a cell lies.
"""

from collections import Counter
from itertools import islice
from typing import Any

import regex

from qajax.documents.document import Document, Row, Table
from qajax.documents.formats.tables import MANY_ROWS, ROWS_SAMPLED, are_names, looks_like_headings, may_be_headings

_DELIMITERS = "\t;,|"
_MOST_COLUMNS = 500


def delimited_document(text: str, name: str) -> Document:
    """Returns the document with its rows listed, or as plain text if it has no row of headings."""
    delimiter = max(_DELIMITERS, key=lambda each: _usual_width(text, each)[0])
    width, cell = _usual_width(text, delimiter)[1], _cell_pattern(delimiter)
    table, rows = None, []
    for number, row in enumerate(_row_pattern(delimiter).finditer(text)):
        if table is None:
            headings = [each.span("text") for each in cell.finditer(text, *row.span())][:width]
            names = [text[start:end] for start, end in headings]
            filled = [name for name in names if name.strip()]
            is_short = 2 * len(filled) <= width and not (width == 2 and names[-1] and not names[0])
            are_headings = width > 1 and are_names(["", *filled])
            if number < ROWS_SAMPLED and (is_short or (len(filled) < width and not are_headings)):
                continue  # A title or a date comes before the headings.
            if not (are_headings and _head_the_rest(names, text, row.end(), delimiter)):
                break
            table = Table(row.span(), headings, cell)
        if len(row.captures("next")) < 10 * width:  # A far wider line is no row of this table.
            rows.append(Row(row.start(), row.end(), table))
    return Document(text, name, rows=rows)


def _head_the_rest(names: list[str], text: str, start: int, delimiter: str) -> bool:
    """Says whether `names` are the headings of the rows from `start` on, and not the first of those rows."""
    cell, columns = _cell_pattern(delimiter), [column for column, name in enumerate(names) if name.strip()]
    below = []
    for row in islice(_row_pattern(delimiter).finditer(text, start), ROWS_SAMPLED):
        texts = [each["text"] for each in islice(cell.finditer(text, *row.span()), len(names))]
        below.append([texts[column] for column in columns if column < len(texts)])
    first = [names[column] for column in columns]
    # Most such files have headings, and in many rows a value would be likely to recur.
    return (may_be_headings if len(below) >= MANY_ROWS else looks_like_headings)(first, below)


def _usual_width(text: str, delimiter: str) -> tuple[int, int]:
    """Returns how many of the first rows have the commonest number of cells above one, and that number."""
    rows = islice(_row_pattern(delimiter).finditer(text), ROWS_SAMPLED)
    widths = Counter(width for row in rows if 1 < (width := len(row.captures("next")) + 1) <= _MOST_COLUMNS)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _cell(delimiter: str) -> str:
    return rf' *+"(?P<text>(?:[^"]++|"")*+)" *(?![^{delimiter}\r\n])| *+(?P<text>(?: *+[^{delimiter}\r\n])*+) *+'


def _cell_pattern(delimiter: str) -> Any:
    return regex.compile(rf"(?:{_cell(delimiter)})(?:[{delimiter}]|\Z)")


def _row_pattern(delimiter: str) -> Any:
    return regex.compile(rf"(?=[^\r\n])(?>{_cell(delimiter)})(?:(?P<next>[{delimiter}])(?>{_cell(delimiter)}))*+")
