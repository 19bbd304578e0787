"""Restates an Excel file (.xlsx), so that its cells read as they are displayed."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from qajax.documents.document import Document
from qajax.documents.formats.office.cell_formats import BUILT_IN, OWN_LOOK, CellFormats, Font
from qajax.documents.formats.office.dates import days_of
from qajax.documents.formats.office.package import LINK, SHIFTS, Package, Refusal, is_on
from qajax.documents.formats.office.sheets import DRAWINGS, HIDDEN, sheets_document
from qajax.documents.formats.office.symbols import drawn
from qajax.documents.formats.typography import shifted
from qajax.files.reading import size_limit, too_large

_S = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_LAST_COLUMN = "16384"
_UNCOMPUTED = "Some of its formulas have no stored result. Open it in a spreadsheet program, and save it again."


def xlsx_document(content: bytes, name: str) -> Document:
    names, causes, formats = _restate(package := Package(content), name)
    return sheets_document(package.packed(), name, names, causes, formats.displayed)


def _restate(package: Package, name: str) -> tuple[list[str], list[str], CellFormats]:
    """Returns the names of the sheets that show, the cause for each thing that is not read, and the cells' formats."""
    if not (main := package.main_part("xl/workbook.xml")).endswith(".xml"):
        raise Refusal("is a binary workbook (.xlsb), which qajax does not read. Save it as .xlsx.")
    workbook, parts = package.tree(main), package.linked(main, "worksheet", "chartsheet", "dialogsheet", "xlMacrosheet")
    formats = CellFormats(any(is_on(each.get("date1904")) for each in workbook.iterfind(f"{_S}workbookPr")))
    is_stale = any(is_on(each.get("fullCalcOnLoad")) for each in workbook.iterfind(f"{_S}calcPr"))
    for part in package.linked(main, "styles").values():
        with package.edited(part) as styles:
            _restate_styles(styles, formats)
    names, causes, lengths, left = [], [], dict[str, int](), size_limit()
    for part in package.linked(main, "sharedStrings").values():
        if _restate_runs(strings := package.tree(part)):
            package.put(part, strings)
        lengths = {str(index): sum(map(len, each.itertext())) for index, each in enumerate(strings)}
    for sheet in workbook.iterfind(f"{_S}sheets/{_S}sheet"):
        if sheet.get("state", "visible") != "visible":
            causes.append(HIDDEN)
        elif part := parts.pop(sheet.get(LINK), ""):
            names.append(sheet.get("name", ""))
            causes += _restate_sheet(package, part, cells := package.tree(part), is_stale, formats.counts_from_1904)
            # A text is stored once, however many cells show it.
            shared = [each.text.strip() for each in cells.iterfind(f".//{_S}c[@t='s']/{_S}v") if each.text]
            if not lengths.keys() >= set(shared):
                raise ValueError("the text of some of its cells is missing")
            if (left := left - sum(map(lengths.__getitem__, shared))) < 0:
                raise too_large(name)
        elif sheet.get(LINK):  # An old module of macros is listed as a sheet, and links to nothing.
            raise ValueError(f"its sheet {sheet.get('name')} is missing")
    return names, causes, formats


def _restate_styles(styles: Element, formats: CellFormats) -> None:
    codes = BUILT_IN | {
        int(each.get("numFmtId", 0)): each.get("formatCode", "") for each in styles.iterfind(f"{_S}numFmts/*")
    }
    fonts = {
        index: Font(_setting(font, "name"), is_on(_setting(font, "b")), is_on(_setting(font, "strike")))
        for index, font in enumerate(styles.iterfind(f"{_S}fonts/{_S}font"))
    }
    added = SubElement(styles, f"{_S}numFmts")
    for key, style in enumerate(styles.iterfind(f"{_S}cellXfs/{_S}xf"), start=max(*codes, 999) + 1):
        font = fonts.get(int(style.get("fontId", 0)), Font())
        if code := formats.restated(codes.get(int(style.get("numFmtId", 0)), ""), font):
            style.set("numFmtId", str(key))
            SubElement(added, f"{_S}numFmt", numFmtId=str(key), formatCode=code)


def _restate_runs(root: Element) -> bool:
    """Restates the texts that have several looks, and says whether there are any."""
    runs = list(root.iter(f"{_S}r"))
    for run in runs:
        for look, each in zip(run.iterfind(f"{_S}rPr"), run.iterfind(f"{_S}t"), strict=False):
            text = "" if is_on(_setting(look, "strike")) else drawn(each.text or "", _setting(look, "rFont"))
            shift = SHIFTS.get(_setting(look, "vertAlign") or "")
            each.text = OWN_LOOK + (shifted(shift, text) if shift else text) + OWN_LOOK
    return bool(runs)


def _restate_sheet(
    package: Package, part: str, sheet: Element, is_stale: bool, counts_from_1904: bool
) -> Iterator[str]:
    """Yields the cause for each thing on a sheet that is not read."""
    hidden = [each for tag in ("row", "col") for each in sheet.iter(_S + tag) if is_on(each.get("hidden"))]
    if any(each.get("max", _LAST_COLUMN) != _LAST_COLUMN or any(each.itertext()) for each in hidden):
        yield HIDDEN
    # Libraries that write workbooks compute nothing. They store no result or a zero, for Excel to replace on opening.
    uncomputed = [
        cell
        for cell in sheet.iter(f"{_S}c")
        if cell.find(f"{_S}f") is not None and cell.get("t") != "str"
        if cell.findtext(f"{_S}v", "") in ("", "0" * is_stale)
    ]
    for cell in uncomputed:
        del cell[:]
        yield _UNCOMPUTED
    for cell in (dates := sheet.findall(f".//{_S}c[@t='d']")):  # Strict files spell dates out.
        del cell.attrib["t"]
        for value in cell.iterfind(f"{_S}v"):
            value.text = value.text and str(days_of(value.text, counts_from_1904))
    # A title that is merged across a whole row would have the converter count 16,384 places in every row.
    merges = [each for each in sheet.iter(f"{_S}mergeCell") if re.match(r"[A-Y]\d+:XFD", each.get("ref", ""))]
    for merge in merges:
        merge.set("ref", merge.attrib["ref"].replace(":XFD", ":Z"))
    if _restate_runs(sheet) or uncomputed or dates or merges:
        package.put(part, sheet)
    for drawing in package.linked(part, "drawing").values():
        if any(each.text for each in package.tree(drawing).iterfind(".//{*}twoCellAnchor/{*}sp//{*}t")):
            yield DRAWINGS


def _setting(font: Element, name: str) -> str | None:
    return next((each.get("val", "on") for each in font.iterfind(_S + name)), None)
