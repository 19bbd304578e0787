"""Reading every document under the files and folders that a user names."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from qajax.documents.document import Document
from qajax.documents.extraction import read_document
from qajax.errors import QajaxError, first_few
from qajax.files import PathLike, local_path

log = logging.getLogger(__name__)


def read_documents(paths: Sequence[PathLike]) -> list[Document]:
    """A file that cannot be read is skipped with a warning. It is an error if that leaves none."""
    roots = [local_path(path) for path in paths]
    for root in roots:
        if not os.path.exists(root):  # noqa: PTH110  (Path.exists raises on a name that is too long)
            raise QajaxError(f"{root}: no such file or folder.")
    documents, seen = [], set[str]()
    for path in (path for root in roots for path in _files(root, seen)):
        try:
            documents.append(read_document(path))
        except QajaxError as error:
            log.warning(f"Skipped {error}")
    if not documents:
        raise QajaxError(f"{first_few([*map(str, roots)]) or 'No path was given'}: there is no document to read.")
    return documents


def _files(root: Path, seen: set[str]) -> Iterator[Path]:
    """In order of name, without hidden entries, and each once however many links lead to it."""
    waiting = [root]
    while waiting:
        path = waiting.pop()
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            if path.is_dir():
                waiting += sorted((entry for entry in path.iterdir() if entry.name[0] != "."), reverse=True)
            elif path.is_file():
                yield path
            else:
                log.warning(f"Skipped {path}: is not a regular file.")
        except OSError as error:
            log.warning(f"Skipped {path}: cannot be read: {error.strerror}.")
