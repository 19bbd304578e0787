"""Extracts the text of a plain-text, Markdown, HTML or PDF file."""

import codecs
import io
import logging
import re
import warnings
from itertools import accumulate
from pathlib import Path
from typing import Any

from qajax.documents.document import Document
from qajax.errors import QajaxError, first_few, first_line
from qajax.files import PDF_MAGIC, decode_text, encoding_of, head_of, is_binary, read_bytes

log = logging.getLogger(__name__)

_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)\b", re.IGNORECASE)
_UNSEEN = {"script", "style", "template", "noscript", "svg"}
_DISPLAY_NONE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_END_IMPLIED = {"dd", "dt", "li", "option", "p", "td", "th", "tr"}
# The space before <sup> keeps a footnote's number from joining a number before it, such as a year.
_SEPARATORS = {"td": "\t", "th": "\t", "sup": " "}
_LINES = {"br", "dd", "dt", "li", "option", "tr"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "details", "div", "dl", "fieldset", "figcaption"),
    *("figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "main", "nav", "ol", "p"),
    *("pre", "section", "summary", "table", "title", "ul"),
}


def read_document(path: Path) -> Document:
    document = _extract(path)
    if not document.text.strip():
        raise QajaxError(f"{path}: has no text.")
    return document


def _extract(path: Path) -> Document:
    if is_binary(head := head_of(path)) and not head.startswith(PDF_MAGIC):
        raise QajaxError(f"{path}: is a binary file, and not a PDF.")
    content, suffix = read_bytes(path), Path(path.name.lower().removesuffix(".gz")).suffix
    if content.startswith(PDF_MAGIC):
        return _from_pdf(content, path)
    if suffix in (".html", ".htm", ".xhtml") or _HTML_START.match(content):
        return Document(_from_html(content, path), str(path))
    text = decode_text(content, path)
    if "\0" in text:
        raise QajaxError(f"{path}: is a binary file.")
    return Document(text, str(path), is_markdown=suffix in (".md", ".markdown"))


def _from_html(content: bytes, path: Path) -> str:
    import bs4  # Imported here, since only HTML needs it.

    declared = bs4.dammit.EncodingDetector.find_declared_encoding(content, is_html=True)
    has_mark = content.startswith(codecs.BOM_UTF8) or encoding_of(content) != "utf-8"
    try:
        with warnings.catch_warnings(action="ignore"):  # bs4 warns about markup that looks like XML or a file name.
            page = bs4.BeautifulSoup(decode_text(content, path, None if has_mark else _codec(declared)), "html.parser")
    except bs4.ParserRejectedMarkup as error:
        raise QajaxError(f"{path}: the HTML cannot be read: {first_line(error)}.") from None

    pieces: list[str] = []
    # This is an explicit stack, since a page can nest deeper than Python's recursion limit.
    waiting: list[Any] = [page]
    while waiting:
        node = waiting.pop()
        if type(node) is str:
            pieces.append(node)
        elif type(node) is bs4.NavigableString:
            pieces.append(re.sub(r"[ \t\r\n\f]+", " ", node))
        elif isinstance(node, bs4.Tag) and _is_hidden(node):
            # If the end tag is omitted, the parser nests the following siblings inside this tag. They stay visible.
            waiting += node.find_all(node.name, recursive=False)[::-1] if node.name in _END_IMPLIED else ()
        elif isinstance(node, bs4.Tag):
            after = "\n\n" if node.name in _BLOCKS else "\n" if node.name in _LINES else ""
            before = "\n\n" if node.name in _BLOCKS else _SEPARATORS.get(node.name, "")
            is_item = node.name in _LINES and node.name != "br"
            children = [node.get_text()] if node.name == "pre" else node.contents
            waiting += ["" if is_item else after, *reversed(children), after if is_item else before]
    lines = (re.sub(" +", " ", line).strip() for line in "".join(pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _is_hidden(tag: Any) -> bool:
    return tag.name in _UNSEEN or tag.has_attr("hidden") or bool(_DISPLAY_NONE.search(tag.get("style", "")))


def _codec(declared: str | None) -> str:
    """Returns the codec for the encoding that a page declares, following the rules of browsers.

    Latin-1 and ASCII mean Windows-1252. An unknown encoding means UTF-8, as does one that is incompatible with ASCII,
    since the declaration itself was read as ASCII.
    """
    try:
        name = codecs.lookup(declared or "utf-8").name
        is_plausible = b"<meta>".decode(name) == "<meta>"
    except (LookupError, ValueError):
        return "utf-8"
    return "cp1252" if name in ("iso8859-1", "ascii") else name if is_plausible else "utf-8"


def _from_pdf(content: bytes, path: Path) -> Document:
    try:
        import pypdf
    except ImportError:
        raise QajaxError(f"{path}: reading a PDF needs an extra: pip install 'qajax[pdf]'.") from None
    try:
        pages = [page.extract_text().rstrip("\n") + "\n" for page in pypdf.PdfReader(io.BytesIO(content)).pages]
    except Exception as error:  # A damaged file can raise anything at all.
        raise QajaxError(f"{path}: the PDF is damaged or locked: {first_line(error)}.") from None
    blank = [str(number) for number, page in enumerate(pages, start=1) if not page.strip()]
    if len(blank) == len(pages):
        raise QajaxError(f"{path}: the PDF has no text. A scan needs OCR first.")
    if blank:
        log.warning(f"{path}: these pages have no text, and may be scans: {first_few(blank)}.")
    return Document("".join(pages), str(path), (0, *accumulate(map(len, pages[:-1]))))
