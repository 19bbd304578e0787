"""Restates a PowerPoint file (.pptx), with a mark at the start of each slide."""

from xml.etree.ElementTree import Element, SubElement

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import HEADINGS, SLIDE, Writer
from qajax.documents.formats.office.drawings import A, restate_drawings, restate_runs
from qajax.documents.formats.office.numbering import numeral
from qajax.documents.formats.office.package import LINK, Package, blank, is_on
from qajax.documents.formats.office.parts import EMBEDDED, slides_document

_P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"


def pptx_document(content: bytes, name: str) -> Document:
    """Returns each slide's text, and then its speaker's notes. Each distinct footer is read once."""
    package = Package(content)
    main = package.main_part("ppt/presentation.xml")
    parts, causes, footers = package.linked(main, "slide"), list[str](), set[str]()
    slides = [parts.pop(each.get(LINK), None) for each in package.tree(main).iterfind(f"{_P}sldIdLst/{_P}sldId")]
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
            is_typed = place.get("type") in ("ftr", "dt") and shape.find(f".//{A}fld") is None
            if is_typed and (text := "".join(shape.itertext())) not in footers:
                footers.add(text)
                blank(place)
    restate_runs(slide)
    for body in slide.iterfind(".//{*}txBody"):
        _number_paragraphs(body)
    for table in slide.iter(f"{A}tbl"):
        if any(is_on(each.get("firstRow")) for each in table.iterfind(f"{A}tblPr")):
            for cell in table.findall(f"{A}tr/{A}tc/{A}txBody")[:1]:
                _add_paragraph(cell, HEADINGS)


def _number_paragraphs(body: Element) -> None:
    """Spells out the numbers of a shape's lists. The converter would count on from one list into the next."""
    counts: dict[int, tuple[dict[str, str], int]] = {}
    for paragraph in (each for each in body.iterfind(f"{A}p") if any(each.itertext())):
        level = max((int(each.get("lvl", 0)) for each in paragraph.iterfind(f"{A}pPr")), default=0)
        before, count = counts.get(level, ({}, 0))
        counts = {outer: each for outer, each in counts.items() if outer < level}
        for kind in paragraph.findall(f"{A}pPr/{A}buAutoNum"):
            counts[level] = kind.attrib, count + 1 if kind.attrib == before else int(kind.get("startAt", 1))
            form = kind.get("type", "")
            letters = "upper" * ("Uc" in form) + "alpha" * ("alpha" in form) + "roman" * ("roman" in form)
            number = numeral(counts[level][1], letters)
            kind.tag = f"{A}buNone"
            paragraph.insert(1, run := Element(f"{A}r"))
            SubElement(run, f"{A}t").text = "(" * ("Both" in form) + number + (") " if "Paren" in form else ". ")


def _add_paragraph(body: Element, text: str) -> None:
    paragraph = SubElement(body, f"{A}p")
    SubElement(SubElement(paragraph, f"{A}pPr"), f"{A}buNone")
    SubElement(SubElement(paragraph, f"{A}r"), f"{A}t").text = text
