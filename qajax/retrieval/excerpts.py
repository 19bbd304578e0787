"""Defines `Excerpt`, a passage as a retriever hands it to a reader."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from qajax.documents.document import Document
from qajax.documents.passages import Passage


class Excerpt(NamedTuple):
    """A piece of a document, with its text in the form that a model is given."""

    document: Document
    text: str
    offsets: Sequence[int]
    """The offset in the document of each character of `text`."""
    penalty: float = 0.0
    """What is added to the model's no-answer score for it, because a ranker doubts that it is relevant."""

    @classmethod
    def whole(cls, text: str) -> Self:
        return cls.of_document(Document(text))

    @classmethod
    def of_document(cls, document: Document) -> Self:
        return cls(document, document.text, range(len(document.text)))

    @classmethod
    def of(cls, passage: Passage) -> Self:
        return cls(passage.document, *passage.tidied())
