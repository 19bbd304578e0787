"""Opens a PDF with PDFium, and reads each of its pages as lines of fragments."""

import math
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from qajax.documents.document import Skipped
from qajax.documents.formats.pdf.drawings import Drawings
from qajax.documents.formats.pdf.forms import annotations, with_fields
from qajax.documents.formats.pdf.fragments import fragments_of
from qajax.documents.formats.pdf.hyphens import settle_soft_hyphens
from qajax.documents.formats.pdf.lines import Fragment, Page, View, lines_of, mirrored, right_to_left_share
from qajax.documents.formats.pdf.words import Characters
from qajax.errors import QajaxError, first_line
from qajax.files.reading import PDF_MAGIC, size_limit, too_large

LOCK = threading.Lock()
"""PDFium must not be entered by two threads at once, even for different files."""
_FULL_PAGE = 20
"""The number of lines from which a page is not searched for pictures, since its text is more than a stamp."""
_OBJECT = re.compile(rb"\d\s+obj\b")
_PICTURE = re.compile(rb"/Subtype\s*/Image")
_PACKED_STREAM = re.compile(rb"stream\r?\n(?=[\x08\x18\x28\x38\x48\x58\x68\x78])")


def read_pages(content: bytes, name: str) -> tuple[list[Page], list[Skipped]]:
    """Returns a PDF's pages, and what it holds besides them that is not read."""
    import pypdfium2  # Only PDFs need this import.

    # PDFium reads what is left of a file that is cut short, or the version before its last changes, without a word.
    if _OBJECT.search(content, max(0, *map(content.rfind, (b"%%EOF", b"startxref", b"trailer")))):
        raise QajaxError(f"{name}: the PDF is cut short. Download or save it again.")
    _check_unpacked_size(content, name)
    place = ""
    try:
        with LOCK, closing(pypdfium2.PdfDocument(content[content.index(PDF_MAGIC) :])) as pdf:
            if pdf.get_formtype() == pypdfium2.raw.FORMTYPE_ACRO_FORM:
                pdf.init_forms()
            pages: list[Page] = []
            for index in range(len(pdf)):
                place = f", page {index + 1}"
                with closing(pdf[index]) as page:
                    pages.append(_read_page(page))
            lines = (line for page in pages for block in (page.lines, *page.turned) for line in block)
            settle_soft_hyphens([each for line in lines for each in line.fragments])
            return pages, list(_beside_pages(pdf, name))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise QajaxError(f"{name}: the PDF is locked. Save a copy without its password.") from None
        raise QajaxError(f"{name}{place}: the PDF is damaged: {first_line(error).rstrip('.')}.") from None


def _beside_pages(pdf: Any, name: str) -> Iterator[Skipped]:
    from pypdfium2 import raw

    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        yield Skipped(name, None, "Its XFA form is not read. Print it to a new PDF.")
    for index in range(pdf.count_attachments()):
        source = f"{name}, attachment {pdf.get_attachment(index).get_name()}"
        yield Skipped(source, None, "It is a file inside a PDF. Save it as a file of its own.")


def _check_unpacked_size(content: bytes, name: str) -> None:
    """Raises an error if the packed streams, other than pictures, exceed the size limit. PDFium has no limit itself."""
    left, view = size_limit(), memoryview(content)
    for stream in _PACKED_STREAM.finditer(content):
        if _PICTURE.search(content[max(stream.start() - 1000, 0) : stream.start()].rpartition(b" obj")[2]):
            continue
        unpacker = zlib.decompressobj()
        with suppress(zlib.error):  # The stream is packed in some other way, or is encrypted.
            for start in range(stream.end(), len(content), 4096):
                if (left := left - len(unpacker.decompress(view[start : start + 4096]))) < 0:
                    raise too_large(name)
                if unpacker.eof:
                    break


def _read_page(page: Any) -> Page:
    (values, struck), drawings, page_box = annotations(page), Drawings(page.raw), page.get_bbox()
    by_angle: dict[int, list[Fragment]] = {}
    with closing(page.get_textpage()) as text:
        characters = Characters(text.raw, page_box, drawings, bool(values))
        for angle, words in (found := characters.words()).items():
            view = View(page_box, angle)
            # Lines that are read at every angle of a seal's lettering would be read many times over.
            rules = drawings.rules(view) if angle % 90 == 0 else ([], [])
            if fragments := fragments_of(words, characters, rules, [view.box(*each) for each in struck]):
                by_angle[angle] = fragments
    angle = max(by_angle, key=lambda each: sum(len(fragment.text) for fragment in by_angle[each]), default=0)
    view, fragments = View(page_box, angle), by_angle.pop(angle, [])
    fields = [(value, view.box(*corners)) for value, corners in values]
    if right_to_left_share(" ".join(each.text for each in fragments)) > 0.5:
        fragments = [each.mirrored() for each in fragments]
        fields = [(value, mirrored(box)) for value, box in fields]
    lines = lines_of(with_fields(fragments, fields))
    is_all_struck = bool(found) and not fragments
    share = _picture_share(page, has_text=bool(lines) or is_all_struck) if len(lines) < _FULL_PAGE else 0.0
    turned = [*map(lines_of, by_angle.values())]
    return Page(lines, view.height, turned, picture_share=share, is_garbled=characters.is_garbled())


def _picture_share(page: Any, has_text: bool) -> float:
    """Returns the share of a page that pictures cover. On a page without text, any drawing may be writing."""
    from pypdfium2 import raw

    area = 0.0
    for each in page.get_objects():
        if each.type == raw.FPDF_PAGEOBJ_TEXT:
            if has_text and raw.FPDFTextObj_GetTextRenderMode(each) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                return 0.0  # This is the text that OCR lays over a scan.
        elif not has_text:
            return 1.0
        elif each.type == raw.FPDF_PAGEOBJ_IMAGE:
            scale = 1.0
            while each is not None:  # A picture is a unit square, scaled by its own matrix and those around it.
                matrix, each = each.get_matrix(), each.container
                scale *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
            area += scale
    return area / math.prod(page.get_size())
