"""Reads every document in the files and folders that a user names."""

import logging
import os
from collections.abc import Sequence

from qajax.documents.document import Document
from qajax.documents.extraction import read_document
from qajax.errors import QajaxError, first_few
from qajax.files import PathLike, files_under, local_path

log = logging.getLogger(__name__)


def read_documents(paths: Sequence[PathLike], except_for: Sequence[PathLike] = ()) -> list[Document]:
    """Reads the given files, and all files under the given folders, except for those in `except_for`.

    A file that cannot be read is skipped with a warning. It is an error if no document is left.
    """
    roots = [local_path(path) for path in paths]
    for root in roots:
        if not os.path.exists(root):  # noqa: PTH110  (Path.exists raises on a name that is too long)
            raise QajaxError(f"{root}: no such file or folder.")
    documents, seen = [], {os.path.realpath(local_path(path)) for path in except_for}
    for path in (path for root in roots for path in files_under(root, seen)):
        try:
            documents.append(read_document(path))
        except QajaxError as error:
            log.warning(f"Skipped {error}")
    if not documents:
        raise QajaxError(f"{first_few([*map(str, roots)]) or 'No path was given'}: there is no document to read.")
    return documents
