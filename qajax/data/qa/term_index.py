"""Defines `TermIndex`, the inverted index that BM25 and TF-IDF both search."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int


class Entries(NamedTuple):
    """How often each term occurs in each text that has it. Both are given by number."""

    text: Int[np.ndarray, "entries"]
    term: Int[np.ndarray, "entries"]
    times: Int[np.ndarray, "entries"]


class TermIndex:
    """The texts that hold each term. It needs only NumPy, since the slim install has no SciPy."""

    def __init__(self, texts: Iterable[Sequence[str]]) -> None:
        numbers, terms, lengths = defaultdict[str, int](count().__next__), array("q"), []
        for text in texts:
            terms.extend(map(numbers.__getitem__, text))
            lengths.append(len(text))
        self.numbers, self.lengths = dict(numbers), np.array(lengths, int)
        pairs = np.asarray(terms) * len(lengths) + np.repeat(np.arange(len(lengths)), self.lengths)
        pairs, times = np.unique(pairs, return_counts=True)
        term, text_number = np.divmod(pairs, len(lengths))
        self.entries = Entries(*(each.astype(np.int32) for each in (text_number, term, times)))
        """Sorted by term, and then by text."""
        self.holders = np.bincount(term)
        """How many texts have each term."""
        self._starts = np.cumsum(self.holders) - self.holders

    def known(self, questions: Iterable[Sequence[str]]) -> Entries:
        """Returns the questions' terms that some text has.

        They are in alphabetical order, so that a score's last digit, and so a tie, does not depend on the word order.
        """
        found = [
            (at, self.numbers[term], times)
            for at, terms in enumerate(questions)
            for term, times in Counter(sorted(terms)).items()
            if term in self.numbers
        ]
        return Entries(*np.array(found, int).reshape(-1, 3).T)

    def scores(
        self,
        weights: Float[np.ndarray, "entries"],
        asked: Entries,
        asked_weights: Float[np.ndarray, "asked"],
        questions: int,
    ) -> Float[np.ndarray, "questions texts"]:
        """Returns the dot product of each question's weights of terms with each text's."""
        holders, texts = self.holders[asked.term], len(self.lengths)
        shared = np.repeat(self._starts[asked.term] - np.cumsum(holders) + holders, holders) + np.arange(holders.sum())
        scores = np.zeros(questions * texts)
        cells = np.repeat(asked.text * texts, holders) + self.entries.text[shared]
        np.add.at(scores, cells, np.repeat(asked_weights, holders) * weights[shared])
        return scores.reshape(questions, texts)
