"""Reads a file of any supported format into a `Document`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qajax.documents.document import Document, Skipped, pages_by_cause
from qajax.documents.formats.delimited import delimited_document
from qajax.documents.formats.detection import format_of, refuse_binary
from qajax.documents.formats.html import html_text
from qajax.documents.formats.images import image_document
from qajax.documents.formats.mail import AttachmentReader, check_depth, mail_document
from qajax.documents.formats.markdown import markdown_document
from qajax.documents.formats.office import office_document
from qajax.documents.formats.outlook import outlook_document
from qajax.documents.formats.pdf import pdf_document
from qajax.documents.own_readers import has_own_reader, own_document
from qajax.errors import QajaxError, first_few
from qajax.files.reading import decode_text, head_of, read_bytes, size_limit, too_large, unpacked

log = logging.getLogger(__name__)

_WHY_UNREADABLE = {
    **dict.fromkeys(("html", "mail", "outlook", "rtf", "epub"), "so the encoding that it declares may be wrong."),
    **dict.fromkeys(("doc", "ppt"), "and may be symbols. Save it as .docx or .pptx."),
}


def read_document(path: Path | str) -> Document:
    """Returns the text that a person sees in the file at `path`. A string is a URL in a bucket."""
    if not has_own_reader(str(path)):
        refuse_binary(head_of(path), str(path))  # A film in a folder of documents is not loaded just to be skipped.
    return _extract(read_bytes(path), str(path))


def document_from_bytes(content: bytes, name: str) -> Document:
    """Does what `read_document` does for a file's content. `name` is the document's source, and is used in messages."""
    return _extract(unpacked(content, name), name)


def warn_of(skipped: Sequence[Skipped], documents: Sequence[Document]) -> None:
    """Logs a warning for each thing that was skipped in reading `documents`. The pages of one file share a warning."""
    read = {document.source for document in documents}
    for (source, cause), numbers in pages_by_cause(skipped).items():
        place = f", page{'s' * (len(numbers) > 1)} {first_few(numbers)}" if numbers else ""
        log.warning(f"Skipped {'part of ' * (source in read and not numbers)}{source}{place}: {cause}")


def _extract(content: bytes, name: str, depth: int = 0) -> Document:
    """Returns the document in unpacked `content`. `depth` counts the mails to which it is attached."""
    document = own_document(content, name) or _by_format(content, name, depth)
    if not document.blanked.strip():
        raise QajaxError(" ".join([f"{name}: has no text.", *(each.cause for each in document.skipped[:1])]))
    return document


def _by_format(content: bytes, name: str, depth: int) -> Document:
    match kind := format_of(content, name):
        case "pdf":
            document = pdf_document(content, name)
        case "image":
            document = image_document(content, name)
        case "html":
            document = Document(html_text(content), name)
        case "mail" | "outlook":
            read = mail_document if kind == "mail" else outlook_document
            document = read(content, name, _attachment_reader(depth))
        case "text" | "markdown" | "csv":
            if "\0" in (text := decode_text(content, name)):
                raise QajaxError(f"{name}: is a binary file.")
            readers = {"markdown": markdown_document, "csv": delimited_document}
            document = readers[kind](text, name) if kind in readers else Document(text, name)
        case _:
            document = office_document(content, name, kind)
    if kind in _WHY_UNREADABLE and (count := document.text.count("\ufffd")):
        cause = f"{count:,} of its characters are unreadable, {_WHY_UNREADABLE[kind]}"
        document = replace(document, skipped=[*document.skipped, Skipped(name, None, cause)])
    return document


def _attachment_reader(depth: int) -> AttachmentReader:
    """Returns the reader for the attachments of one mail, which share one size limit."""
    left = size_limit()

    def read_attachment(packed: bytes, attachment: str) -> Document:
        nonlocal left
        check_depth(depth, attachment)
        if left < 0 or (left := left - len(inside := unpacked(packed, attachment))) < 0:
            raise too_large(attachment)
        document = _extract(inside, attachment, depth + 1)
        left -= max(len(document.text) - len(inside), 0)
        return document

    return read_attachment
