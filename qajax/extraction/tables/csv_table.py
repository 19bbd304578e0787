"""The `.csv` table, which has each field's page, confidence and review beside it, and a record at each row's end."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from qajax.errors import QajaxError
from qajax.extraction.fields import Field
from qajax.extraction.tables.entries import EditError, Entry
from qajax.extraction.tables.records import PACKED, packed, unpacked
from qajax.extraction.tables.reviews import Seen, review_state
from qajax.extraction.tables.spellings import page_of, quotes_of, safe, shown, spelled
from qajax.extraction.tables.wide import (
    REVIEWED,
    SOURCE,
    WideTable,
    by_source,
    fields_of,
    heading_in,
    heading_of,
    row_mark,
    shifted,
)
from qajax.files.reading import decode_text
from qajax.files.spreadsheets import Number, as_csv

_RECORD = "qajax record"
_RECORD_HEADING = re.compile(rf"{_RECORD}( \d+)?", re.IGNORECASE)
_RECORD_CELL = re.compile(rf'(?:^|[,;\t|]) ?"?{PACKED}[\w=-]{{40}}', re.MULTILINE)
_NEGATIVE = re.compile(r"-[\d.,]+")


class CsvTable(WideTable):
    @staticmethod
    def recognizes(text: str) -> bool:
        return PACKED in text and bool(_RECORD_CELL.search(text))

    def headings(self, fields: Sequence[Field]) -> list[str]:
        return [SOURCE, REVIEWED, *(heading for field in fields for heading in _headings(field).values())]

    def read(self, content: bytes) -> None:
        self._parse(decode_text(content, self.path))
        header = next((row for row, cells in self.grid.items() if _record_columns(cells)), None)
        if header is None:
            raise QajaxError(f"{self.path}: no column is headed {_RECORD!r}. Restore the row of headings.")
        self.header, self.columns = header, _record_columns(self.grid[header])
        records = {}
        for row, cells in self.grid.items():
            try:
                if entries := unpacked(cells.values(), self.folder):
                    records[row] = entries
                    if not any(spelled(cells.get(column)).startswith(PACKED) for column in self.columns.values()):
                        raise EditError("its cells are not under their headings. A delimiter may lack its quotes")
            except EditError as error:
                self.faults.append(f"row {row}: {error}.")
        if not self.faults:
            self.read_rows(records, beside=records)

    def _parse(self, text: str) -> None:
        text = re.sub(r"\Asep=.\r?\n", "", text)
        before = re.search(rf'([,;\t|])( ?)"?{_RECORD}|{_RECORD}"?([,;\t|])( ?)', text, re.IGNORECASE)
        delimiter, space = filter(lambda part: part is not None, before.groups()) if before else (",", "")
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=bool(space), strict=True)
        try:
            for row, cells in enumerate(reader, start=1):
                if filled := {column: cell for column, cell in enumerate(cells, start=1) if cell.strip()}:
                    self.grid[row] = filled
        except csv.Error as error:
            raise QajaxError(f"{self.path}, line {reader.line_num}: is damaged or cut short: {error}.") from None

    def seen(self, entry: Entry, row: int) -> Seen:
        headings = _headings(entry.field)
        quotes = [self.at(row, headings["quote"])] if headings.get("quote") in self.columns else None
        marks = [self.at(row, headings["review"])] if headings["review"] in self.columns else []
        page = headings["page"]
        derived = {"page": ([_pages(entry)], [self.at(row, page)])} if page in self.columns else {}
        return Seen(self.at(row, headings["content"]), marks, quotes, derived)

    def is_written(self, row: int) -> bool:
        return any(cell.startswith(PACKED) for cell in self.grid[row].values())

    def write(self, file: BinaryIO, entries: Sequence[Entry], renamed: Mapping[str, str]) -> None:
        rows, fields = by_source(entries), fields_of(entries)
        records = {source: packed(row, self.folder) for source, row in rows.items()}
        pieces = [_RECORD, *(f"{_RECORD} {count + 1}" for count in range(1, max(map(len, records.values()))))]
        layout = self.layout(list(rows), [*self.headings(fields), *pieces], renamed)

        dropped = set(layout.dropped_rows)
        grid = {
            shifted(row, layout.dropped_rows): {
                shifted(column, layout.dropped_columns): Number(cell) if _NEGATIVE.fullmatch(cell) else cell
                for column, cell in cells.items()
                if column not in layout.dropped_columns
            }
            for row, cells in self.grid.items()
            if row not in dropped
        }
        grid.setdefault(self.header, {}).update({column: heading for heading, column in layout.columns.items()})
        for source, row in rows.items():
            own: dict[str, Any] = {SOURCE: safe(source), REVIEWED: row_mark(row, fields)}
            own |= zip(pieces, records[source], strict=False)
            for entry in row:
                own |= _cells(entry)
            cells = grid.setdefault(layout.rows[source], {})
            cells.update({column: own.get(heading) for heading, column in layout.columns.items()})
        columns = range(1, 1 + max(map(max, filter(None, grid.values()))))
        table = ([grid.get(row, {}).get(column) for column in columns] for row in range(1, max(grid) + 1))
        # Without the byte-order mark, Excel would not read the file as UTF-8.
        file.write(as_csv(table).encode("utf-8-sig"))


def _record_columns(header: Mapping[int, Any]) -> dict[str, int]:
    return {heading_in(cell).lower(): at for at, cell in header.items() if _RECORD_HEADING.fullmatch(cell.strip())}


def _headings(field: Field) -> dict[str, str]:
    """Returns the heading of each of a field's columns. The quote has its own if the cell may not show it."""
    name, has_quote = heading_of(field), field.type in ("date", "amount", "presence")
    return {"content": name} | {
        part: f"{name}: {part}" for part in [*["quote"] * has_quote, "page", "confidence", "review"]
    }


def _pages(entry: Entry) -> str:
    return "\n".join(spelled(page_of(value)) for value in entry.cell.values).rstrip()


def _cells(entry: Entry) -> dict[str, Any]:
    cell, content = entry.cell, shown(entry)
    confidences = [value.confidence for value in cell.values] if len(cell.values) > 1 else [cell.confidence]
    parts = {
        "content": content if isinstance(content, str) else Number(spelled(content)),
        "quote": "\n".join(quotes_of(entry)),
        "page": _pages(entry),
        "confidence": "\n".join(f"{each:.2f}" for each in confidences if each is not None),
        "review": review_state(entry),
    }
    return {heading: parts[part] for part, heading in _headings(entry.field).items()}
