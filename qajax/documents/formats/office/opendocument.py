"""Restates an OpenDocument text, spreadsheet or presentation."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from xml.etree.ElementTree import Element, SubElement

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import BOLD, HEADINGS, SLIDE, Writer
from qajax.documents.formats.office.package import LOCKED, Package, Refusal, blank, local_name
from qajax.documents.formats.office.parts import EMBEDDED, running_document, slides_document
from qajax.documents.formats.office.sheets import DRAWINGS, HIDDEN, sheets_document
from qajax.documents.formats.office.symbols import EMPTY_BOX, TICKED_BOX, drawn
from qajax.documents.formats.typography import shifted

_OFFICE, _TEXT, _TABLE, _DRAW, _STYLE, _SHOW, _SVG, _FORM = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "text", "table", "drawing", "style", "presentation", "svg-compatible", "form")
)
_ADDRESS, _ID = "{http://www.w3.org/1999/xlink}href", "{http://www.w3.org/XML/1998/namespace}id"
_FIELD = "{urn:openoffice:names:experimental:ooo-ms-interop:xmlns:field:1.0}"
_FAMILIES = {"p": "paragraph", "h": "paragraph", "span": "text", "a": "text"}
"""The family of an element's style, where it is not the element's own name."""
_UNSEEN = {f"{_OFFICE}annotation", f"{_SVG}title", f"{_SVG}desc"} | {
    _TEXT + tag for tag in ("ruby-text", "placeholder", "script", "number")
}
"""The converter would put the text of these into the sentence around them."""
_SECTIONS = {_TEXT + tag for tag in ("numbered-paragraph", "table-index", "user-index", "object-index")}
"""These hold paragraphs as a section does, but the converter passes over them."""


def odf_document(content: bytes, name: str) -> Document:
    kind, sheets, causes = _restate(package := Package(content))
    if kind == "spreadsheet":
        return sheets_document(package.packed(), name, sheets, causes)
    if kind == "presentation":
        return slides_document(Writer(package.packed()), name, causes)
    return running_document(package.packed(), name, causes)


def _restate(package: Package) -> tuple[str, list[str], list[str]]:
    """Returns the kind of document, the names of the sheets that show, and the causes of what is not read."""
    if "META-INF/manifest.xml" in package.names and b":encryption-data" in package.read("META-INF/manifest.xml"):
        raise Refusal(LOCKED)
    common = package.tree("styles.xml") if "styles.xml" in package.names else Element("none")
    with package.edited("content.xml") as root:
        body = root.findall(f"{_OFFICE}body/*")[0]
        if (kind := local_name(body)) == "text":
            _add_margins(body, common, root)
            _number_items(body, [common, root])
        sheets = body.findall(f"{_TABLE}table") if kind == "spreadsheet" else []
        causes = [cause for sheet in sheets for cause in _hide_cells(sheet)]
        _Restater(common, root).restate(body, {})
        _add_marks(body)
    causes += [HIDDEN for sheet in sheets if sheet.tag != f"{_TABLE}table"]
    for each in [] if sheets else [*body.iter(f"{_DRAW}object"), *body.iter(f"{_DRAW}object-ole")]:
        part = f"{each.get(_ADDRESS, '').strip('./')}/content.xml"
        is_formula = "math" in map(local_name, [package.tree(part)] if part in package.names else each)
        causes += [] if is_formula else [EMBEDDED]
    return kind, [sheet.attrib[f"{_TABLE}name"] for sheet in sheets if f"{_TABLE}name" in sheet.attrib], causes


class _Restater:
    def __init__(self, *roots: Element) -> None:
        styles = (style for root in roots for style in root.iter(f"{_STYLE}style"))
        self._styles = {(style.get(f"{_STYLE}family"), style.get(f"{_STYLE}name")): style for style in styles}
        faces = (face for root in roots for face in root.iter(f"{_STYLE}font-face"))
        self._fonts = {face.get(f"{_STYLE}name"): face.get(f"{_SVG}font-family", "") for face in faces}
        self._controls = {each.get(f"{_FORM}id"): each for root in roots for each in root.iterfind(f".//{_FORM}form/*")}
        self._looks: dict[tuple[str, str | None], dict[str, str]] = {}

    def restate(self, element: Element, look: dict[str, str]) -> None:
        """`look` holds the settings of the text around the element."""
        family = _FAMILIES.get(tag := local_name(element), tag)
        own = self._look(family, element.get(f"{_TEXT}style-name") or element.get(f"{_TABLE}style-name"))
        look = {} if element.tag == f"{_TEXT}note" else look | own
        is_off = element.get(f"{_TEXT}display") == "none" or own.get("display") == "false"
        marks = [element, *element.findall(f"{_TEXT}hidden-paragraph")]
        if element.tag in _UNSEEN or is_off or any(each.get(f"{_TEXT}is-hidden") == "true" for each in marks):
            blank(element)
        element.text = _shown(element.text or self._filled_in(element), look)
        for child in element:
            if child.tag == f"{_TEXT}note" and not _shown("x", look):
                blank(child)
            self.restate(child, look)
            child.tail = _shown(child.tail, look)
        if element.tag in _SECTIONS:
            element.tag = f"{_TEXT}section"
        elif element.tag == f"{_TABLE}table-cell" and len(element):
            element.attrib.pop(f"{_OFFICE}value-type", None)  # The converter shows the value of a cell with no text.
            SubElement(element, f"{_TEXT}p").text = BOLD * (look.get("font-weight") == "bold")
        elif _is_shape_with_text(element):  # The converter keeps a shape's paragraphs apart only in a text box.
            element.tag, element[:] = f"{_DRAW}frame", [_around(f"{_DRAW}text-box", *element)]

    def _look(self, family: str, name: str | None) -> dict[str, str]:
        """Returns a style's settings for text and tables, with those that it inherits."""
        if (key := (family, name)) not in self._looks:
            self._looks[key] = {}  # This ends a circle of styles that are based on each other.
            if (style := self._styles.get(key)) is not None:
                groups = [*style.iterfind(f"{_STYLE}text-properties"), *style.iterfind(f"{_STYLE}table-properties")]
                own = {key.rpartition("}")[2]: value for group in groups for key, value in group.items()}
                if font := own.get("font-name"):
                    own["font-family"] = self._fonts.get(font, font)
                self._looks[key] = self._look(family, style.get(f"{_STYLE}parent-style-name")) | own
        return self._looks[key]

    def _filled_in(self, element: Element) -> str:
        """Returns what a form's field or control shows, and nothing for any other element."""
        if (key := element.get(f"{_DRAW}control")) and (control := self._controls.get(key)) is not None:
            state = control.get(f"{_FORM}current-state", control.get(f"{_FORM}current-selected"))
            box = TICKED_BOX if state in ("checked", "true") else EMPTY_BOX
            box = box if local_name(control) in ("checkbox", "radio") else ""
            return f"{box} {control.get(f'{_FORM}current-value', control.get(f'{_FORM}label', ''))} "
        if element.tag != f"{_FIELD}fieldmark":
            return ""
        values = [(each.get(f"{_FIELD}name"), each.get(f"{_FIELD}value", "")) for each in element]
        if element.get(f"{_FIELD}type", "").endswith("CHECKBOX"):
            return TICKED_BOX if ("Checkbox_Checked", "true") in values else EMPTY_BOX
        options = dict(enumerate(value for key, value in values if key == "Dropdown_ListEntry"))
        return options.get(int(dict(values).get("Dropdown_Selected", 0)), "")


def _is_shape_with_text(element: Element) -> bool:
    is_shape = element.tag.startswith(_DRAW) and local_name(element) not in ("text-box", "image", "page")
    return is_shape and any(child.tag.startswith(_TEXT) and any(child.itertext()) for child in element)


def _shown(text: str | None, look: dict[str, str]) -> str:
    if not text or look.get("display") == "none" or look.get("text-line-through-style", "none") != "none":
        return ""
    text, rise = drawn(text, look.get("font-family", "").strip("'\"")), look.get("text-position", "0").partition(" ")[0]
    return shifted("sub" if rise.startswith(("sub", "-")) else "sup", text) if rise.strip("0%") else text


def _number_items(body: Element, roots: list[Element]) -> None:
    """States the number of each item of a list. The converter miscounts a list that goes on at an inner level."""
    starts = {
        (style.get(f"{_STYLE}name"), int(level.get(f"{_TEXT}level", 1)) - 1): int(level.get(f"{_TEXT}start-value", 1))
        for root in roots
        for style in root.iter(f"{_TEXT}list-style")
        for level in style
    }

    def number(items: Element, style: str | None, counts: list[int], depth: int) -> None:
        for item in items:
            # An item that only holds an inner list is not shown, and stands for the one before it.
            is_shown = item.tag == f"{_TEXT}list-item" and not (len(item) and item[0].tag == f"{_TEXT}list")
            if depth == len(counts):
                counts.append(starts.get((style, depth), 1) - (item.tag != f"{_TEXT}list-item"))
            elif is_shown:
                counts[depth:] = [counts[depth] + 1]
            counts[depth] = int(item.attrib.setdefault(f"{_TEXT}start-value", str(counts[depth])))
            for inner in item.iterfind(f"{_TEXT}list"):
                number(inner, style, counts, depth + 1)

    earlier: dict[str | None, list[int]] = {}
    inner = set(body.iterfind(f".//{_TEXT}list/*/{_TEXT}list"))
    for items in (each for each in body.iter(f"{_TEXT}list") if each not in inner):
        style, goes_on = items.get(f"{_TEXT}style-name"), items.get(f"{_TEXT}continue-numbering") == "true"
        counts = earlier.get(items.get(f"{_TEXT}continue-list", f"style {style}" if goes_on else ""), [])
        earlier[f"style {style}"] = earlier[items.get(_ID)] = counts
        number(items, style, counts, 0)


def _add_margins(body: Element, styles: Element, content: Element) -> None:
    """Adds each distinct header and footer to a text, and gives a paragraph to each shape that is fixed to a page."""
    pages = styles.findall(f".//{_STYLE}master-page")
    named = {
        value
        for root in (styles, content)
        for each in root.iter()
        for key, value in each.items()
        if key.endswith(("}master-page-name", "}next-style-name"))
    }
    used = [page for page in pages if page is pages[0] or page.get(f"{_STYLE}name") in named]
    margins = (each for page in used for each in page if each.get(f"{_STYLE}display") != "false")
    body.extend(block for each in {"".join(each.itertext()): each for each in margins}.values() for block in each)
    body[:] = [_around(f"{_TEXT}p", child) if child.tag.startswith(_DRAW) else child for child in body]


def _add_marks(body: Element) -> None:
    for page in body.iterfind(f"{_DRAW}page"):
        page.insert(0, mark := Element(f"{_DRAW}frame", {f"{_SHOW}class": "title"}))
        SubElement(SubElement(mark, f"{_DRAW}text-box"), f"{_TEXT}p").text = SLIDE
    rows = body.findall(f".//{_TABLE}table-header-rows/*")
    for table in body.iterfind(f".//{_TABLE}table[@{_TABLE}use-first-row-styles='true']"):
        rows += table.findall(f"{_TABLE}table-row")[:1]
    for cell in (cell for row in rows for cell in row.findall(f"{_TABLE}table-cell")[:1]):
        SubElement(cell, f"{_TEXT}p").text = HEADINGS


def _hide_cells(sheet: Element) -> Iterator[str]:
    """Empties the cells of hidden rows and columns, and yields the cause for each thing that is not read."""

    def width(element: Element) -> int:
        return int(element.get(f"{_TABLE}number-columns-repeated", 1))

    def is_hidden(element: Element) -> bool:
        return element.get(f"{_TABLE}visibility", "visible") != "visible"

    columns = list(sheet.iter(f"{_TABLE}table-column"))
    edges = list(accumulate(map(width, columns)))
    for row in list(sheet.iter(f"{_TABLE}table-row")):
        starts = accumulate(map(width, row), initial=0)
        for cell, start in (each for each in zip(row, starts, strict=False) if len(each[0])):
            over = columns[bisect_right(edges, start) : bisect_right(edges, start + width(cell) - 1) + 1]
            if is_hidden(row) or (over and all(map(is_hidden, over))):
                del cell[:]
                cell.attrib.pop(f"{_OFFICE}value-type", None)
                yield HIDDEN
        if is_hidden(row) and all(cell.get(f"{_TABLE}number-rows-spanned", "1") == "1" for cell in row):
            blank(row)
    if any("".join(each.itertext()).strip() for each in sheet.iter() if each.tag.startswith(_DRAW)):
        yield DRAWINGS


def _around(tag: str, *children: Element) -> Element:
    element = Element(tag)
    element.extend(children)
    return element
