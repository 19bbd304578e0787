"""Defines `Collection`, the documents that a question is asked of, cut into passages and ready to be searched."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import PurePath
from typing import Self

from qajax.documents.document import Document, Skipped
from qajax.documents.passages import Passage, cut_passages
from qajax.retrieval.bm25 import STEM_LENGTH, Index, folded

_LONGEST_ENDING = 3
_LETTER = r"[^\W\d_]"


class Collection:
    """Documents cut into passages and indexed for search. `Reader.index` makes one, and any reader can use it."""

    def __init__(
        self, documents: Sequence[Document], *, skipped: Sequence[Skipped] = (), is_retrieved: bool = False
    ) -> None:
        self.documents = documents
        self.unreadable = tuple(skipped)
        """The files that could not be read at all."""
        self.skipped: tuple[Skipped, ...] = (*skipped, *(part for document in documents for part in document.skipped))
        """The files that could not be read, and then the pages and other parts of the documents that could not."""
        self.passages = [passage for document in documents for passage in cut_passages(document)]
        self.is_retrieved = is_retrieved
        """Whether the user's own retriever chose the passages."""
        self.context: str | None = None
        """The string that the collection was made from, if any. A short one is read whole."""
        self._index = Index(self.passages)
        self._folded_texts: dict[Document, str] = {}

    @classmethod
    def of_context(cls, context: str) -> Self:
        collection = cls([Document(context)])
        collection.context = context
        return collection

    def __repr__(self) -> str:
        return f"<Collection of {len(self.documents):,} documents in {len(self.passages):,} passages>"

    def only(self, documents: Iterable[Document]) -> Self:
        """Returns the collection of some of the documents. It shares this one's index, and so its weights of terms."""
        kept, part = set(documents), copy.copy(self)
        part.documents = [each for each in self.documents if each in kept]
        part.passages = [each for each in self.passages if each.document in kept]
        return part

    def without(self, source: str | None) -> Self:
        """Returns the collection of the documents whose source is not `source`, or of all of them if that is None."""
        return self if source is None else self.only(each for each in self.documents if each.source != source)

    def apart(self) -> Iterator[tuple[str | None, Self]]:
        """Yields each document's source with a collection of it alone, and then an empty one for each unreadable file.

        Unlike `only`, it indexes each document anew, so the other documents have no say in its weights of terms.
        """
        for document in self.documents:
            alone = type(self)([document], is_retrieved=self.is_retrieved)
            alone.context = self.context
            yield document.source, alone
        for file in self.unreadable:
            yield file.source, type(self)([], skipped=[file])

    def best(self, question: str, limit: int) -> list[Passage]:
        """Returns the `limit` passages that best match `question` by BM25."""
        documents = set(self.documents)
        return list(islice((each for each in self._index.ranked(question, limit) if each.document in documents), limit))

    def mentioning(self, word: str) -> Iterator[Document]:
        """Yields the documents that have `word` in their text or their file name.

        Its ending may differ, as "Egypt" does from "Egyptian". BM25's stems would find "Redis" in "redistribute".
        """
        word = folded(word)
        stem = word[: max(STEM_LENGTH, len(word) - _LONGEST_ENDING)]
        longer = f"{_LETTER}{{0,{len(word) - len(stem) + _LONGEST_ENDING}}}" if len(word) >= STEM_LENGTH else "s?"
        # With the stem first, a search can skip ahead to it.
        patterns = [
            re.compile(f"{start}(?<!{_LETTER}{start}){ending}(?!{_LETTER})")
            for start, ending in ((re.escape(stem), longer), (re.escape(word.removesuffix("s") or word), ""))
        ]
        return (each for each in self.documents if any(pattern.search(self._folded(each)) for pattern in patterns))

    def _folded(self, document: Document) -> str:
        if document not in self._folded_texts:
            self._folded_texts[document] = folded(f"{PurePath(document.source or '').name} {document.blanked}")
        return self._folded_texts[document]
