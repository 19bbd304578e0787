"""Extracts the text of a PDF in the order in which a person reads it.

A PDF holds only glyphs, lines and their places. `pages` reads each page's `drawings` and `words`, and joins the words
into `fragments` of lines, with `direction` ordering Hebrew and Arabic and `forms` adding what was filled in. `scans`
supplies the lines of pages that are pictures. Then `line_numbers` removes those of a pleading, `margins` sets headers
and footers apart, `columns` puts the lines in order, `rows` and `grids` label the cells of tables, and `paragraphs`
joins the lines, with `hyphens` mending the words that line ends broke.
"""

from collections.abc import Container, Sequence
from itertools import accumulate

from qajax.documents.document import Document, Part, Skipped
from qajax.documents.formats import ocr
from qajax.documents.formats.pdf.lines import Page, body_size
from qajax.documents.formats.pdf.margins import with_margins_apart
from qajax.documents.formats.pdf.pages import read_pages
from qajax.documents.formats.pdf.paragraphs import page_texts
from qajax.errors import QajaxError

_LONGEST_STAMP = 400
"""The most characters that a stamp, a caption and a title add to a scanned page."""
_SCAN = f"Much of the page is a picture, which may be a scan that needs OCR: {ocr.INSTALL}"
_GARBLED = "A font on the page does not say which letters it draws"


def pdf_document(content: bytes, name: str) -> Document:
    drawn, beside = read_pages(content, name)
    pages = with_margins_apart(drawn)
    unread = {number: drawn[number - 1] for number, page in enumerate(pages, 1) if page.is_garbled or _is_scan(page)}
    recognized: dict[int, Page] = {}
    if unread and ocr.is_installed():
        from qajax.documents.formats.pdf.scans import read_scans

        typed = [page for number, page in enumerate(pages, 1) if page.lines and number not in unread]
        recognized, causes = read_scans(content, unread, body_size(typed) if typed else None)
        for number in (number for number, page in unread.items() if page.is_garbled and number not in recognized):
            causes[number] = f"{_GARBLED}, and OCR could not read them."
        pages = with_margins_apart([recognized.get(number, page) for number, page in enumerate(drawn, 1)])
        advice = next(iter(causes.values()), "")
    else:
        garbled = f"{_GARBLED}, so the page needs OCR: {ocr.INSTALL}"
        causes = {number: garbled if page.is_garbled else _SCAN for number, page in unread.items()}
        advice = f"A scan needs OCR: {ocr.INSTALL}" if unread else ""
    if not any(page.lines or page.turned or ((page.header or page.footer) and not _is_scan(page)) for page in pages):
        raise QajaxError(f"{name}: the PDF has no text. {advice}".rstrip())
    skipped = [Skipped(name, number, cause) for number, cause in sorted(causes.items())]
    return paged_document(pages, name, recognized, [*skipped, *beside])


def paged_document(pages: Sequence[Page], name: str, recognized: Container[int], skipped: list[Skipped]) -> Document:
    """Returns the document of pages whose margins are set apart. `recognized` has the numbers of those OCR read."""
    texts = page_texts(pages)
    starts = accumulate(map(len, texts[:-1]), initial=0)
    parts = [Part(start, number, f"page {number}", number in recognized) for number, start in enumerate(starts, 1)]
    return Document("".join(texts).rstrip(), name, parts, skipped=skipped)


def _is_scan(page: Page) -> bool:
    """Says whether a page has more than a logo and no running text, or a large picture that is no mere background."""
    length = sum(len(line.text) for line in page.lines)
    if length > _LONGEST_STAMP:
        return 0.5 < page.picture_share < 0.9
    return page.picture_share > (0.25 if length else 0.03)
