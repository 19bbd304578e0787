"""Turns whatever a caller gives `Reader.ask` to read into a collection of passages."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from qajax.documents.document import Document
from qajax.errors import QajaxError, quoted
from qajax.retrieval.collection import Collection
from qajax.retrieval.folders import read_documents

log = logging.getLogger(__name__)

MOST_RETRIEVED = 1000
_LONGEST_PATH = 300
# This matches a single name, a line that starts as only paths do, or a line that ends as a document's name does.
_LIKE_A_PATH = re.compile(
    r"[\w.~/\\-]+|(?:~?/|\.\.?[/\\]|[a-z]:\\).*|.*\.(?:txt|md|html?|pdf|docx?|rtf|eml|msg|csv|xlsx?|pptx?|od[tsp]|epub)(?:\.gz)?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Retrieved:
    """A passage that your own retriever found. `Reader.ask` takes a list of them in place of documents.

    An answer from it has its `source`, and offsets that count from the start of its `text`.
    """

    text: str
    source: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise QajaxError(f"A retrieved passage's text must be a string, not this {type(self.text).__name__}.")


Texts = str | os.PathLike[str] | Sequence[os.PathLike[str]] | Sequence[Retrieved] | Mapping[str, str] | Collection


def as_collection(text: Texts) -> Collection:
    if isinstance(text, Collection):
        return text
    if isinstance(text, str):
        _hint_at_paths([text])
        return Collection.of_context(text)
    if isinstance(text, Mapping) and all(isinstance(each, str) for each in text.values()):
        _hint_at_paths(text.values())
        return Collection([Document(each, str(name)) for name, each in text.items()])
    items = [text] if isinstance(text, os.PathLike | Retrieved) else text
    if isinstance(items, list | tuple) and all(isinstance(each, os.PathLike) for each in items):
        return read_documents(items)
    if isinstance(items, list | tuple) and all(isinstance(each, Retrieved) for each in items):
        return _retrieved(items)
    raise QajaxError(
        "The text to read must be a string, a pathlib.Path, a list of Paths, a list of qajax.Retrieved or a dict of "
        f"strings by name, not this {type(text).__name__}."
    )


def _retrieved(passages: Sequence[Retrieved]) -> Collection:
    documents = [Document(each.text, None if each.source is None else str(each.source)) for each in passages]
    collection = Collection(documents, is_retrieved=True)
    if len(collection.passages) > MOST_RETRIEVED:
        raise QajaxError(
            f"The retrieved texts make {len(collection.passages):,} passages, and the limit is {MOST_RETRIEVED:,}, "
            "since a model reads every one. To search them, pass a dict of texts by name."
        )
    return collection


def _hint_at_paths(texts: Iterable[str]) -> None:
    """Warns if a text looks like a path. The disk is never consulted, or a stranger's text could tell what is on it."""
    for text in texts:
        if len(text) <= _LONGEST_PATH and _LIKE_A_PATH.fullmatch(text.strip()):
            log.warning(
                f"{quoted(text)} looks like a path, but a string is the text itself. To read a file or folder, pass a "
                "pathlib.Path."
            )
            return
