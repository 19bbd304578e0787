"""Defines `Decision`, which turns a model's evidence into an answer or a decline.

It is the one place that says what overrides what: a threshold that the user gives, then a calibration's cut-off, and
then the model's own threshold.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self

from qajax.errors import QajaxError, quoted
from qajax.inference.answers import Answer, RankedSpans
from qajax.metrics.calibration import Calibration, ConfidenceCurve, Level
from qajax.metrics.reranking import DEFAULT_RERANKING, Reranking
from qajax.retrieval.collection import Collection
from qajax.retrieval.retriever import Excerpt, Retriever

DEFAULT_PASSAGES = 3
_LEAST_RELEVANCE = -1e4  # An infinite penalty would make the confidence NaN.


@dataclass(frozen=True)
class Decision:
    """Make one from a model's threshold and calibrations, and settle it with `for_contexts` or `for_search`."""

    threshold: float
    """The model declines when its no-answer score is above this."""
    calibrations: Mapping[Level, Calibration] = field(default_factory=dict)
    override: float | None = None
    """The threshold, if it is one that the user gave."""
    least_evidence: float | None = None
    """The cut-off: the lowest evidence at which to answer. If set, it decides in place of `threshold`."""
    curve: ConfidenceCurve | None = None
    """The calibrated confidence, if the text is read as the calibration's was."""
    penalties: Reranking = DEFAULT_RERANKING

    def overridden_by(self, threshold: float | None) -> Self:
        """Returns the decision at a threshold that the user gave, if there is one."""
        if threshold is None:
            return self
        if not (isinstance(threshold, Real) and threshold > -math.inf):
            raise QajaxError(f"The threshold must be a number or inf, not {quoted(threshold)}.")
        return replace(self, threshold=threshold, override=threshold, least_evidence=None)

    def passage_limit(self, passages: int | None) -> int:
        """Returns the most passages to read: `passages`, or else as many as the model was calibrated with."""
        fitted = self.calibrations.get("document")
        return passages or (fitted and fitted.passages) or DEFAULT_PASSAGES

    def for_contexts(self) -> Self:
        """Returns the decision for questions that each come with their own context."""
        return self._settled(self.calibrations.get("paragraph"), is_apt=True)

    def for_search(self, collection: Collection, retriever: Retriever, limit: int) -> Self:
        """Returns the decision for the `limit` passages that `retriever` finds in `collection`.

        The other level's cut-off stands in for a missing one. It guarantees nothing here, but the user asked for
        caution.
        """
        is_paragraph = len(collection.passages) < 2
        own = self.calibrations.get("paragraph" if is_paragraph else "document")
        is_apt = own is not None and (is_paragraph or (own.passages == limit and retriever.ranks_as(own.reranking)))
        settled = self._settled(own or next(iter(self.calibrations.values()), None), is_apt)
        return replace(settled, penalties=retriever.settings or DEFAULT_RERANKING)

    def penalty(self, excerpt: Excerpt) -> float:
        """Returns what is added to the model's no-answer score for an excerpt that its retriever doubts."""
        return self.penalties.penalty(max(_LEAST_RELEVANCE, excerpt.relevance), excerpt.has_unknown_name)

    def is_answered(self, ranked: RankedSpans) -> bool:
        if not ranked.placed:
            return False
        if self.least_evidence is None:
            return ranked.no_answer_score <= self.threshold
        return ranked.evidence >= self.least_evidence

    def answer(self, ranked: RankedSpans) -> Answer:
        return ranked.answer(self.is_answered(ranked), self.curve)

    def _settled(self, fitted: Calibration | None, is_apt: bool) -> Self:
        return replace(
            self,
            least_evidence=fitted.least_evidence if fitted and self.override is None else None,
            curve=fitted.curve if fitted and is_apt else None,
        )
