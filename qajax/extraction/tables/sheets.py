"""Reads, fills and styles the cells of a worksheet, with no knowledge of what they mean."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import date
from typing import Any, Literal
from weakref import WeakKeyDictionary

from qajax.extraction.tables.spellings import spelled
from qajax.extraction.tables.wide import Row, shifted

Look = Literal["plain", "share", "link", "heading", "doubtful", "reviewed", "changed", "unreadable", "unread"]

# Each state differs in its type or its border too, for those who cannot tell the colours apart.
_LOOKS: dict[Look, tuple[str | None, dict[str, Any], str | None]] = {
    "plain": (None, {}, None),
    "share": (None, {}, None),
    "link": (None, {"color": "0B57D0", "underline": "single"}, None),
    "heading": ("24364B", {"color": "FFFFFF", "bold": True}, None),
    "doubtful": ("FFF3C4", {"italic": True}, "dashed"),
    "reviewed": ("DDF1DD", {"bold": True}, "thin"),
    "changed": ("FFD9B3", {"bold": True, "italic": True}, "mediumDashed"),
    "unreadable": ("F8DCDC", {"color": "8A1C1C"}, None),
    "unread": ("E7E7E7", {}, "dotted"),
}
_LEGEND: list[tuple[str, Look, str]] = [
    ("How cells look", "heading", ""),
    ("Plain", "plain", "Extracted with confidence. An empty cell means that the document does not say."),
    ("Italic, dashed", "doubtful", "Doubtful, so it needs review."),
    ("Bold, boxed", "reviewed", "Reviewed by a person. qajax never overwrites it, and can learn from it."),
    (
        "Bold italic, dashed",
        "changed",
        "Reviewed, but the document or question has changed since. Check and mark it again.",
    ),
    ("[unreadable]", "unreadable", "The document could not be read. It is tried again on the next run."),
    ("Empty, dotted", "unread", "Not read, since the document or the field is no longer listed."),
    ("How to review", "heading", ""),
    (
        "Correct a cell",
        "plain",
        "Type or paste the document's own words, a date or a number. Put each value on a line.",
    ),
    ("Say it is absent", "plain", "Empty the cell."),
    ("Confirm a row", "plain", 'Type x under "reviewed". That confirms every cell of the row, the empty ones too.'),
    (
        "Confirm one cell",
        "plain",
        'On the sheet Quotes, which has each quote\'s page and confidence, type x under "review".',
    ),
    ("Take a review back", "plain", 'On the sheet Quotes, type no under "review". The cell is then read again.'),
    ("Then", "plain", "Save as .xlsx. The cells change their look when qajax extract next runs on this file."),
    (
        "Make it yours",
        "plain",
        "Sort, filter, and add columns and sheets. Leave the headings and the sources as they are.",
    ),
    ("Before you share it", "plain", "A hidden sheet keeps the runner-up quotes, and those that you replaced."),
]
_NARROWEST, _WIDEST, _MOST_LINES, _LINE_POINTS = 12, 48, 8, 15
_styles: WeakKeyDictionary[Any, dict[tuple[Look, str], Any]] = WeakKeyDictionary()


class Formula(str):
    """The text of a formula that a person wrote."""


def grid_of(sheet: Any) -> dict[int, Row]:
    """Returns the cells that are not empty. openpyxl's public ways would make an object for every empty one too."""
    grid: dict[int, Row] = {}
    for (row, column), cell in sorted(sheet._cells.items()):
        if spelled(content := cell.value).strip():
            if cell.data_type == "f":
                # LibreOffice saves a typed TRUE as a formula.
                content = {"=TRUE()": True, "=FALSE()": False}.get(content, Formula(getattr(content, "text", content)))
            grid.setdefault(row, {})[column] = content
    return grid


def commented(sheet: Any) -> set[tuple[int, int]]:
    return {place for place, cell in sheet._cells.items() if cell.comment}


def has_formulas(book: Any) -> bool:
    return any(cell.data_type == "f" for sheet in book.worksheets for cell in sheet._cells.values())


def emptied(sheet: Any) -> Any:
    """Returns an empty sheet that has taken the place of `sheet`."""
    book, place = sheet.parent, sheet.parent.index(sheet)
    book.remove(sheet)
    sheet._cells.clear()  # They refer to the sheet, so they would outlive it.
    new = book.create_sheet(sheet.title, place)
    new.sheet_state = sheet.sheet_state
    return new


def put(cell: Any, content: Any, look: Look, currency: str = "") -> None:
    """Fills a cell. Text, even if it is empty, stays text whatever a person types there."""
    number_format = "General"
    if isinstance(content, str) and not isinstance(content, Formula):
        cell.value, cell.data_type, number_format = content or None, "s" if content else "n", "@"
    else:
        cell.value = content
        if isinstance(content, date):
            number_format = "yyyy-mm-dd"
        elif isinstance(content, float):
            number_format = "0.00" if look == "share" else "#,##0" if content.is_integer() else "#,##0.00####"
            number_format = f'"{currency}"{number_format}' if currency else number_format
    # openpyxl takes far longer to look a style up than to copy one.
    known = _styles.setdefault(cell.parent.parent, {})
    if (look, number_format) not in known:
        known[look, number_format] = _styled(cell, look, number_format)
    cell._style = copy(known[look, number_format])


def _styled(cell: Any, look: Look, number_format: str) -> Any:
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side

    colour, font, line = _LOOKS[look]
    side = Side(line, color="7A7A7A") if line else Side()
    cell.font = Font(name="Calibri", size=11, **font)
    cell.fill = PatternFill("solid", fgColor=colour) if colour else PatternFill()
    cell.border = Border(side, side, side, side)
    cell.alignment = Alignment("right" if "0" in number_format else "left", "top", wrap_text=True, indent=1)
    cell.number_format = number_format
    return copy(cell._style)


def link(cell: Any, sheet: Any, row: int) -> None:
    from openpyxl.utils import quote_sheetname
    from openpyxl.worksheet.hyperlink import Hyperlink

    cell.hyperlink = Hyperlink(cell.coordinate, location=f"{quote_sheetname(sheet.title)}!A{row}")


def delete(sheet: Any, rows: Sequence[int], columns: Sequence[int]) -> dict[int, float]:
    """Deletes rows and columns, and returns the widths of the columns that remain, with 0 for a hidden one."""
    from openpyxl.formula.translate import Translator, TranslatorError

    cells, dropped = dict(sheet._cells), set(rows)
    sheet._cells.clear()
    for (row, column), cell in cells.items():
        if row not in dropped and column not in columns:
            origin, cell.row, cell.column = cell.coordinate, shifted(row, rows), shifted(column, columns)
            sheet._cells[cell.row, cell.column] = cell
            if cell.hyperlink:
                cell.hyperlink.ref = cell.coordinate
            if cell.row != row and cell.data_type == "f" and isinstance(cell.value, str):
                with suppress(TranslatorError):  # A formula beside a document mostly refers to its own row.
                    cell.value = Translator(cell.value, origin).translate_formula(row_delta=cell.row - row)
    # A file may give one width to a run of columns, which must not overlap the widths that are set later.
    widths = {
        shifted(column, columns): 0 if each.hidden else each.width
        for each in sheet.column_dimensions.values()
        for column in range(each.min or 1, min(each.max or 0, sheet.max_column + len(columns)) + 1)
        if column not in columns
    }
    sheet.column_dimensions.clear()
    return widths


def width_for(heading: str, contents: Iterable[Any]) -> float:
    lengths = sorted(max(map(len, spelled(each).split("\n"))) for each in contents) or [0]
    return min(max(lengths[len(lengths) * 9 // 10] + 6, min(len(heading), 24) + 6, _NARROWEST), _WIDEST)


def finish(sheet: Any, header: int, rows: Iterable[int], widths: Mapping[int, float]) -> None:
    """Sets the widths and heights, freezes the header and the first column, and gives the header a filter."""
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.filters import AutoFilter

    for column, width in widths.items():
        dimension = sheet.column_dimensions[get_column_letter(column)]
        dimension.width, dimension.hidden = width or _NARROWEST, not width
    # A row that fitted itself to a long clause would fill the screen.
    lines = dict.fromkeys((header, *rows), 1)
    for (row, column), cell in sheet._cells.items():
        if row in lines and isinstance(cell.value, str) and (width := widths.get(column, 0)):
            needed = sum(math.ceil((len(line) + 1) / max(width - 2, 1)) for line in cell.value.split("\n"))
            lines[row] = max(lines[row], min(needed, _MOST_LINES))
    for row, count in lines.items():
        sheet.row_dimensions[row].height, sheet.row_dimensions[row].hidden = _LINE_POINTS * count + 3, False
    if sheet.sheet_view.pane is None:
        sheet.freeze_panes = sheet.cell(header + 1, 2)
    last = max(column for row, column in sheet._cells if row == header)
    whole = f"A{header}:{get_column_letter(last)}{max(lines)}"
    # Excel refuses a sheet whose filter overlaps a range that was formatted as a table, which has a filter of its own.
    formatted = [each for each in sheet.tables.values() if re.match(rf"A{header}:", each.ref)]
    for each in formatted:
        each.ref, each.tableColumns, each.autoFilter, each.sortState = whole, [], None, None
    sheet.auto_filter = AutoFilter(None if sheet.tables else whole)


def write_legend(sheet: Any) -> None:
    for row, (name, look, meaning) in enumerate(_LEGEND, start=1):
        put(sheet.cell(row, 1), name, look)
        put(sheet.cell(row, 2), meaning, "heading" if look == "heading" else "plain")
        sheet.row_dimensions[row].height = _LINE_POINTS + 6
    sheet.column_dimensions["A"].width, sheet.column_dimensions["B"].width = 24, 96
    sheet.sheet_view.showGridLines = False
