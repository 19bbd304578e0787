"""Maps a model's evidence for an answer to the probability that the answer is right, and measures calibration.

The evidence is the model's own, uncalibrated log-odds for its best span.
"""

from typing import Literal

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from qajax.config import Config
from qajax.metrics.precision_bound import RISK
from qajax.metrics.reranking import Reranking

Points = tuple[tuple[float, float], ...]

_RIDGE = 0.01  # This L2 penalty keeps a fit to a handful of answers finite, and is negligible with a hundred.
_BINS = 10
_COVERAGE_POINTS = 100


Level = Literal["paragraph", "document"]
"""Whether a calibration is for a given paragraph, or for passages retrieved from documents."""


def sigmoid(log_odds: Float[np.ndarray, "*answers"] | float) -> Float[np.ndarray, "*answers"]:
    return np.exp(-np.logaddexp(0, np.negative(log_odds)))


class ConfidenceCurve(Config):
    """The mapping from evidence to confidence: Platt scaling, multiplied by a ceiling.

    The ceiling is needed because even the most confident answers can miss the annotator's boundaries. The curve is
    strictly increasing, so it never reorders answers.
    """

    slope: PositiveFloat = 1.0
    bend: NonNegativeFloat = 0.0
    """The weight of an arcsinh term, which adds slope near 0, where the evidence is most informative."""
    intercept: float = 0.0
    ceiling: float = Field(default=1.0, gt=0, le=1)

    def __call__(self, evidence: Float[np.ndarray, "*answers"] | float) -> Float[np.ndarray, "*answers"]:
        bent = self.bend * np.arcsinh(evidence) if self.bend else 0  # Evidence may be infinite, and 0 * inf is NaN.
        return self.ceiling * sigmoid(self.slope * evidence + bent + self.intercept)

    @classmethod
    def fit(cls, evidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> "ConfidenceCurve":
        from scipy.optimize import minimize  # This import is slow, and only fitting needs it.

        # The labels are smoothed as in Platt's method, since no finite sample shows that an answer is certain.
        targets = np.where(is_right, 1 - 1 / (is_right.sum() + 2), 1 / ((~is_right).sum() + 2))

        def curve(free: np.ndarray) -> "ConfidenceCurve":
            slope, bend = np.exp(free[:2]).tolist()
            return cls(slope=slope, bend=bend, intercept=float(free[2]), ceiling=float(sigmoid(free[3])))

        def loss(free: np.ndarray) -> float:
            chance = np.clip(curve(free)(evidence), 1e-12, 1 - 1e-12)
            return -np.sum(targets * np.log(chance) + (1 - targets) * np.log1p(-chance)) + _RIDGE * free @ free

        return curve(minimize(loss, [-1.0, -1.0, 0.0, 2.0], bounds=[(-8, 3), (-8, 3), (-30, 30), (-10, 10)]).x)


class Calibration(Config):
    """The result of `calibrate` at one `Level`: a confidence curve, a cut-off, and statistics of the fit.

    An export stores it in its manifest.
    """

    curve: ConfidenceCurve
    least_evidence: float | None
    """The evidence that the model needs in order to answer. If None, its no-answer threshold decides."""
    precision: float | None = Field(gt=0, lt=1)
    """The share of right answers that `least_evidence` is certified for."""
    min_f1: float | None = Field(gt=0, le=1)
    """The F1 from which an answer counts as right. If None, only an exact match does."""
    passages: PositiveInt | None
    """The number of passages read for each question at document level. None at paragraph level."""
    reranking: Reranking | None = None
    """How those passages were reranked. None if they were BM25's best."""
    source: str
    """The name of the calibration data."""
    questions: PositiveInt
    unanswerable: NonNegativeInt
    """The number of questions with no answer to find, including those whose article was withheld from the search."""
    by: Literal["paragraph", "article"]
    """The unit by which questions are grouped. Certifying a precision assumes that the groups are independent."""
    groups: PositiveInt
    answered: NonNegativeInt
    """The number of calibration questions that the model answers."""
    right: NonNegativeInt
    """The number of those answers that are right."""
    calibration_error: float
    """The expected calibration error. Like the two curves below, it is measured on the calibration data itself."""
    reliability: Points
    risk_coverage: Points
    left_out: NonNegativeInt = 0
    """The number of questions left out of the fit because the model was trained on their paragraphs."""
    weights_sha256: str | None = None
    """The fingerprint of the weights that were calibrated. The first `Model` to hold the calibration fills it in."""

    def describe(self) -> list[str]:
        right = "an exact match" if self.min_f1 is None else f"an F1 of at least {self.min_f1:g}"
        reading = f"the best {self.passages} passages" if self.passages else "a given paragraph"
        if self.reranking:
            reading = f"up to {self.passages} passages, as ranked by {self.reranking.ranker}"
        sentences = [
            f"Fitted on {self.questions:,} questions from {self.source}, "
            f"{self.unanswerable / self.questions:.0%} of them with no answer to find, reading {reading}. "
            f"Right means {right}."
        ]
        if self.left_out:
            sentences.append(f"Left out: {self.left_out:,} questions on paragraphs that the model was trained on.")
        if self.least_evidence is not None:
            sentences.append(f"It answers from a confidence of {self.curve(self.least_evidence):.3f} up.")
        if self.precision:
            sentences.append(
                f"With {1 - RISK:.0%} confidence, at least {100 * self.precision:g}% of its answers are right, on "
                f"{self.by}s drawn independently as these {self.groups:,} were, with each {self.by} counting alike."
            )
        sentences.append(
            f"On the fitted data itself it answers {self.answered:,} ({self.answered / self.questions:.1%}), of which "
            f"{self.right:,} are right, and its calibration error is {self.calibration_error:.3f}."
        )
        return sentences


def reliability(confidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> Points:
    """Returns a reliability diagram: (mean confidence, share of right answers) for up to ten bins of equal count."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(_BINS, len(confidence)))
    return tuple((float(confidence[each].mean()), float(is_right[each].mean())) for each in bins)


def calibration_error(confidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> float:
    """Returns the expected calibration error: the mean gap between confidence and accuracy in `reliability`'s bins."""
    return float(np.mean([abs(claimed - found) for claimed, found in reliability(confidence, is_right)]))


def risk_coverage(evidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> Points:
    """Returns a risk-coverage curve: (share of questions answered, share of those answers that are wrong).

    Questions are answered in order of decreasing evidence.
    """
    wrong = np.cumsum(~is_right[np.argsort(-evidence, kind="stable")])
    counts = np.unique(np.ceil(np.linspace(0, len(wrong), _COVERAGE_POINTS + 1)[1:]).astype(int))
    return tuple((float(count / len(wrong)), float(wrong[count - 1] / count)) for count in counts)
