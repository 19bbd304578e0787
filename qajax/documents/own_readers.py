"""Lets a program supply the text of files, in place of qajax's own reading."""

import re
from collections.abc import Callable, Sequence

from qajax.documents.document import Document, Part
from qajax.errors import QajaxError, first_line, quoted

FileReader = Callable[[bytes, str], str | Sequence[str] | None]

_READERS: dict[str, FileReader] = {}


def register_file_reader(endings: str | Sequence[str], read: FileReader) -> None:
    """Has `read` supply the text of each file whose name has one of `endings`, such as ".pdf". "*" stands for any file.

    `read` is given the file's content and its name. It returns the text, or a list with the text of each page, or None
    to leave the file to qajax. If it raises an error, the file is skipped, with that error as the cause. It serves
    wherever documents are read, for files in buckets and a mail's attachments too.
    """
    endings = [endings] if isinstance(endings, str) else endings
    if not isinstance(endings, Sequence) or not all(
        isinstance(each, str) and re.fullmatch(r"\*|\..+", each) for each in endings
    ):
        raise QajaxError(f'register_file_reader: give endings such as ".pdf", or "*" for any, not {quoted(endings)}.')
    if not callable(read):
        raise QajaxError(f"register_file_reader: the reader must be a function, not {quoted(read)}.")
    _READERS.update(dict.fromkeys((each.lower().removeprefix("*") for each in endings), read))


def has_own_reader(name: str) -> bool:
    return _reader_for(name) is not None


def own_document(content: bytes, name: str) -> Document | None:
    """Returns the document that a registered function supplies for a file, if there is one."""
    if (read := _reader_for(name)) is None:
        return None
    try:
        text = read(content, name)
    except Exception as error:  # One file that defeats a converter must not end the reading of a folder.
        raise QajaxError(
            f"{name}: your reader raised {type(error).__name__}: {first_line(error).rstrip('.')}."
        ) from error
    if text is None or isinstance(text, str):
        return None if text is None else Document(text, name)
    if not isinstance(text, Sequence) or not all(isinstance(page, str) for page in text):
        raise QajaxError(f"{name}: your reader must return a string, a list of strings or None, not {quoted(text)}.")
    return Document.of_parts(((Part(page=at, name=f"page {at}"), page) for at, page in enumerate(text, start=1)), name)


def _reader_for(name: str) -> FileReader | None:
    """Returns the function for the longest ending that fits. A gzipped file counts as the file inside it."""
    fitting = [ending for ending in _READERS if name.lower().removesuffix(".gz").endswith(ending)]
    return _READERS[max(fitting, key=len)] if fitting else None
