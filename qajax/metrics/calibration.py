"""From a model's evidence for an answer to the probability that the answer is right, and how well the two agree."""

from typing import Literal

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from qajax.config import Config
from qajax.metrics.precision_bound import RISK

Points = tuple[tuple[float, float], ...]

_RIDGE = 0.01  # Keeps a fit to a handful of answers finite, and is lost among a hundred.
_BINS = 10
_COVERAGE_POINTS = 100


Level = Literal["paragraph", "document"]
"""Whether a calibration is for a given paragraph, or for passages retrieved from documents."""


def sigmoid(log_odds: Float[np.ndarray, "*answers"] | float) -> Float[np.ndarray, "*answers"]:
    return np.exp(-np.logaddexp(0, np.negative(log_odds)))


class ConfidenceCurve(Config):
    """Platt's sigmoid under a ceiling, since even the surest answers can miss the annotator's boundaries.

    It rises strictly, so it never reorders answers.
    """

    slope: PositiveFloat = 1.0
    bend: NonNegativeFloat = 0.0
    """Extra slope near 0, where a model's evidence says the most."""
    intercept: float = 0.0
    ceiling: float = Field(default=1.0, gt=0, le=1)

    def __call__(self, evidence: Float[np.ndarray, "*answers"] | float) -> Float[np.ndarray, "*answers"]:
        bent = self.bend * np.arcsinh(evidence) if self.bend else 0  # The evidence may be infinite.
        return self.ceiling * sigmoid(self.slope * evidence + bent + self.intercept)

    @classmethod
    def fit(cls, evidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> "ConfidenceCurve":
        from scipy.optimize import minimize  # Takes a moment, and only fitting needs it.

        # Platt's targets: no finite sample shows that an answer is certain.
        targets = np.where(is_right, 1 - 1 / (is_right.sum() + 2), 1 / ((~is_right).sum() + 2))

        def curve(free: np.ndarray) -> "ConfidenceCurve":
            slope, bend = np.exp(free[:2]).tolist()
            return cls(slope=slope, bend=bend, intercept=float(free[2]), ceiling=float(sigmoid(free[3])))

        def loss(free: np.ndarray) -> float:
            chance = np.clip(curve(free)(evidence), 1e-12, 1 - 1e-12)
            return -np.sum(targets * np.log(chance) + (1 - targets) * np.log1p(-chance)) + _RIDGE * free @ free

        return curve(minimize(loss, [-1.0, -1.0, 0.0, 2.0], bounds=[(-8, 3), (-8, 3), (-30, 30), (-10, 10)]).x)


class Calibration(Config):
    """What `calibrate` fits at one level. An export keeps it in its manifest."""

    curve: ConfidenceCurve
    least_evidence: float | None
    """The model answers only with this much. None leaves that to its no-answer threshold."""
    precision: float | None = Field(gt=0, lt=1)
    """The share of right answers that `least_evidence` is certified for."""
    min_f1: float | None = Field(gt=0, le=1)
    """What counts as right. None is an exact match."""
    passages: PositiveInt | None
    """How many were read for each question, at document level."""
    source: str
    questions: PositiveInt
    unanswerable: NonNegativeInt
    """With those whose article was taken away."""
    by: Literal["paragraph", "article"]
    groups: PositiveInt
    answered: NonNegativeInt
    right: NonNegativeInt
    """Like the figures around it, on the data that was fitted."""
    calibration_error: float
    reliability: Points
    risk_coverage: Points
    left_out: NonNegativeInt = 0
    """How many more questions the data had, on paragraphs that the model was trained on."""
    weights_sha256: str | None = None
    """The fingerprint of the weights that it was fitted to. The first `Model` to hold it fills this in."""

    def describe(self) -> list[str]:
        right = "an exact match" if self.min_f1 is None else f"an F1 of at least {self.min_f1:g}"
        reading = f"the best {self.passages} passages" if self.passages else "a given paragraph"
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
    """The mean confidence and the share of right answers, in ten bins of equal count."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), min(_BINS, len(confidence)))
    return tuple((float(confidence[each].mean()), float(is_right[each].mean())) for each in bins)


def calibration_error(confidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> float:
    return float(np.mean([abs(claimed - found) for claimed, found in reliability(confidence, is_right)]))


def risk_coverage(evidence: Float[np.ndarray, "answers"], is_right: Bool[np.ndarray, "answers"]) -> Points:
    """The share of questions answered, surest first, and the share of those answers that are wrong."""
    wrong = np.cumsum(~is_right[np.argsort(-evidence, kind="stable")])
    counts = np.unique(np.ceil(np.linspace(0, len(wrong), _COVERAGE_POINTS + 1)[1:]).astype(int))
    return tuple((float(count / len(wrong)), float(wrong[count - 1] / count)) for count in counts)
