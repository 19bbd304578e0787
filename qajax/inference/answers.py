"""Ranks a model's spans across passages, and builds the `Answer` from them."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from qajax.documents.document import Skipped
from qajax.documents.passages import sentence_in
from qajax.inference.candidates import PlacedSpan, different_answers
from qajax.metrics.calibration import ConfidenceCurve
from qajax.retrieval.retriever import Excerpt
from qajax.tasks.span_qa.evidence import evidence, margin_over_null
from qajax.tasks.span_qa.prediction import Prediction, Span
from qajax.tasks.span_qa.scoring import finite_score

# This is all that three passages can list. Placing all the spans of a hundred would take many seconds.
_MOST_PLACED = 15_000


@dataclass(frozen=True, slots=True)
class Candidate(Span):
    """A span with its place in a document.

    Its score is its margin over giving no answer, so that scores from different passages can be compared. For a model
    that never abstains, it is the span's own score.
    """

    source: str | None
    page: int | None
    sentence: str
    confidence: float
    """The confidence that this span is right, on the scale of `Answer.confidence`."""
    part: str | None = None
    ocr: bool = False


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A reader's answer to one question, or its abstention, with the answer's place in the text and a confidence.

    `answer` is the slice `text[start:end]` of the document. If the model abstains, `answer`, `source`, `start`, `end`,
    `page`, `part` and `sentence` are None. `confidence` is a fitted probability only if `calibrated` is true.
    """

    answer: str | None
    """The answer, which is the slice `text[start:end]` of the document, or None if the model abstains."""
    source: str | None = None
    """The file or name of the document that holds the answer, if it has one."""
    start: int | None
    end: int | None
    page: int | None = None
    """The page or slide on which the answer starts, counted from 1, if the document has pages or slides."""
    part: str | None = None
    """The name of the part in which the answer starts, such as "page 3", "sheet Prices" or "chapter Winter"."""
    ocr: bool = False
    """Whether the answer is from a page that was read by OCR, and so may be misread."""
    sentence: str | None = None
    """The sentence around the answer."""
    confidence: float
    """The confidence that the best span is right, from 0 to 1, whether or not the model abstains."""
    calibrated: bool
    """Whether `confidence` is a probability fitted at this level and passage count. If not, it only ranks answers."""
    no_answer_score: float
    """The model's score for abstaining. Higher means less answerable. It is a logit difference, not a probability."""
    reason: str | None = None
    """A sentence that says why the model abstains, if the cause may be a language that it does not know."""
    skipped: tuple[Skipped, ...] = ()
    """The files and pages that could not be read, whether or not the model abstains. They may hold the answer."""
    candidates: tuple[Span, ...] = field(repr=False)
    """The best different answers, best first, whether or not the model abstains."""


class RankedSpans(NamedTuple):
    """A model's different answers to one question, best first, before a `Decision` is taken."""

    placed: Sequence[PlacedSpan]
    evidences: Sequence[float]
    """The model's own log-odds that each of them is right."""
    spans: tuple[Span, ...] | None = None
    """The spans to list in place of the different answers, if the question came with its own context."""

    @property
    def best_text(self) -> str | None:
        return self.placed[0].text if self.placed else None

    @property
    def evidence(self) -> float:
        return self.evidences[0] if self.placed else -math.inf

    @property
    def no_answer_score(self) -> float:
        return self.placed[0].no_answer_score if self.placed else math.inf

    def answer(self, is_answered: bool, calibrated: ConfidenceCurve | None) -> Answer:
        curve = calibrated or ConfidenceCurve()
        candidates = tuple(
            _candidate(span, float(curve(each))) for span, each in zip(self.placed, self.evidences, strict=True)
        )
        declined = Answer(
            answer=None,
            start=None,
            end=None,
            confidence=float(curve(self.evidence)),
            calibrated=calibrated is not None,
            no_answer_score=finite_score(self.no_answer_score),
            candidates=candidates if self.spans is None else self.spans,
        )
        if not is_answered:
            return declined
        place = {
            name: getattr(candidates[0], name) for name in ("source", "start", "end", "page", "part", "ocr", "sentence")
        }
        return replace(declined, answer=candidates[0].text, **place)


def _candidate(span: PlacedSpan, confidence: float) -> Candidate:
    document, start, end = span.document, span.start, span.end
    sentence, place = sentence_in(document, start, end), document.place_of(start, end)
    return Candidate(
        span.text, start, end, span.score, document.source, sentence=sentence, confidence=confidence, **place
    )


def rank_spans(
    excerpts: Sequence[Excerpt], predictions: Sequence[Prediction], abstains: bool, top_k: int, n_best: int
) -> RankedSpans:
    """Merges one question's predictions, one for each excerpt, into its best `top_k` different answers.

    Only the first `n_best` spans of each prediction count towards the evidence, so a larger `top_k` does not change the
    confidence.
    """
    scored = (
        (margin_over_null(span, prediction, abstains), span, excerpt, prediction)
        for excerpt, prediction in zip(excerpts, predictions, strict=True)
        for span in prediction.spans[: 1 if top_k == 1 else None]
    )
    spans = [
        PlacedSpan(
            excerpt.document,
            *excerpt.document.span_of(excerpt.offsets[span.start : span.end]),
            seen_text=span.text,
            score=margin,
            no_answer_score=prediction.no_answer_score,
        )
        for margin, span, excerpt, prediction in heapq.nlargest(_MOST_PLACED, scored, key=itemgetter(0))
    ]
    placed = list(islice(different_answers(spans), top_k))
    counted = [replace(each, spans=each.spans[:n_best]) for each in predictions]
    return RankedSpans(placed, [evidence(counted, abstains, of=(span.seen_text, span.score)) for span in placed])
