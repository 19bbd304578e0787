"""Renders the pages of a PDF that hold no usable text, and has OCR read them. It needs the extra `ocr`."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from statistics import median
from typing import NamedTuple

import pypdfium2
from PIL import Image
from pypdfium2 import raw

from qajax.documents.formats.ocr import MOST_PIXELS
from qajax.documents.formats.ocr.engine import Recognition, recognize
from qajax.documents.formats.ocr.layout import BODY_SIZE, page_of, usual_size, with_own_text
from qajax.documents.formats.pdf.lines import Page
from qajax.documents.formats.pdf.pages import LOCK
from qajax.errors import QajaxError
from qajax.files.reading import PDF_MAGIC
from qajax.terminal.progress import ProgressReporter

_PIXELS = 8_400_000
"""The size at which every page is rendered. It is that of a letter page at 300 dpi."""


class _Scan(NamedTuple):
    found: Recognition
    scale: float = 1.0
    """The size of a pixel in points."""
    text_angle: int = 0
    """The angle of the page's own text, in degrees clockwise."""


def read_scans(content: bytes, pages: Mapping[int, Page], size: float | None) -> tuple[dict[int, Page], dict[int, str]]:
    """Returns, by their numbers, those of `pages` in which OCR found text, and why text may be missing from any.

    `size` is the font size of the PDF's other pages, if it has any.
    """
    scans: dict[int, _Scan] = {}
    with ProgressReporter("recognizing", len(pages)) as progress:
        for number, page in pages.items():
            scans[number] = _scan(content, number, page.is_garbled)
            progress.update(len(scans))
    sizes = [usual_size([found]) * scale for found, scale, _ in scans.values() if found.fragments]
    read = {}
    for number, (found, scale, text_angle) in scans.items():
        if found.fragments or found.turned:
            read[number] = page_of(found, scale, size or median(sizes or [BODY_SIZE]))
            if not pages[number].is_garbled:
                read[number] = with_own_text(read[number], pages[number], is_aligned=text_angle == found.angle)
    return read, {number: scan.found.fault for number, scan in scans.items() if scan.found.fault}


def _scan(content: bytes, number: int, is_garbled: bool) -> _Scan:
    """Reads a page as it is drawn if its text is garbled, and otherwise without the text that is known already."""
    try:
        # The file is opened anew for each page, so that other threads can use PDFium while OCR runs.
        with LOCK, closing(pypdfium2.PdfDocument(content[content.index(PDF_MAGIC) :])) as pdf:
            if is_garbled and pdf.get_formtype() == raw.FORMTYPE_ACRO_FORM:
                pdf.init_forms()
            with closing(pdf[number - 1]) as page:
                page.set_rotation(0)
                angle, width = _text_angle(page), page.get_width()
                picture = _rendered(page, with_text=is_garbled)
    except (QajaxError, pypdfium2.PdfiumError) as error:
        return _Scan(Recognition(fault=str(error)))
    return _Scan(recognize(picture), width / picture.width, angle)


def _text_angle(page: pypdfium2.PdfPage) -> int:
    with closing(page.get_textpage()) as text:
        drawn = (index for index in range(text.count_chars()) if not raw.FPDFText_IsGenerated(text, index))
        angles = Counter(5 * round(math.degrees(raw.FPDFText_GetCharAngle(text, index)) / 5) % 360 for index in drawn)
    return max(angles, key=angles.__getitem__, default=0)


def _rendered(page: pypdfium2.PdfPage, with_text: bool) -> Image.Image:
    for each in page.get_objects():
        if each.type == raw.FPDF_PAGEOBJ_TEXT and not with_text:
            raw.FPDFTextObj_SetTextRenderMode(each, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        elif each.type == raw.FPDF_PAGEOBJ_IMAGE:
            if math.prod(each.get_px_size()) > MOST_PIXELS:
                raise QajaxError(f"A picture on the page has more than {MOST_PIXELS // 10**6} million pixels.")
            if not each.get_metadata().bits_per_pixel:  # PDFium would leave it out, and the page would seem blank.
                raise QajaxError("A picture on the page is damaged.")
    scale = min(math.sqrt(_PIXELS / math.prod(page.get_size())), 30_000 / max(page.get_size()))
    with closing(page.render(scale, grayscale=True, draw_annots=with_text)) as bitmap:
        return bitmap.to_pil().copy()
