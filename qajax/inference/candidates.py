"""Picks the different answers among a question's spans, most of which are one answer with other edges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from qajax.documents.document import Document

_PADDING = regex.compile(r"""^(?:["'\p{Pi}\p{Ps}]|(?:an?|the|in|on|at|by) )+|["'.,;:!?\p{Pf}\p{Pe}]+$""")


class PlacedSpan(NamedTuple):
    """A span with its offsets in a document."""

    document: Document
    start: int
    end: int
    seen_text: str
    """The span's text as the model saw it."""
    score: float
    no_answer_score: float

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    def overlaps(self, other: "PlacedSpan") -> bool:
        return self.document is other.document and self.start < other.end and other.start < self.end


def different_answers(ranked: Sequence[PlacedSpan]) -> Iterator[PlacedSpan]:
    """Yields the spans, in order, that neither say what an earlier one says nor overlap a place where that is said."""
    keys = [_PADDING.sub("", " ".join(span.seen_text.casefold().split())) for span in ranked]
    places: dict[str, list[PlacedSpan]] = defaultdict(list)
    for key, span in zip(keys, ranked, strict=True):
        places[key].append(span)
    taken, seen = list[PlacedSpan](), set[str]()
    for key, span in zip(keys, ranked, strict=True):
        if key not in seen and not any(map(span.overlaps, taken)):
            taken += places[key]
            yield span
        seen.add(key)
