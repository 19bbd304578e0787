"""Defines `Retriever`, which chooses the passages that a reader reads, and the retrievers that need no model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from qajax.documents.document import Document
from qajax.documents.passages import Passage
from qajax.metrics.reranking import Reranking
from qajax.retrieval.collection import Collection
from qajax.runtime.steps import Step


class Excerpt(NamedTuple):
    """A piece of a document that was retrieved, with its text in the form that a model is given."""

    document: Document
    text: str
    offsets: Sequence[int]
    """The offset in the document of each character of `text`."""
    relevance: float = math.inf
    """The log-odds that it is relevant, if the retriever can tell. Low relevance makes a reader slower to answer."""
    has_unknown_name: bool = False
    """Whether the question names something that no document mentions, which has the same effect."""

    @classmethod
    def whole(cls, text: str) -> Self:
        return cls.of_document(Document(text))

    @classmethod
    def of_document(cls, document: Document) -> Self:
        return cls(document, document.text, range(len(document.text)))

    @classmethod
    def of(cls, passage: Passage) -> Self:
        return cls(passage.document, *passage.tidied())


class Retriever(ABC):
    """Chooses what a reader reads for a question. A subclass needs only `retrieve`, and is given to `Reader`.

    A server calls it from many threads. Work for the devices goes through `run_steps`, which keeps that on one.
    """

    settings: Reranking | None = None
    """How it reranks, if it does."""

    @abstractmethod
    def retrieve(self, question: str, collection: Collection, limit: int) -> list[Excerpt]:
        """Returns at most `limit` excerpts of the collection, best first. With none, the reader declines."""

    def suited_to(self, collection: Collection, limit: int) -> "Retriever":
        """Returns the retriever to use on `collection`: this one, unless the caller has chosen what is to be read."""
        if collection.context is not None and len(collection.passages) <= limit:
            return WholeText(self)
        return AlreadyRetrieved() if collection.is_retrieved else self

    def ranks_as(self, reranking: Reranking | None) -> bool:
        """Says whether a calibration holds for it that was fitted with `reranking`, or with BM25 if that is None."""
        return False

    def pinned_settings(self) -> Reranking | None:
        """Returns `settings` with the identity of the ranker's weights, or None if no ranker has been needed yet."""
        return None

    def warm_up_steps(self) -> list[Step]:
        """Loads what it needs, and returns a function for each shape of input, which compiles and runs it."""
        return []


class BM25(Retriever):
    """Returns the passages that share the most words with the question."""

    def retrieve(self, question: str, collection: Collection, limit: int) -> list[Excerpt]:
        return [*map(Excerpt.of, collection.best(question, limit))]

    def ranks_as(self, reranking: Reranking | None) -> bool:
        return reranking is None


@dataclass(frozen=True)
class WholeText(Retriever):
    """Returns a short text uncut. BM25 would return all of it too, in pieces, but a ranker would not."""

    in_place_of: Retriever

    def retrieve(self, question: str, collection: Collection, limit: int) -> list[Excerpt]:
        return [Excerpt.of_document(collection.documents[0])]

    def ranks_as(self, reranking: Reranking | None) -> bool:
        return reranking is None and self.in_place_of.ranks_as(None)


class AlreadyRetrieved(Retriever):
    """Returns all that the user's own retriever found. That may match by meaning, so BM25 must not drop any."""

    def retrieve(self, question: str, collection: Collection, limit: int) -> list[Excerpt]:
        return [*map(Excerpt.of, collection.passages)]
