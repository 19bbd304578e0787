"""Reads the documents of a table's rows, and notices when one has changed."""

from functools import lru_cache
from pathlib import Path

from qajax.documents.document import Document, Skipped
from qajax.documents.passages import as_printed
from qajax.documents.reading import read_document
from qajax.errors import QajaxError
from qajax.extraction.tables.entries import Entry
from qajax.files.buckets.client import url_of
from qajax.files.reading import is_file

Signature = tuple[int, ...] | None


def signature_of(path: Path | None) -> Signature:
    """Returns what changes whenever a file is saved, or None if there is no such file."""
    try:
        status = path.stat() if path else None
    except (OSError, ValueError):
        return None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def document_of(source: str, path: Path | None) -> Document:
    """Returns a row's document as it now is. An error's message is the cause alone."""
    if not (place := path or url_of(source)):
        raise QajaxError("It was given to extract as a text, so it has no file.")
    if not is_file(place):
        raise QajaxError(f"There is no file {place}. If it was moved, run extract on its new place.")
    try:
        return read_document(place)
    except QajaxError as error:
        raise QajaxError(Skipped.of_error(str(place), error).cause) from None


def printed_document(entry: Entry) -> Document:
    """Returns the text that a row's offsets refer to."""
    return _printed(entry.source, entry.path, signature_of(entry.path))


@lru_cache(maxsize=32)  # A reviewer returns to a document for each field, and a scan takes seconds a page.
def _printed(source: str, path: Path | None, signature: Signature) -> Document:
    return as_printed(document_of(source, path))
