"""Scores passages for a question by the words that they share, with BM25 (Robertson and Zaragoza 2009)."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import regex
from jaxtyping import Float

from qajax.data.qa.ranking import STOP_WORDS
from qajax.data.qa.term_index import TermIndex
from qajax.documents.passages import Passage

STEM_LENGTH = 5

_SATURATION, _LENGTH_WEIGHT = 0.9, 0.4  # These are BM25's k1 and b, at their usual values for passages.
_PAIR_WEIGHT = 0.25
# Scripts that put no spaces between words are matched by single characters and by pairs of adjacent characters.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"{UNSPACED}|[[\p{{L}}\p{{N}}]--{UNSPACED}]+", regex.V1)
_ACCENT = regex.compile(r"\p{M}")


class Index:
    """The weight of each term in each passage. It is computed when a question first needs it."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages

    def ranked(self, question: str, limit: int) -> Iterator[Passage]:
        """Yields the passages from the best match for `question` down. The earlier passage wins a tie.

        If there are no more than `limit`, all of them will be read, and they keep their order.
        """
        if len(self._passages) <= limit or not self._weights:
            return iter(self._passages)
        return (self._passages[index] for index in np.argsort(-self.scores(question), kind="stable"))

    def scores(self, question: str) -> Float[np.ndarray, "passages"]:
        if not self._weights:
            return np.zeros(len(self._passages))
        index, weights = self._weights
        asked = index.known([_terms(question)])
        return index.scores(weights, asked, np.ones(len(asked.term)), 1)[0]

    @cached_property
    def _weights(self) -> tuple[TermIndex, Float[np.ndarray, "entries"]] | None:
        """The index and the BM25 weight of each of its entries, or None if no passage has a term."""
        index = TermIndex(_terms(passage.tidied()[0]) for passage in self._passages)
        if not index.numbers:
            return None
        rarity = np.log1p((len(self._passages) - index.holders + 0.5) / (index.holders + 0.5))
        rarity[[number for term, number in index.numbers.items() if " " in term]] *= _PAIR_WEIGHT
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * index.lengths / index.lengths.mean())
        passage, term, times = index.entries
        return index, rarity[term] * times / (times + damping[passage])


def folded(text: str) -> str:
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()


def words_of(text: str) -> list[str]:
    return _WORD.findall(folded(text))


def _terms(text: str) -> list[str]:
    """Returns the search terms of `text`: the stems of its words, without stop words, and pairs of adjacent stems.

    A stem is just a word's first few letters, which is crude but works in any language.
    """
    stems = [word[:STEM_LENGTH] if word.isalpha() else word for word in words_of(text) if word not in STOP_WORDS]
    return [*stems, *map(" ".join, pairwise(stems))]
