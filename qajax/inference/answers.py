"""Ranks a model's spans across passages, decides whether to answer or abstain, and builds the `Answer`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from qajax.documents.document import Document
from qajax.documents.passages import Passage, sentence_in
from qajax.metrics.calibration import ConfidenceCurve
from qajax.tasks.span_qa.evidence import evidence, margin_over_null
from qajax.tasks.span_qa.prediction import Prediction, Span
from qajax.tasks.span_qa.scoring import finite_score


@dataclass(frozen=True, slots=True)
class Candidate(Span):
    """A span with its place in a document.

    Its score is its margin over giving no answer, so that scores from different passages can be compared. For a model
    that never abstains, it is the span's own score.
    """

    source: str | None
    page: int | None
    sentence: str


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A reader's answer to one question, or its abstention, with the answer's place in the text and a confidence.

    `answer` is the slice `text[start:end]` of the document. If the model abstains, `answer`, `source`, `start`, `end`,
    `page` and `sentence` are None. `confidence` is a fitted probability only if `calibrated` is true.
    """

    answer: str | None
    """The answer, which is the slice `text[start:end]` of the document, or None if the model abstains."""
    source: str | None = None
    """The file or name of the document that holds the answer, if it has one."""
    start: int | None
    end: int | None
    page: int | None = None
    """The page on which the answer starts, counted from 1, if the document has pages."""
    sentence: str | None = None
    """The sentence around the answer."""
    confidence: float
    """The confidence that the best span is right, from 0 to 1, whether or not the model abstains."""
    calibrated: bool
    """Whether `confidence` is a probability fitted at this level and passage count. If not, it only ranks answers."""
    no_answer_score: float
    """The model's score for abstaining. Higher means less answerable. It is a logit difference, not a probability."""
    candidates: tuple[Span, ...] = field(repr=False)
    """The best distinct spans, best first, whether or not the model abstains."""


class AbstentionRule(NamedTuple):
    """The cut-off that decides whether to answer, and the calibrated confidence curve, if one applies."""

    threshold: float
    least_evidence: float | None = None
    """The lowest evidence at which to answer. If set, it decides in place of `threshold`."""
    curve: ConfidenceCurve | None = None


class RankedSpans(NamedTuple):
    """A model's best spans and scores for one question, before an `AbstentionRule` is applied."""

    candidates: tuple[Span, ...]
    best: Candidate | None
    no_answer_score: float
    evidence: float
    """The model's own log-odds that the best span is right."""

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
            no_answer_score=finite_score(self.no_answer_score),
            candidates=self.candidates,
        )
        if not (best := self.best) or not self.is_answered(rule):
            return declined
        place = {name: getattr(best, name) for name in ("source", "start", "end", "page", "sentence")}
        return replace(declined, answer=best.text, **place)


class Excerpt(NamedTuple):
    """A piece of a document, with its text in the form that a model is given."""

    document: Document
    text: str
    offsets: Sequence[int]
    """The offset in the document of each character of `text`."""

    @classmethod
    def whole(cls, text: str) -> Self:
        return cls(Document(text), text, range(len(text)))

    @classmethod
    def of(cls, passage: Passage) -> Self:
        return cls(passage.document, *passage.tidied())


def rank_spans(
    excerpts: Sequence[Excerpt], predictions: Sequence[Prediction], abstains: bool, top_k: int, n_best: int
) -> RankedSpans:
    """Merges one question's predictions, one for each excerpt, into its best `top_k` distinct spans.

    Only the first `n_best` spans of each prediction count towards the evidence, so a larger `top_k` does not change the
    confidence.
    """
    spans = [
        (margin_over_null(span, prediction, abstains), prediction, excerpt, span)
        for excerpt, prediction in zip(excerpts, predictions, strict=True)
        for span in prediction.spans
    ]
    spans.sort(key=lambda entry: -entry[0])
    found: dict[tuple[Document, int, int], Candidate] = {}
    for score, _, (document, _, offsets), span in spans:
        start, end = document.span_of(offsets[span.start : span.end])
        if len(found) < top_k and (document, start, end) not in found:  # Overlapping passages repeat spans.
            place = document.source, document.page_at(start), sentence_in(document, start, end)
            found[document, start, end] = Candidate(document.text[start:end], start, end, score, *place)
    candidates = tuple(found.values())
    strength = evidence([replace(each, spans=each.spans[:n_best]) for each in predictions], abstains)
    if not candidates:
        return RankedSpans((), None, math.inf, strength)
    return RankedSpans(candidates, candidates[0], spans[0][1].no_answer_score, strength)
