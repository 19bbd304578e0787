"""Reads image files, such as scans, faxes and photographs of pages, by OCR."""

import re

from qajax.documents.document import Document, Skipped
from qajax.documents.formats import ocr
from qajax.documents.formats.pdf import paged_document
from qajax.documents.formats.pdf.lines import Page
from qajax.documents.formats.pdf.margins import with_margins_apart
from qajax.errors import QajaxError
from qajax.files.reading import HEAD_BYTES
from qajax.terminal.progress import ProgressReporter

# A text may start with "BM" or "GIF89a" too, so those two need the bytes that follow them in a picture.
_IMAGE_START = re.compile(
    rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|II[*+]\0|MM\0[*+]|RIFF.{4}WEBPVP8"
    rb"|GIF8[79]a.*?\0|BM.{12}[\x0c-\x7c]\0\0\0",
    re.DOTALL,
)


def is_image(head: bytes) -> bool:
    """Says whether a file starts as a PNG, JPEG, TIFF, WebP, GIF or BMP file does."""
    return bool(_IMAGE_START.match(head, 0, HEAD_BYTES))


def check_readable(name: str) -> None:
    """Raises an error for the image file `name` unless OCR is installed."""
    if not ocr.is_installed():
        raise QajaxError(f"{name}: is a picture, which needs OCR: {ocr.INSTALL}")


def image_document(content: bytes, name: str) -> Document:
    check_readable(name)
    from qajax.documents.formats.ocr.engine import recognize
    from qajax.documents.formats.ocr.layout import BODY_SIZE, page_of, usual_size
    from qajax.documents.formats.ocr.pictures import Pictures

    pictures, pages, skipped = Pictures(content, name), list[Page](), list[Skipped]()
    with ProgressReporter("recognizing", len(pictures)) as progress:
        for number, found in enumerate(map(recognize, pictures), start=1):
            pages.append(page_of(found, BODY_SIZE / usual_size([found]), BODY_SIZE))
            if found.fault:
                skipped.append(Skipped(name, number, found.fault))
            progress.update(number)
    if not (recognized := {number for number, page in enumerate(pages, start=1) if page.lines or page.turned}):
        raise QajaxError(f"{name}: is a picture in which OCR found no text.")
    if pictures.is_animated:
        skipped.append(Skipped(name, None, "Only the first frame of an animation is read."))
    return paged_document(with_margins_apart(pages), name, recognized, skipped)
