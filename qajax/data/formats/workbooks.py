"""Reads records from the sheets of an Excel workbook. A cell is read as the text it shows, and no formula is run."""

import csv
import io
import logging
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from qajax.data.formats.number_formats import as_shown
from qajax.data.formats.tables import LINES_SEARCHED, HeaderFinder, Record, records_of
from qajax.errors import QajaxError, first_few, first_line, quoted
from qajax.files.reading import size_limit, too_large

log = logging.getLogger(__name__)

_CELL_BYTES = 8


class _Sheet(NamedTuple):
    title: str
    is_hidden: bool
    rows: dict[int, list[str]]
    """The cells of each row that is not blank, by row number."""
    faults: dict[int, str]
    """The fault of each row that has a formula with no saved result, by row number.

    If that cell were read as empty, its question could become unanswerable.
    """


def workbook_records(content: bytes, name: str, find_header: HeaderFinder, wanted_columns: str) -> list[Record]:
    """Returns the rows of every visible sheet that has a header, and warns of other sheets that are not empty."""
    sheets = [sheet for sheet in _sheets(content, name) if sheet.rows]
    tables = {
        sheet.title: records
        for sheet in sheets
        if not sheet.is_hidden and (records := _records(sheet, name, find_header)) is not None
    }
    unread = [quoted(sheet.title) + " (hidden)" * sheet.is_hidden for sheet in sheets if sheet.title not in tables]
    if not tables:
        looked = f"Its sheets are {first_few(unread)}." if unread else "It is empty."
        raise QajaxError(f"{name}: no visible sheet has a header with columns named {wanted_columns}. {looked}")
    if unread:
        log.warning(f"{name}: sheets not read, being hidden or without {wanted_columns}: {first_few(unread, 50)}.")
    if len(tables) > 1:
        log.warning(f"{name}: these sheets are read as one table: {first_few([*map(quoted, tables)], 50)}.")
    return [record for records in tables.values() for record in records]


def _records(sheet: _Sheet, name: str, find_header: HeaderFinder) -> list[Record] | None:
    """Returns a sheet's records, or None if it has no header. Its top rows go to `find_header` as CSV, one per line."""
    top = io.StringIO()
    for number in range(1, LINES_SEARCHED + 1):
        cells = [" ".join(cell.split()) for cell in sheet.rows.get(number, ())]
        csv.writer(top, quoting=csv.QUOTE_ALL).writerow(cells)
    place = f"sheet {quoted(sheet.title)}"
    if not (header := find_header(top.getvalue(), f"{name}, {place}")):
        return None
    # Rows are padded or cut to the header's width: a sheet omits empty cells, and may have notes beside the table.
    width, records = len(header.names), list[Record]()
    for number, cells in sheet.rows.items():
        if number > header.line:
            row = Record(f"{place}, row {number}", fault=sheet.faults.get(number, ""))
            records += records_of([*cells, *[""] * width][:width], header, row)
    return records


def _sheets(content: bytes, name: str) -> list[_Sheet]:
    import openpyxl  # Only workbooks need this import.

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if "xl/workbook.xml" not in archive.namelist():
            raise QajaxError(
                f"{name}: is a zip file, but no .xlsx workbook. Unzip it, or save the sheet as .xlsx or CSV."
            )
        # `zipfile` never unpacks more of a member than its stated size.
        if sum(member.file_size for member in archive.infolist()) > size_limit():
            raise too_large(name)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions that it drops.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            budget = _Budget(name)
            return [_sheet(each, archive, budget) for each in book.worksheets]
    except QajaxError:
        raise
    except Exception as error:  # Zip, XML and openpyxl errors share no narrower base.
        raise QajaxError(f"{name}: the workbook or zip file is damaged or cut short: {first_line(error)}") from error


class _Budget:
    """Counts the size of the cells read so far, and raises an error once it passes the size limit.

    The zip file's stated sizes are not enough: a repeated text is stored once, and an empty cell is not stored at all.
    """

    def __init__(self, name: str) -> None:
        self._name, self._left = name, size_limit()

    def spend(self, cells: int, characters: int) -> None:
        self._left -= _CELL_BYTES * cells + characters
        if self._left < 0:
            raise too_large(self._name)


def _sheet(source: Any, archive: zipfile.ZipFile, budget: _Budget) -> _Sheet:
    from openpyxl.utils import coordinate_to_tuple, escape, range_boundaries

    source.reset_dimensions()  # Some programs record too small a sheet size, and openpyxl would stop reading there.
    rows = {}
    for number, row in enumerate(source.iter_rows(), start=1):
        cells = [escape.unescape(as_shown(cell.value, cell.number_format or "")) for cell in row]
        budget.spend(len(cells) + 1, sum(map(len, cells)))
        if any(cells):
            rows[number] = cells

    faults, last = {}, max(rows, default=0)
    for kind, reference in _merges_and_uncomputed(archive.open(source._worksheet_path)):
        if kind == "uncomputed":
            number = coordinate_to_tuple(reference)[0]
            faults[number] = f"the formula in {reference} has no saved result. Save the file from a spreadsheet program"
            continue
        # A cell that is merged down over several rows, as a shared context often is, belongs to each of them.
        column, top, _, bottom = range_boundaries(reference)
        if text := "".join(rows.get(top, [])[column - 1 : column]):
            for number in range(top + 1, min(bottom, last) + 1):
                budget.spend(column, len(text))
                if number in rows:
                    rows[number] += [""] * (column - len(rows[number]))
                    rows[number][column - 1] = text
    return _Sheet(source.title, source.sheet_state != "visible", rows, faults)


def _merges_and_uncomputed(xml: Any) -> Iterator[tuple[str, str]]:
    """Yields ("merged", range) for merged cells and ("uncomputed", address) for formulas with no saved result.

    openpyxl reports neither in read-only mode, and in its normal mode it makes an object for every empty cell.
    """
    for _, element in ElementTree.iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            yield "merged", element.attrib["ref"]
        elif tag == "c" and element.find("{*}f") is not None and element.get("t") != "str":
            if not element.findtext("{*}v"):
                yield "uncomputed", element.attrib["r"]
        elif tag == "row":
            element.clear()
