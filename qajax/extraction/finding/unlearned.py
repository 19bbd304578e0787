"""Finds a field's quotes from its question alone."""

import math
from collections.abc import Iterator

import numpy as np

from qajax.documents.document import Span
from qajax.documents.passages import Passage
from qajax.extraction.fields import Field
from qajax.extraction.finding.confidence import MOST_FOUND, Curves
from qajax.extraction.finding.sentences import Found, Sentences, read_excerpts
from qajax.inference.answers import rank_spans
from qajax.inference.reader import Reader
from qajax.retrieval.bm25 import Index
from qajax.retrieval.retriever import Excerpt

UNLEARNED_CURVES = Curves(right=(1, 0), absent=(-1, -1.6), further=(1, 0, 0))

_OPENING, _SHORT_SENTENCE, _LONGEST_LEAD = 1000, 60, 300  # In characters.
_PASSAGES, _PASSAGES_FOR_SEVERAL, _READER_SPANS = 2, 4, 100
# A logistic regression on 60 of CUAD's training contracts gave these weights. A cross-encoder's score added nothing.
_MARGIN_WEIGHT, _MATCH_WEIGHT, _BIAS = 0.27, 2.7, -4.2
_WIDEST_MARGIN, _BEST_MATCH = 20, 2.0
_OPENING_MATCH = 1.26
"""The match that the opening is credited with. At this, it fills a cell just when the reader would answer."""


class Search:
    """A document's sentences, each with the headings and other short ones before it, indexed for BM25."""

    def __init__(self, sentences: Sentences) -> None:
        self._sentences, self._document = sentences, sentences.document
        self._passages = [Passage(self._document, *span) for span in _with_leads(sentences)]
        self._index = Index(self._passages)

    def find(self, reader: Reader, field: Field) -> list[Found]:
        """Returns a field's best places, best first, among the reader's answers in the opening and the best passages.

        Titles, authors and dates stand where no word of the question does, so the opening is always read. And a reader
        is shy of long answers, so a close match of words may stand in for its confidence.
        """
        if not self._passages:
            return []
        # The unit is the weight of a word that only one passage has, so long and short documents compare.
        unit = math.log1p(len(self._passages) / 1.5)
        matches = (self._index.scores(field.question) + self._index.scores(field.name)) / unit
        best = np.argsort(-matches, kind="stable")[: _PASSAGES_FOR_SEVERAL if field.several else _PASSAGES]
        opening = self._opening()
        excerpts = [Excerpt.of(each) for each in (opening, *(self._passages[at] for at in best if matches[at]))]
        predictions = read_excerpts(reader.predictor, field.question, excerpts, _READER_SPANS)

        found, ends = [], [each.end for each in self._passages]
        for excerpt, prediction in zip(excerpts, predictions, strict=True):
            for span in rank_spans([excerpt], [prediction], reader.predictor.abstains, MOST_FOUND, 1).placed:
                match = matches[min(np.searchsorted(ends, span.start, "right"), len(ends) - 1)]
                match = np.clip(match, _OPENING_MATCH * (span.start < opening.end), _BEST_MATCH)
                margin = np.clip(span.score + reader.threshold, -_WIDEST_MARGIN, _WIDEST_MARGIN)
                # If the reader would decline, its span says little, and the sentence is the better quote.
                is_clause = field.type in ("clause", "presence") or (field.type is None and margin < 0)
                start, end = self._around((span.start, span.end)) if is_clause else (span.start, span.end)
                found.append(Found(start, end, float(_MARGIN_WEIGHT * margin + _MATCH_WEIGHT * match + _BIAS)))
        return self._different(sorted(found, key=lambda each: -each.log_odds))[:MOST_FOUND]

    def _opening(self) -> Passage:
        text, start = self._document.text, int(self._sentences.spans[0, 0])
        end = text.find(" ", start + _OPENING, start + _OPENING + _LONGEST_LEAD)
        return Passage(self._document, start, end if end > 0 else min(start + _OPENING + _LONGEST_LEAD, len(text)))

    def _around(self, span: Span) -> Span:
        edges = [*span, *self._sentences.spans[self._sentences.overlapping(span)].ravel().tolist()]
        return min(edges), max(edges)

    def _different(self, ranked: list[Found]) -> list[Found]:
        kept, said = list[Found](), set()
        for each in ranked:
            words = " ".join(self._document.text[each.start : each.end].casefold().split())
            if words not in said and not any(other.start < each.end and each.start < other.end for other in kept):
                kept.append(each)
                said.add(words)
        return kept


def _with_leads(sentences: Sentences) -> Iterator[Span]:
    first = None
    for at, (start, end) in enumerate(sentences.spans.tolist(), start=1):
        first = start if first is None else first
        if end - start > _SHORT_SENTENCE or end - first > _LONGEST_LEAD or at == len(sentences):
            yield first, end
            first = None
