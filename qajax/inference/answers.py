"""What a reader returns, and the rule by which it answers or declines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from qajax.documents.document import Document
from qajax.documents.passages import Passage, sentence_around
from qajax.metrics.calibration import ConfidenceCurve
from qajax.tasks.span_qa.evidence import evidence, support
from qajax.tasks.span_qa.prediction import Prediction, Span
from qajax.tasks.span_qa.scoring import storable


@dataclass(frozen=True, slots=True)
class Candidate(Span):
    """Its score is its lead over giving no answer, which compares across passages."""

    source: str | None
    page: int | None
    sentence: str


@dataclass(frozen=True, kw_only=True)
class Answer:
    answer: str | None
    """`text[start:end]`. It is None when the model abstains, and so are the five fields after it."""
    source: str | None = None
    start: int | None
    end: int | None
    page: int | None = None
    sentence: str | None = None
    confidence: float
    """In the best span, whether or not the model abstains."""
    calibrated: bool
    """Whether `confidence` is a probability fitted to this kind of reading. If not, it only ranks answers."""
    no_answer_score: float
    """Higher means less answerable. It is a difference of logits, not a probability."""
    candidates: tuple[Span, ...] = field(repr=False)
    """The best distinct spans, best first, whether or not the model abstains."""


class AbstentionRule(NamedTuple):
    threshold: float
    least_evidence: float | None = None
    """Where set, it decides in place of the threshold."""
    curve: ConfidenceCurve | None = None


class RankedSpans(NamedTuple):
    """What a model made of one question, before any rule is applied."""

    candidates: tuple[Span, ...]
    best: Candidate | None
    no_answer_score: float
    evidence: float

    def is_answered(self, rule: AbstentionRule) -> bool:
        if rule.least_evidence is None:
            return self.best is not None and self.no_answer_score <= rule.threshold
        return self.evidence >= rule.least_evidence

    def answer(self, rule: AbstentionRule) -> Answer:
        declined = Answer(
            answer=None,
            start=None,
            end=None,
            confidence=float((rule.curve or ConfidenceCurve())(self.evidence)),
            calibrated=rule.curve is not None,
            no_answer_score=storable(self.no_answer_score),
            candidates=self.candidates,
        )
        if not (best := self.best) or not self.is_answered(rule):
            return declined
        place = {name: getattr(best, name) for name in ("source", "start", "end", "page", "sentence")}
        return replace(declined, answer=best.text, **place)


class Excerpt(NamedTuple):
    """A piece of a document, as a model reads it."""

    document: Document
    text: str
    offsets: Sequence[int]
    """In the document, of each character."""

    @classmethod
    def whole(cls, text: str) -> Self:
        return cls(Document(text), text, range(len(text)))

    @classmethod
    def of(cls, passage: Passage) -> Self:
        return cls(passage.document, *passage.tidied())


def rank_spans(
    excerpts: Sequence[Excerpt], predictions: Sequence[Prediction], abstains: bool, top_k: int, n_best: int
) -> RankedSpans:
    """The predictions may hold more than `n_best` spans each, for `top_k`. Those beyond it change no confidence."""
    spans = [
        (support(span, prediction, abstains), prediction, excerpt, span)
        for excerpt, prediction in zip(excerpts, predictions, strict=True)
        for span in prediction.spans
    ]
    spans.sort(key=lambda entry: -entry[0])
    found: dict[tuple[Document, int, int], Candidate] = {}
    for score, _, (document, _, offsets), span in spans:
        start, end = offsets[span.start], offsets[span.end - 1] + 1
        if len(found) < top_k and (document, start, end) not in found:  # Passages overlap.
            place = document.source, document.page_at(start), sentence_around(document.text, start, end)
            found[document, start, end] = Candidate(document.text[start:end], start, end, score, *place)
    candidates = tuple(found.values())
    strength = evidence([replace(each, spans=each.spans[:n_best]) for each in predictions], abstains)
    if not candidates:
        return RankedSpans((), None, math.inf, strength)
    return RankedSpans(candidates, candidates[0], spans[0][1].no_answer_score, strength)
