"""Extracts the text of a PDF in the order in which a person reads it.

A PDF holds only characters and their places. `pages` reads those as fragments of lines, `forms` adds what was filled
in, `margins` takes out running headers and footers, `columns` puts the lines in order, `rows` labels the cells of
tables, and `paragraphs` joins the lines, with `hyphens` mending the words that line ends broke.
"""

from qajax.documents.document import Document, Skipped
from qajax.documents.formats.pdf.margins import without_running_lines
from qajax.documents.formats.pdf.pages import read_pages
from qajax.documents.formats.pdf.paragraphs import page_texts
from qajax.errors import QajaxError


def pdf_document(content: bytes, name: str) -> Document:
    pages = without_running_lines(read_pages(content, name))
    # A scan may well have a page number or a stamp as its only text, so this comes after those are taken out.
    skipped = [
        Skipped(name, number, "The page is a picture, and may be a scan that needs OCR.")
        for number, page in enumerate(pages, start=1)
        if page.may_be_scan and not (page.lines or page.turned)
    ]
    if not any(page.lines or page.turned or ((page.header or page.footer) and not page.may_be_scan) for page in pages):
        raise QajaxError(f"{name}: the PDF has no text. A scan needs OCR first.")
    texts, starts = page_texts(pages), [0]
    for text in texts[:-1]:
        starts.append(starts[-1] + len(text))
    return Document("".join(texts).rstrip(), name, starts, skipped=skipped)
