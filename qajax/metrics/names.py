"""Lists the metrics that a run can be evaluated by, with the label, format and direction of each."""

from typing import NamedTuple


class Metric(NamedTuple):
    label: str
    digits: int = 4
    sign: int = 1
    """1 if higher is better, and -1 if lower is. A holdout's `score` is the metric times this sign."""

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    def spelled(self, value: float, signed: bool = False) -> str:
        return f"{value:{'+' if signed else ''}.{self.digits}f}"


METRICS = {
    "f1": Metric("F1", digits=2),
    "bits_per_byte": Metric("bits per byte", sign=-1),
    "accuracy": Metric("accuracy"),
    "matthews": Metric("Matthews correlation"),
    "macro_f1": Metric("macro F1"),
    "pearson": Metric("Pearson correlation"),
    "spearman": Metric("Spearman correlation"),
}
