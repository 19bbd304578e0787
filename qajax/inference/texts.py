"""Turns whatever a caller gives `Reader.ask` to read into a collection of passages."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qajax.documents.collection import Collection
from qajax.documents.document import Document
from qajax.documents.folders import read_documents
from qajax.errors import QajaxError, quoted

_LONGEST_PATH = 4096
MOST_RETRIEVED = 1000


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
        return Collection.of_context(_not_a_path(text))
    if isinstance(text, Mapping) and all(isinstance(each, str) for each in text.values()):
        return Collection([Document(_not_a_path(each), str(name)) for name, each in text.items()])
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


def _not_a_path(text: str) -> str:
    """Returns `text`, unless it names a file or folder. Reading that name as text would look like a real decline."""
    name = text.strip() if len(text) <= _LONGEST_PATH and "\0" not in text else ""
    if os.path.exists(os.path.expanduser(name)):  # noqa: PTH110, PTH111  (Path's methods raise on some names)
        raise QajaxError(
            f"{quoted(name)} names a file or folder, but a string is the text itself. To read what it names, pass a "
            "pathlib.Path. To ask about these very characters, pass qajax.Retrieved(text)."
        )
    return text
