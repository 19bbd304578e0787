"""Finds the headings and rows of a CSV or TSV file. The text itself stays as it is, so offsets fit the file.

The `csv` module is of no use here, since it does not say where in the text a cell lies.
"""

from collections import Counter
from itertools import islice
from typing import Any

import regex

from qajax.documents.document import Document, Row, Table
from qajax.documents.formats.tables import are_names

_DELIMITERS = "\t;,|"
_ROWS_SAMPLED, _MOST_COLUMNS = 50, 500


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
            if number < _ROWS_SAMPLED and (is_short or (len(filled) < width and not are_headings)):
                continue  # A title or a date comes before the headings.
            if not are_headings:
                break
            table = Table(row.span(), headings, cell)
        if len(row.captures("next")) < 10 * width:  # A far wider line is no row of this table.
            rows.append(Row(row.start(), row.end(), table))
    return Document(text, name, rows=rows)


def _usual_width(text: str, delimiter: str) -> tuple[int, int]:
    """Returns how many of the first rows have the commonest number of cells above one, and that number."""
    rows = islice(_row_pattern(delimiter).finditer(text), _ROWS_SAMPLED)
    widths = Counter(width for row in rows if 1 < (width := len(row.captures("next")) + 1) <= _MOST_COLUMNS)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _cell(delimiter: str) -> str:
    return rf' *+"(?P<text>(?:[^"]++|"")*+)" *(?![^{delimiter}\r\n])| *+(?P<text>(?: *+[^{delimiter}\r\n])*+) *+'


def _cell_pattern(delimiter: str) -> Any:
    return regex.compile(rf"(?:{_cell(delimiter)})(?:[{delimiter}]|\Z)")


def _row_pattern(delimiter: str) -> Any:
    return regex.compile(rf"(?=[^\r\n])(?>{_cell(delimiter)})(?:(?P<next>[{delimiter}])(?>{_cell(delimiter)}))*+")
