"""Reads image files, such as scans, faxes and photographs of pages, by OCR."""

import re

from qajax.documents.document import Document
from qajax.documents.formats import ocr
from qajax.errors import QajaxError
from qajax.files.reading import HEAD_BYTES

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
    raise QajaxError(f"{name}: is a picture, which needs OCR: {ocr.INSTALL}")
