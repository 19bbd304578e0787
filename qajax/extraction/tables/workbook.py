"""The `.xlsx` table. A rerun edits the first sheet in place, so that what a person added to the workbook stays."""

import io
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, BinaryIO

import regex

from qajax.errors import QajaxError, first_line, quoted
from qajax.extraction.fields import Field
from qajax.extraction.tables import sheets
from qajax.extraction.tables.entries import EditError, Entry
from qajax.extraction.tables.records import packed, unpacked
from qajax.extraction.tables.reviews import Seen, review_state
from qajax.extraction.tables.spellings import page_of, quotes_of, real_value, safe, shown, spelled
from qajax.extraction.tables.wide import (
    REVIEWED,
    SOURCE,
    Layout,
    Row,
    WideTable,
    by_source,
    columns_in,
    fields_of,
    heading_in,
    heading_of,
    row_mark,
)
from qajax.files.reading import size_limit, too_large

_TABLE, _QUOTES, _LEGEND, _RECORDS = "Table", "Quotes", "Legend", "qajax record"
_LINK, _SHOW = "quotes and pages", "show"
_QUOTE_WIDTHS = {SOURCE: 30, "field": 20, "quote": 70, "value": 14, "page": 14, "confidence": 13, "review": 18}
_QUOTE_WIDTHS |= {"status": 12, "cause": 30, "question": 50}
_CURRENCY = regex.compile(r"(?:\b[A-Z]{1,3})?\p{Sc}|\b[A-Z]{3}(?= ?\d)|(?<=\d ?)[A-Z]{3}\b")
_MOST_ROWS = 1_048_576


class WorkbookTable(WideTable):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._book: Any = None
        self._sheet: Any = None
        self._quote_sheet: Any = None
        self._quote_columns: dict[str, int] = {}
        self._quote_notes: Row = {}
        """The headings of the columns that a person added to the sheet of quotes."""
        self._quotes: dict[tuple[str, str], list[Row]] = defaultdict(list)

    @staticmethod
    def recognizes(content: bytes) -> bool:
        try:
            with zipfile.ZipFile(io.BytesIO(content)).open("xl/workbook.xml") as file:
                return f'name="{_RECORDS}"'.encode() in file.read(2**22)
        except Exception:  # The errors of a damaged zip file share no narrower base.
            return False

    def headings(self, fields: Sequence[Field]) -> list[str]:
        return [SOURCE, REVIEWED, _LINK, *map(heading_of, fields)]

    def read(self, content: bytes) -> None:
        import openpyxl  # Only workbooks need this import.

        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > size_limit():
            raise too_large(self.path)
        try:
            with warnings.catch_warnings(action="ignore"):  # openpyxl warns of each extension that it does not know.
                self._book = openpyxl.load_workbook(io.BytesIO(content))
            recorded = sheets.grid_of(self._book[_RECORDS])
            records = {
                row: found for row, cells in recorded.items() if (found := unpacked(cells.values(), self.folder))
            }
        except EditError:
            raise QajaxError(f"{self.path}: the hidden sheet {_RECORDS!r} was changed. Undo that.") from None
        except Exception as error:  # Zip, XML and openpyxl errors share no narrower base.
            raise QajaxError(f"{self.path}: the workbook is damaged or cut short: {first_line(error)}") from error

        self._quote_sheet, quotes, header = self._find(_QUOTES, [SOURCE, "field", "quote", "review"])
        self._sheet, self.grid, self.header = self._find(_TABLE, [SOURCE, REVIEWED], [SOURCE, _LINK])
        if self._sheet is None:
            raise QajaxError(
                f"{self.path}: no sheet has the table's headings, {SOURCE!r} and {REVIEWED!r}. Restore them."
            )
        if self._quote_sheet is not None:
            self._read_quotes(quotes, header)
        self.read_rows(records)
        rows, columns = set(self.rows.values()), set(self.columns.values())
        sources = {row: source for source, row in self.rows.items()}
        names = {self.columns.get(heading_of(field)): field.name for field in fields_of(self.entries)}
        self.noted |= {
            (sources[row], names.get(column)) for row, column in sheets.commented(self._sheet) if row in rows
        }
        self._account_for_quotes({_key(*entry.key): entry.key for entries in records.values() for entry in entries})
        for merged in self._sheet.merged_cells.ranges:
            if any(merged.min_row <= row <= merged.max_row for row in (self.header, *rows)) and any(
                merged.min_col <= column <= merged.max_col for column in columns
            ):
                self.faults.append(f"the cells {merged} are merged, which hides what is in them. Unmerge them.")

    def _find(self, title: str, *headers: Sequence[str]) -> tuple[Any, dict[int, Row], int]:
        """Returns the sheet that has one of the headers, with its cells and that header's row. It may be renamed."""
        names = self._book.sheetnames
        for sheet in [self._book[title]] if title in names else self._book.worksheets:
            grid = sheets.grid_of(sheet)
            for row in sorted(grid)[:100] if sheet is not self._quote_sheet else ():
                if any(len(columns_in(grid[row], wanted)) == len(wanted) for wanted in headers):
                    return sheet, grid, row
        if title in names:
            raise QajaxError(
                f"{self.path}: the sheet {title!r} lacks a heading of {', '.join(headers[0])}. Restore it."
            )
        return None, {}, 1

    def _read_quotes(self, grid: dict[int, Row], header: int) -> None:
        self._quote_columns = columns = columns_in(grid[header], _QUOTE_WIDTHS)
        added = {column for cells in grid.values() for column in cells} - set(columns.values())
        self._quote_notes = {column: grid[header].get(column) for column in sorted(added)}
        for row in sorted(number for number in grid if number > header):
            cells = grid[row]
            self._quotes[spelled(cells.get(columns[SOURCE])), heading_in(cells.get(columns["field"]))].append(cells)

    def _account_for_quotes(self, recorded: Mapping[tuple[str, str], tuple[str, str]]) -> None:
        """Finds the cells with notes beside their quotes, and tells of the quotes that belong to no cell."""
        for (source, field), rows in self._quotes.items():
            if (source, field) in recorded and any(row.keys() & self._quote_notes for row in rows):
                self.noted.add(recorded[source, field])
            if (source, field) not in recorded:
                self.faults.append(
                    f"sheet {quoted(self._quote_sheet.title)}: a row is for {quoted(field)} of {quoted(source)}, "
                    "which is no cell of the table. Correct or delete that row."
                )

    def seen(self, entry: Entry, row: int) -> Seen:
        content, rows = self.at(row, heading_of(entry.field)), self._quotes.get(_key(*entry.key), [])
        marks, quotes = ([each.get(self._quote_columns[name]) for each in rows] for name in ("review", "quote"))
        if any(isinstance(each, sheets.Formula) for each in (content, *quotes)):
            raise EditError("it holds a formula. Paste its value instead")
        derived = {
            name: ([each.get(name) for each in _quote_rows(entry)], [each.get(column) for each in rows])
            for name in ("value", "page", "status")
            if rows and (column := self._quote_columns.get(name))
        }
        return Seen(content, marks, quotes or None, derived, keeps_text=True)

    def is_written(self, row: int) -> bool:
        return bool(self.at(row, _LINK) == _SHOW)

    def check(self, sources: Sequence[str], fields: Sequence[Field]) -> None:
        super().check(sources, fields)
        if len(sources) * len(fields) >= _MOST_ROWS:
            raise _too_long(self.path)

    def write(self, file: BinaryIO, entries: Sequence[Entry], renamed: Mapping[str, str]) -> None:
        import openpyxl

        if self._book is None:
            self._book = openpyxl.Workbook()
            self._sheet, self._quote_sheet = self._book.active, self._book.create_sheet(_QUOTES)
            self._sheet.title = _TABLE
            sheets.write_legend(self._book.create_sheet(_LEGEND))
            self._book.create_sheet(_RECORDS).sheet_state = "hidden"
        rows, fields = by_source(entries), fields_of(entries)
        layout = self.layout(list(rows), self.headings(fields), renamed)
        rows = dict(sorted(rows.items(), key=lambda item: layout.rows[item[0]]))
        links = self._write_quotes(rows, {new: old for old, new in renamed.items()})
        self._write_table(rows, fields, layout, links)
        records = sheets.emptied(self._book[_RECORDS])
        records.append(["qajax records here what it extracted, to tell your corrections from it. Do not change this."])
        for row in rows.values():
            records.append(packed(row, self.folder))
        self._book.save(file)

    def _write_table(
        self, rows: Mapping[str, list[Entry]], fields: Sequence[Field], layout: Layout, links: Mapping[str, int]
    ) -> None:
        sheet, columns = self._sheet, layout.columns
        if (layout.dropped_rows or layout.dropped_columns) and sheets.has_formulas(self._book):
            self.notices.append("rows or columns were deleted, so check the formulas that refer to the table.")
        widths = sheets.delete(sheet, layout.dropped_rows, layout.dropped_columns)
        contents: dict[str, list[Any]] = defaultdict(list)
        for source, entries in rows.items():
            own: dict[str, tuple[Any, sheets.Look]] = {heading_of(field): (None, "unread") for field in fields}
            own |= {SOURCE: (safe(source), "plain"), REVIEWED: (row_mark(entries, fields), "plain")}
            own |= {heading_of(entry.field): (_content(entry), _look(entry)) for entry in entries}
            own[_LINK] = (_SHOW, "link")
            currencies = {heading_of(entry.field): _currency(entry) for entry in entries}
            for heading, (content, look) in own.items():
                cell = sheet.cell(layout.rows[source], columns[heading])
                sheets.put(cell, content, look, currencies.get(heading, ""))
                contents[heading] += [content] * (look != "unreadable")
            sheets.link(sheet.cell(layout.rows[source], columns[_LINK]), self._quote_sheet, links[source])
        for heading, column in columns.items():
            sheets.put(sheet.cell(self.header, column), heading, "heading")
            if heading not in self.columns:
                widths[column] = sheets.width_for(heading, contents[heading])
        sheets.finish(sheet, self.header, layout.rows.values(), widths)

    def _write_quotes(self, rows: Mapping[str, list[Entry]], old_names: Mapping[str, str]) -> dict[str, int]:
        """Writes a row for each quote, or for a cell that has none, and returns each document's first row."""
        self._quote_sheet = sheet = sheets.emptied(self._quote_sheet or self._book.create_sheet(_QUOTES))
        for column, heading in enumerate([*_QUOTE_WIDTHS, *self._quote_notes.values()], start=1):
            sheets.put(sheet.cell(1, column), heading, "heading")
        row, firsts = 1, dict[str, int]()
        for entry in (entry for entries in rows.values() for entry in entries):
            before = self._quotes.get(_key(old_names.get(entry.source, entry.source), entry.field.name), [])
            notes = [[each.get(column) for column in self._quote_notes] for each in before]
            for own, added in zip_longest(_quote_rows(entry), [each for each in notes if self._quote_notes]):
                if own is None and not any(each is not None for each in added):
                    continue
                if (row := row + 1) > _MOST_ROWS:
                    raise _too_long(self.path)
                firsts.setdefault(entry.source, row)
                own = own or {SOURCE: safe(entry.source), "field": safe(entry.field.name)}
                for column, heading in enumerate(_QUOTE_WIDTHS, start=1):
                    look = _look(entry) if heading == "review" else "share" if heading == "confidence" else "plain"
                    if own.get(heading) is not None:
                        sheets.put(sheet.cell(row, column), own[heading], look)
                for column, note in enumerate(added or (), start=len(_QUOTE_WIDTHS) + 1):
                    sheets.put(sheet.cell(row, column), note, "plain")
        sheets.finish(sheet, 1, range(2, row + 1), dict(enumerate(_QUOTE_WIDTHS.values(), start=1)))
        return firsts


def _key(source: str, field: str) -> tuple[str, str]:
    return safe(source), heading_in(safe(field))


def _content(entry: Entry) -> Any:
    """Returns what a cell shows. An empty one is no text if a date or a number may be typed in it."""
    return None if (content := shown(entry)) == "" and entry.field.type in ("date", "amount") else content


def _currency(entry: Entry) -> str:
    """Returns the currency to show before an amount, since the amounts of one column may be in several."""
    quote = entry.cell.values[0].text if entry.field.type == "amount" and entry.cell.values else ""
    found = _CURRENCY.search(quote)
    return "" if not found else f"{found[0]} " if found[0].isalpha() else found[0]


def _look(entry: Entry) -> sheets.Look:
    if entry.cell.status == "unreadable":
        return "unreadable"
    if entry.cell.reviewed:
        return "changed" if entry.is_outdated else "reviewed"
    return "doubtful" if entry.cell.needs_review else "plain"


def _quote_rows(entry: Entry) -> list[dict[str, Any]]:
    cell = entry.cell
    shared = {
        SOURCE: safe(entry.source),
        "field": safe(entry.field.name),
        "confidence": cell.confidence,
        "review": review_state(entry),
        "status": cell.status,
        "cause": cell.cause and safe(cell.cause),
        "question": safe(entry.field.question),
    }
    return [
        shared | {"quote": quote, "value": real_value(value), "page": page_of(value), "confidence": value.confidence}
        for quote, value in zip(quotes_of(entry), cell.values, strict=True)
    ] or [shared]


def _too_long(path: Path) -> QajaxError:
    return QajaxError(f"{path}: a sheet holds {_MOST_ROWS:,} rows, and the quotes need more. Write .jsonl or .csv.")
