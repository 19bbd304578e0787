"""Indexes documents once, and ranks their passages for each question by BM25 (Robertson and Zaragoza 2009)."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import regex

from qajax.data.qa.ranking import STOP_WORDS
from qajax.documents.document import Document, Skipped
from qajax.documents.passages import Passage, cut_passages

_SATURATION, _LENGTH_WEIGHT = 0.9, 0.4  # These are BM25's k1 and b, at their usual values for passages.
_STEM_LENGTH = 5
_PAIR_WEIGHT = 0.25
_LONGEST_ENDING = 3
# Scripts that put no spaces between words are matched by single characters and by pairs of adjacent characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"{_UNSPACED}|[[\p{{L}}\p{{N}}]--{_UNSPACED}]+", regex.V1)
_ACCENT = regex.compile(r"\p{M}")
_LETTER = r"[^\W\d_]"


class Collection:
    """Documents cut into passages and indexed for search. `Reader.index` makes one, and any reader can use it."""

    def __init__(
        self, documents: Sequence[Document], *, skipped: Sequence[Skipped] = (), is_retrieved: bool = False
    ) -> None:
        self.documents = documents
        self.skipped: tuple[Skipped, ...] = (*skipped, *(part for document in documents for part in document.skipped))
        """The files that could not be read, and then the pages and other parts of the documents that could not."""
        self.passages = [passage for document in documents for passage in cut_passages(document)]
        self.is_retrieved = is_retrieved
        """Whether the user's own retriever chose the passages. It may match by meaning, so BM25 must not drop any."""
        self.context: str | None = None
        """The string that the collection was made from, if any. A short one is read whole."""

    @classmethod
    def of_context(cls, context: str) -> Self:
        collection = cls([Document(context)])
        collection.context = context
        return collection

    def __repr__(self) -> str:
        return f"<Collection of {len(self.documents):,} documents in {len(self.passages):,} passages>"

    def best(self, question: str, limit: int, among: Container[Document] | None = None) -> list[Passage]:
        """Returns the `limit` passages that best match `question`, from the documents in `among` or else from all.

        The earlier passage wins a tie. A collection of at most `limit` passages is returned in order, without ranking.
        """
        order: Any = range(len(self.passages))
        if len(self.passages) > limit and self._index:
            vectorizer, weights = self._index
            scores = (vectorizer.transform([question]).sign() @ weights).toarray()[0]
            order = np.argsort(-scores, kind="stable")
        ranked = (self.passages[index] for index in order)
        return list(islice((each for each in ranked if among is None or each.document in among), limit))

    def other_than(self, source: str | None) -> set[Document]:
        """Returns the documents whose source is not `source`, or all of them if that is None."""
        return {each for each in self.documents if source is None or each.source != source}

    def mentioning(self, word: str, among: Iterable[Document]) -> Iterator[Document]:
        """Yields the documents in `among` that have `word` in their text or their file name.

        Its ending may differ, as "Egypt" does from "Egyptian". BM25's stems would find "Redis" in "redistribute".
        """
        word = _folded(word)
        stem = word[: max(_STEM_LENGTH, len(word) - _LONGEST_ENDING)]
        longer = f"{_LETTER}{{0,{len(word) - len(stem) + _LONGEST_ENDING}}}" if len(word) >= _STEM_LENGTH else "s?"
        # With the stem first, a search can skip ahead to it.
        patterns = [
            re.compile(f"{start}(?<!{_LETTER}{start}){ending}(?!{_LETTER})")
            for start, ending in ((re.escape(stem), longer), (re.escape(word.removesuffix("s") or word), ""))
        ]
        return (each for each in among if any(pattern.search(self._folded_texts[each]) for pattern in patterns))

    @cached_property
    def _folded_texts(self) -> dict[Document, str]:
        return {each: _folded(f"{PurePath(each.source or '').name} {each.blanked}") for each in self.documents}

    @cached_property
    def _index(self) -> tuple[Any, Any] | None:
        """The vectorizer and a terms-by-passages matrix of BM25 weights, or None if no passage has a term."""
        # Importing scikit-learn takes a second, and short texts are never ranked.
        from sklearn.feature_extraction.text import CountVectorizer

        texts = [passage.tidied()[0] for passage in self.passages]
        if not any(map(_terms, texts)):
            return None
        vectorizer = CountVectorizer(analyzer=_terms, dtype=np.float32)
        counts = vectorizer.fit_transform(texts).tocoo()
        holders, lengths = np.bincount(counts.col), np.bincount(counts.row, counts.data, len(texts))
        rarity = np.log1p((len(texts) - holders + 0.5) / (holders + 0.5))
        rarity[[column for term, column in vectorizer.vocabulary_.items() if " " in term]] *= _PAIR_WEIGHT
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / lengths.mean())
        counts.data = rarity[counts.col] * counts.data / (counts.data + damping[counts.row])
        return vectorizer, counts.T.tocsr()


def warm_up_search(collection: Collection | None = None) -> None:
    """Imports what ranking needs, and builds the index of `collection`, so that no question waits for either."""
    for each in filter(None, (Collection([Document("Some text."), Document("More text.")]), collection)):
        each.best("Which text?", 1)
        any(each.mentioning("text", each.documents))


def _folded(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()


def _terms(text: str) -> list[str]:
    """Returns the search terms of `text`: the stems of its words, without stop words, and pairs of adjacent stems.

    A stem is just a word's first few letters, which is crude but works in any language.
    """
    words = _WORD.findall(_folded(text))
    stems = [word[:_STEM_LENGTH] if word.isalpha() else word for word in words if word not in STOP_WORDS]
    return [*stems, *map(" ".join, pairwise(stems))]
