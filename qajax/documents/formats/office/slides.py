"""Restates a PowerPoint file (.pptx), with a mark at the start of each slide."""

from xml.etree.ElementTree import Element, SubElement

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import HEADINGS, SLIDE, Writer
from qajax.documents.formats.office.drawings import restate_drawings
from qajax.documents.formats.office.package import LINK, Package, blank, is_on
from qajax.documents.formats.office.parts import EMBEDDED, slides_document
from qajax.documents.formats.typography import drawn, shifted

_P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
_A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def pptx_document(content: bytes, name: str) -> Document:
    """Returns each slide's text, and then its speaker's notes. Each distinct footer is read once."""
    package = Package(content)
    main = package.main_part("ppt/presentation.xml")
    parts, causes, footers = package.linked(main, "slide"), list[str](), set[str]()
    with package.edited(main) as presentation:
        slides = [parts.pop(each.get(LINK), None) for each in presentation.iterfind(f"{_P}sldIdLst/{_P}sldId")]
    for number, part in enumerate(slides, start=1):
        if part is None:
            raise ValueError(f"slide {number} is missing")
        with package.edited(part) as slide:
            _restate(slide, footers)
            for shapes in slide.iterfind(f"{_P}cSld/{_P}spTree"):
                shapes.insert(0, mark := Element(f"{_P}sp"))
                _add_paragraph(SubElement(mark, f"{_P}txBody"), SLIDE)
        for notes in package.linked(part, "notesSlide").values():
            with package.edited(notes) as root:
                _restate(root, footers)
        causes += [*restate_drawings(package, part), *(EMBEDDED for _ in slide.iter(f"{_P}oleObj"))]
    return slides_document(Writer(package.packed()), name, causes) if slides else Document("", name)


def _restate(slide: Element, footers: set[str]) -> None:
    for shape in slide.findall(f".//{_P}cNvPr[@hidden]/../.."):
        if any(is_on(each.get("hidden")) for each in shape.iterfind(f"*/{_P}cNvPr")):
            blank(shape)
    for shape in slide.iter(f"{_P}sp"):
        for place in shape.iterfind(f"*/*/{_P}ph"):
            # The converter leaves out footers and dates. A date that is a field is only that of the last save.
            is_typed = place.get("type") in ("ftr", "dt") and shape.find(f".//{_A}fld") is None
            if is_typed and (text := "".join(shape.itertext())) not in footers:
                footers.add(text)
                blank(place)
    for run in slide.iter(f"{_A}r"):
        for settings in run.iterfind(f"{_A}rPr"):
            fonts = {font.tag: font.get("typeface") for font in settings}
            rise = float(settings.get("baseline", "0").removesuffix("%"))
            for each in run.iterfind(f"{_A}t"):
                is_symbol = "\uf000" <= max(each.text or " ") <= "\uf0ff"
                text = drawn(each.text or "", (is_symbol and fonts.get(f"{_A}sym")) or fonts.get(f"{_A}latin"))
                each.text = shifted("sup" if rise > 0 else "sub", text) if rise else text
    for table in slide.iter(f"{_A}tbl"):
        if any(is_on(each.get("firstRow")) for each in table.iterfind(f"{_A}tblPr")):
            for cell in table.findall(f"{_A}tr/{_A}tc/{_A}txBody")[:1]:
                _add_paragraph(cell, HEADINGS)


def _add_paragraph(body: Element, text: str) -> None:
    paragraph = SubElement(body, f"{_A}p")
    SubElement(SubElement(paragraph, f"{_A}pPr"), f"{_A}buNone")
    SubElement(SubElement(paragraph, f"{_A}r"), f"{_A}t").text = text
