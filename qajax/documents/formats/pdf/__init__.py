"""Extracts the text of a PDF in the order in which a person reads it.

A PDF holds only characters and their places. `pages` reads those as fragments of lines, `forms` adds what was filled
in, `margins` sets headers and footers apart, `columns` puts the lines in order, `rows` labels the cells of tables, and
`paragraphs` joins the lines, with `hyphens` mending the words that line ends broke.
"""

from itertools import accumulate

from qajax.documents.document import Document, Part, Skipped
from qajax.documents.formats.pdf.lines import Page
from qajax.documents.formats.pdf.margins import with_margins_apart
from qajax.documents.formats.pdf.pages import read_pages
from qajax.documents.formats.pdf.paragraphs import page_texts
from qajax.errors import QajaxError

_LONGEST_STAMP = 400
"""The most characters that a stamp, a caption and a title add to a scanned page."""
_SCAN = "Much of the page is a picture, which may be a scan that needs OCR."
_GARBLED = "A font on the page does not say which letters it draws, so the page needs OCR."


def pdf_document(content: bytes, name: str) -> Document:
    pages, beside = read_pages(content, name)
    pages = with_margins_apart(pages)
    if not any(page.lines or page.turned or ((page.header or page.footer) and not _is_scan(page)) for page in pages):
        raise QajaxError(f"{name}: the PDF has no text. A scan needs OCR first.")
    skipped = [
        Skipped(name, number, _GARBLED if page.is_garbled else _SCAN)
        for number, page in enumerate(pages, start=1)
        if page.is_garbled or _is_scan(page)
    ]
    texts = page_texts(pages)
    starts = accumulate(map(len, texts[:-1]), initial=0)
    parts = [Part(start, number, f"page {number}") for number, start in enumerate(starts, start=1)]
    return Document("".join(texts).rstrip(), name, parts, skipped=[*skipped, *beside])


def _is_scan(page: Page) -> bool:
    """Says whether a page has more than a logo and no running text, or a large picture that is no mere background."""
    length = sum(len(line.text) for line in page.lines)
    if length > _LONGEST_STAMP:
        return 0.5 < page.picture_share < 0.9
    return page.picture_share > (0.25 if length else 0.03)
