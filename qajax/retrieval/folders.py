"""Reads every document in the files and folders that a user names, and tells of what could not be read."""

from collections.abc import Sequence
from pathlib import Path

from qajax.documents.document import Document, Skipped
from qajax.documents.reading import read_document, warn_of
from qajax.errors import QajaxError, StoreError, fault_list, first_few
from qajax.files.reading import PathLike, existing, files_under, real_name
from qajax.retrieval.collection import Collection


def read_documents(
    paths: Sequence[PathLike], except_for: Sequence[PathLike] = (), also: Sequence[Document] = ()
) -> Collection:
    """Returns the given files and all files under the given folders, except those in `except_for`, and then `also`.

    What cannot be read is warned of, and listed in the collection's `skipped`. If no document is left, one error gives
    the causes instead.
    """
    roots = [existing(path) for path in paths]
    documents: list[Document] = []
    refused: dict[Path | str, QajaxError] = {}
    seen = {*map(real_name, except_for)}
    for path in (path for root in roots for path in files_under(root, seen, refused.__setitem__)):
        try:
            documents.append(read_document(path))
        except StoreError:
            raise
        except QajaxError as error:
            refused[path] = QajaxError(str(error))  # The error's traceback would keep the file's content in memory.
    if not documents and not also:
        given, causes = first_few([*map(str, roots)]) or "No path was given", [*map(str, refused.values())]
        if len(causes) > 1:
            raise QajaxError(fault_list(f"{given}: there is no document to read", causes))
        raise QajaxError(causes[0] if causes else f"{given}: there is no document to read.")
    skipped = [Skipped.of_error(str(path), error) for path, error in refused.items()]
    collection = Collection([*documents, *also], skipped=skipped)
    warn_of(collection.skipped, collection.documents)
    return collection
