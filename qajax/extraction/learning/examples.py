"""Turns one field's labels into the examples that its models are fitted to."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from qajax.documents.document import Span
from qajax.extraction.fields import Field
from qajax.extraction.finding.clauses import joining_inputs
from qajax.extraction.finding.sentences import Found, Sentences
from qajax.extraction.finding.short_values import LONGEST_VALUE, Runs, count_words
from qajax.metrics.cells import is_inside, is_whole, places_of

_SHORTEST_CLAUSE, _LEAST_LONGEST = 8, 12  # In words.

Targets = tuple[Bool[np.ndarray, "examples"], Bool[np.ndarray, "examples"]]
"""Which examples are positive, and which count. A label's words in another place are neither right nor wrong."""


class Example:
    """One labelled cell."""

    def __init__(self, number: int, sentences: Sentences, rows: sparse.csr_array, spans: Sequence[Span]) -> None:
        self.number, self.sentences, self.rows, self.text = number, sentences, rows, sentences.document.text
        self.is_present = bool(spans)
        self.is_bare = tuple(spans) == ((0, len(self.text)),)
        """Whether the label says that the field is present, but not where."""
        self.spans = () if self.is_bare else spans
        self.quotes = [self.text[start:end] for start, end in self.spans]

    @cached_property
    def places(self) -> list[Span]:
        return places_of(self.text, self.quotes)

    def without_quotes(self) -> Self:
        """Returns the document without the sentences that have a label's words, as one that lacks the field."""
        is_kept, sentences = np.ones(len(self.sentences), bool), copy.copy(self.sentences)
        is_kept[[at for span in self.places for at in sentences.overlapping(span)]] = False
        sentences.spans = sentences.spans[is_kept]
        return type(self)(self.number, sentences, self.rows[is_kept], ())

    def is_right(self, found: Found) -> bool:
        return self.is_bare or is_inside(found[:2], self.places)

    def is_whole(self, found: Found) -> bool:
        return any(is_whole(self.text[found.start : found.end], quote) for quote in self.quotes)

    def sentence_targets(self) -> Targets:
        """A sentence is positive if it shares half of itself, or half of a label, with that label."""
        is_positive, is_elsewhere = np.zeros((2, len(self.sentences)), bool)
        for marks, spans in ((is_positive, self.spans), (is_elsewhere, self.places)):
            for start, end in spans:
                for at in self.sentences.overlapping((start, end)):
                    low, high = self.sentences.spans[at]
                    marks[at] |= 2 * (min(high, end) - max(low, start)) >= min(high - low, end - start)
        return is_positive, is_positive | ~is_elsewhere

    def run_targets(self, runs: Runs) -> Targets:
        """A label's run is the one in its own place, or else the first with its words."""
        is_positive, is_elsewhere = np.zeros((2, len(runs.first)), bool)
        for span, quote in zip(self.spans, self.quotes, strict=True):
            others = [each for each in places_of(self.text, [quote]) if self._is_whole_words(each)]
            matches = [at for each in (span, *others) for at in runs.covering(each)]
            is_positive[matches[:1]] = is_elsewhere[matches] = True
        return is_positive, (is_positive | ~is_elsewhere) & (not self.is_bare)

    def joins(self, log_odds: Float[np.ndarray, "sentences"]) -> Iterator[tuple[Float[np.ndarray, "4"], bool]]:
        """Yields each step by which a label would grow from its best sentence, and whether it should be taken."""
        is_positive = self.sentence_targets()[0]
        for span in self.spans:
            run = [at for at in self.sentences.overlapping(span) if is_positive[at]]
            best = max(run, key=log_odds.__getitem__, default=0)
            for inside, neighbour in ((at, at + step) for at in run for step in (1, -1) if (at - best) * step >= 0):
                if 0 <= neighbour < len(self.sentences):
                    yield joining_inputs(self.sentences, log_odds, inside, neighbour), neighbour in run

    def _is_whole_words(self, span: Span) -> bool:
        return not (self.text[span[0] - 1 : span[0]].isalnum() or self.text[span[1] : span[1] + 1].isalnum())


def longest_value(field: Field, examples: Sequence[Example]) -> int | None:
    """Returns the most words that a field's short value may have, or None if the field is a clause.

    Without a type it is a clause if the usual label is long, and fills most of the sentences that it lies in.
    """
    words, shares = [], []
    for example in examples:
        for span, quote in zip(example.spans, example.quotes, strict=True):
            words.append(count_words(quote))
            around = example.sentences.spans[example.sentences.overlapping(span)]
            shares.append(len(quote) / max(np.sum(around[:, 1] - around[:, 0]), 1))
    if field.type in ("clause", "presence") or not words or np.median(words) > LONGEST_VALUE / 2:
        return None
    if field.type is None and np.median(words) >= _SHORTEST_CLAUSE and np.median(shares) >= 0.5:
        return None
    return int(np.clip(np.quantile(words, 0.95) + 2, _LEAST_LONGEST, LONGEST_VALUE))
