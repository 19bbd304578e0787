"""Restates a Word file (.docx) as it reads once its tracked changes are accepted."""

from collections.abc import Iterable
from string import ascii_letters
from xml.etree.ElementTree import Element, SubElement

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import HEADINGS
from qajax.documents.formats.office.drawings import restate_drawings
from qajax.documents.formats.office.numbering import Numbering, W, by_id, value_of
from qajax.documents.formats.office.package import LINK, SHIFTS, Package, blank, is_on, local_name
from qajax.documents.formats.office.parts import EMBEDDED, running_document
from qajax.documents.formats.office.symbols import EMPTY_BOX, TICKED_BOX, drawn, field_symbol
from qajax.documents.formats.typography import is_shift, shifted

# A `Fallback` repeats a text box for older programs, and `rt` is the pronunciation printed above a word.
_UNSEEN = {"del", "moveFrom", "Fallback", "rt"}
_DELETIONS = {"tr": "trPr/del", "tc": "tcPr/cellDel"}
_WRAPPERS = {"sdt", "sdtContent", "customXml", "AlternateContent", "Choice"}
_CONTENT = {"t", "drawing", "pict", "object", "footnoteReference", "endnoteReference"}
_ALT_CHUNK = "A document embedded in it is not read. Saving the file again in Word merges it in."


def docx_document(content: bytes, name: str) -> Document:
    """Returns the body, then each distinct header and footer once, and then the footnotes and endnotes."""
    package = Package(content)
    main = package.main_part("word/document.xml")

    def trees(*kinds: str) -> list[Element]:
        return [package.tree(part) for kind in kinds for part in package.linked(main, kind).values()]

    restater = _Restater(trees("styles"), trees("numbering"))
    with package.edited(main) as root:
        links = package.linked(main, "header") | package.linked(main, "footer")
        unused = _unused_margins(root, trees("settings"))
        shown = (package.tree(part) for key, part in links.items() if key not in unused)
        margins = {"".join(part.itertext()): part for part in shown}
        body, *others = root.findall(f"{W}body")
        body.extend(block for part in (*others, *margins.values()) for block in part)
        root[:] = [body]
        restater.restate(root)
    for part in package.linked(main, "footnotes", "endnotes").values():
        with package.edited(part) as notes:
            restater.restate(notes)
    causes = [*restate_drawings(package, main), *(_ALT_CHUNK for _ in root.iter(f"{W}altChunk"))]
    causes += (EMBEDDED for _ in root.iterfind(".//{*}OLEObject"))
    return running_document(package.packed(), name, causes)


def _unused_margins(root: Element, settings: list[Element]) -> set[str | None]:
    """Returns the ids of the headers and footers for first or even pages, which Word keeps when they are turned off."""
    sections = list(root.iter(f"{W}sectPr"))
    is_used = {
        "first": any(is_on(value_of(section, "titlePg")) for section in sections),
        "even": any(is_on(value_of(each, "evenAndOddHeaders")) for each in settings),
    }
    links = [(link.get(LINK), is_used.get(link.get(f"{W}type", ""), True)) for each in sections for link in each]
    return {key for key, _ in links} - {key for key, shows in links if shows}


class _Restater:
    def __init__(self, styles: list[Element], numbering: list[Element]) -> None:
        self._styles = by_id(styles, "style", "styleId")
        self._inherited: dict[tuple[str | None, str], str | None] = {}
        self._numbering = Numbering(numbering, self._of_style)

    def restate(self, root: Element) -> None:
        self._seen(root, None)
        for paragraph in root.iter(f"{W}p"):
            if label := self._numbering.label(paragraph):
                # A list of number 0 is none, so the converter adds no number of its own.
                settings, *inside = Element(f"{W}pPr"), *paragraph
                SubElement(SubElement(settings, f"{W}numPr"), f"{W}numId", {f"{W}val": "0"})
                paragraph[:] = [settings, _run(f"{label} "), *inside] if _has_text(paragraph) else [settings, *inside]
        for table in root.iter(f"{W}tbl"):
            for index, row in enumerate(table.iterfind(f"{W}tr")):
                if is_on(value_of(row, "trPr/tblHeader")) or (not index and self._has_styled_header(table)):
                    for cell in row.iterfind(f"{W}tc"):
                        SubElement(cell, f"{W}p").append(_run(HEADINGS))

    def _seen(self, element: Element, style: str | None) -> list[Element]:
        """Returns what takes an element's place. `style` is that of the paragraph around it."""
        tag = local_name(element)
        if tag in ("t", "pPr", "rPr", "trPr", "tcPr", "tblPr"):
            return [element]
        if tag in _UNSEEN or (tag in _DELETIONS and value_of(element, _DELETIONS[tag])):
            return []
        if tag == "sdt" and is_on(value_of(element, "sdtPr/showingPlcHdr")):
            for prompt in element.iter(f"{W}t"):  # The control is not filled in, but it may be a table's cell.
                prompt.text = None
        style = value_of(element, "pPr/pStyle") if tag == "p" else style
        for rise in element.findall(f"{W}r/{W}rPr/{W}position") if tag == "p" and self._is_drop_cap(element) else ():
            blank(rise)
        children = [each for child in element for each in self._seen(child, style)]
        if tag == "fldSimple" and not _has_text(element) and (symbol := field_symbol(element.get(f"{W}instr", ""))):
            return [_run(symbol)]
        if tag in _WRAPPERS:
            return children
        element[:] = self._joined(children)
        if element.tag == f"{W}r":
            self._restate_run(element, style)
        return [element]

    def _restate_run(self, run: Element, paragraph_style: str | None) -> None:
        def setting(name: str) -> str | None:
            path = f"rPr/{name}"
            return value_of(run, path) or self._of_style(own_style, path) or self._of_style(paragraph_style, path)

        own_style = value_of(run, "rPr/rStyle")
        if any(is_on(setting(name)) for name in ("vanish", "strike", "dstrike")):
            run[:] = run.findall(f"{W}fldChar")  # A field that lost its end would swallow the rest of the paragraph.
        shift = SHIFTS.get(setting("vertAlign") or "")
        rise, font, children = setting("position") or "0", setting("rFonts"), []
        half_points = int(float(rise.rstrip(ascii_letters)) * (2 if rise.endswith("pt") else 1))
        for child in run:
            text = drawn(child.text or "", font) if child.tag == f"{W}t" else _text_for(child)
            if text and not shift and is_shift(half_points, text):
                shift = "sup" if half_points > 0 else "sub"
            if text and child.tag == f"{W}instrText":  # The converter shows only what follows a field's instruction.
                children.append(Element(f"{W}fldChar", {f"{W}fldCharType": "separate"}))
            children += [*_run(shifted(shift, text) if shift else text)] if text else []
            children += [child] * (child.tag != f"{W}t")
        run[:] = children

    def _joined(self, elements: Iterable[Element]) -> list[Element]:
        """Joins each drop cap, and each paragraph whose end is deleted or hidden, with the paragraph after it."""
        result: list[Element] = []
        unended = None
        for element in elements:
            is_paragraph = element.tag == f"{W}p"
            if is_paragraph and unended is not None:
                if self._is_drop_cap(unended):  # The number is that of the paragraph which it starts.
                    unended[:1] = element.findall(f"{W}pPr")
                unended.extend(child for child in element if child.tag != f"{W}pPr")
            elif not (is_paragraph and self._runs_on(element) and not _has_text(element)):
                result.append(element)
            if is_paragraph or element.tag == f"{W}tbl":
                is_open = is_paragraph and self._runs_on(element) and (unended is not None or _has_text(element))
                unended = (element if unended is None else unended) if is_open else None
        return result

    def _runs_on(self, paragraph: Element) -> bool:
        style = value_of(paragraph, "pPr/pStyle")
        is_hidden = is_on(value_of(paragraph, "pPr/rPr/vanish") or self._of_style(style, "rPr/vanish"))
        is_deleted = any(value_of(paragraph, f"pPr/rPr/{tag}") for tag in ("del", "moveFrom"))
        return is_hidden or is_deleted or self._is_drop_cap(paragraph)

    def _is_drop_cap(self, paragraph: Element) -> bool:
        frame = value_of(paragraph, "pPr/framePr") or self._of_style(value_of(paragraph, "pPr/pStyle"), "pPr/framePr")
        return frame in ("drop", "margin")

    def _of_style(self, style: str | None, path: str) -> str | None:
        """Returns a setting of a style, or else of the styles that it is based on."""
        if (style, path) not in self._inherited:
            self._inherited[style, path] = None  # This ends a circle of styles that are based on each other.
            if (found := self._styles.get(style)) is not None:
                self._inherited[style, path] = value_of(found, path) or self._of_style(value_of(found, "basedOn"), path)
        return self._inherited[style, path]

    def _has_styled_header(self, table: Element) -> bool:
        """Says whether the table's style makes its first row stand out."""
        style, look = self._styles.get(value_of(table, "tblPr/tblStyle")), table.find(f"{W}tblPr/{W}tblLook")
        if style is None or look is None or not is_on(look.get(f"{W}firstRow")):
            return False
        return style.find(f"{W}tblStylePr[@{W}type='firstRow']") is not None


def _text_for(element: Element) -> str:
    """Returns the text for a child of a run that the converter would leave out."""
    match local_name(element):
        case "noBreakHyphen":
            return "-"
        case "sym":
            return drawn(chr(int(element.get(f"{W}char", "20"), 16)), element.get(f"{W}font"))
        case "symEx":
            return "".join(chr(int(code, 16)) for key, code in element.items() if key.endswith("}char"))
        case "instrText":
            return field_symbol(element.text or "")
        case "ruby":
            return "".join(each.text or "" for each in element.iter(f"{W}t"))
        case "fldChar" if (box := element.find(f"{W}ffData/{W}checkBox")) is not None:
            return f"{TICKED_BOX if is_on(value_of(box, 'checked') or value_of(box, 'default')) else EMPTY_BOX} "
        case "fldChar" if options := element.findall(f"{W}ffData/{W}ddList/{W}listEntry"):
            chosen = value_of(element, "ffData/ddList/result") or value_of(element, "ffData/ddList/default")
            return options[int(chosen or 0)].get(f"{W}val", "")
    return ""


def _has_text(paragraph: Element) -> bool:
    return any(local_name(each) in _CONTENT for each in paragraph.iter())


def _run(text: str) -> Element:
    run = Element(f"{W}r")
    SubElement(run, f"{W}t").text = text
    return run
