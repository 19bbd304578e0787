"""Documents indexed once, to rank their passages for many questions by BM25 (Robertson and Zaragoza 2009)."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
import regex

from qajax.data.qa.ranking import STOP_WORDS
from qajax.documents.document import Document
from qajax.documents.passages import Passage, cut_passages

_SATURATION, _LENGTH_WEIGHT = 0.9, 0.4  # k1 and b, as is usual for passages.
_STEM_LENGTH = 5
_PAIR_WEIGHT = 0.25
# Scripts that put no spaces between words are matched by character, and by the pairs that those form.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"{_UNSPACED}|[[\p{{L}}\p{{N}}]--{_UNSPACED}]+", regex.V1)
_ACCENT = regex.compile(r"\p{M}")


class Collection:
    """Made by `Reader.index`. Any reader can ask it."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.documents = documents
        self.passages = [passage for document in documents for passage in cut_passages(document)]

    def __repr__(self) -> str:
        return f"<Collection of {len(self.documents):,} documents in {len(self.passages):,} passages>"

    def best(self, question: str, limit: int, without: str | None = None) -> list[Passage]:
        """The earlier passage wins a tie. `without` names a source to leave out."""
        order: Any = range(len(self.passages))
        if len(self.passages) > limit and self._index:
            vectorizer, weights = self._index
            scores = (vectorizer.transform([question]).sign() @ weights).toarray()[0]
            order = np.argsort(-scores, kind="stable")
        ranked = (self.passages[index] for index in order)
        return list(islice((each for each in ranked if without is None or each.document.source != without), limit))

    @cached_property
    def _index(self) -> tuple[Any, Any] | None:
        """The vectorizer, and each term's weight in each passage. None if no passage has a term."""
        from sklearn.feature_extraction.text import CountVectorizer  # Takes a second, and a short text is not ranked.

        texts = [passage.document.text[passage.start : passage.end] for passage in self.passages]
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


def _terms(text: str) -> list[str]:
    """Words, and pairs of neighbours. A word's first letters stand for it, which stems any language after a fashion."""
    words = _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold())
    stems = [word[:_STEM_LENGTH] if word.isalpha() else word for word in words if word not in STOP_WORDS]
    return [*stems, *map(" ".join, pairwise(stems))]
