"""Lists the metrics that a run can be evaluated by, with the label, format, direction and range of each."""

import math
from typing import NamedTuple

_MOST_DIGITS = 12


class Metric(NamedTuple):
    label: str
    digits: int = 4
    sign: int = 1
    """1 if higher is better, and -1 if lower is. A holdout's `score` is the metric times this sign."""
    lowest: float = 0.0
    highest: float = 1.0
    marks_answers: bool = True
    """Whether each prediction is either right or wrong, so that a change of model can fix or break it."""

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    @property
    def span(self) -> float:
        """The largest difference that two scores can have."""
        return self.highest - self.lowest

    def spelled(self, value: float, signed: bool = False) -> str:
        return f"{value:{'+' if signed else ''}.{self.digits}f}"

    def resolving(self, low: float | None, high: float | None) -> "Metric":
        """Returns this metric with enough digits to show an interval's width, and which side of 0 each end is on."""
        if low is None or high is None:
            return self
        for digits in range(self.digits, _MOST_DIGITS):
            if round(low, digits) != round(high, digits) and all(round(end, digits) for end in (low, high) if end):
                return self._replace(digits=digits)
        return self._replace(digits=_MOST_DIGITS)

    def spelled_interval(self, low: float, high: float, signed: bool = False) -> str:
        return " to ".join(self.resolving(low, high).spelled(end, signed) for end in (low, high))


METRICS = {
    "f1": Metric("F1", digits=2, highest=100.0),
    "bits_per_byte": Metric("bits per byte", sign=-1, highest=math.inf, marks_answers=False),
    "accuracy": Metric("accuracy"),
    "matthews": Metric("Matthews correlation", lowest=-1.0),
    "macro_f1": Metric("macro F1"),
    "pearson": Metric("Pearson correlation", lowest=-1.0, marks_answers=False),
    "spearman": Metric("Spearman correlation", lowest=-1.0, marks_answers=False),
}
