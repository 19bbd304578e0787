"""What a run folder needs of a task, beyond what the loop does."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from qajax.params import Params
from qajax.training.task import Task


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    rows: list[dict[str, Any]]
    """A line of `predictions.jsonl` each."""
    pseudo_values: list[float] | None = None
    """From a jackknife of the metric. Without them, a comparison of runs reads the rows."""


class ReportingTask(Task, Protocol):
    metric: str
    """A key of `metrics.names.METRICS`, and of every validation's and evaluation's figures."""

    def training_paragraphs(self) -> frozenset[str]:
        """Returns the hashes of the paragraphs that a reader trains on. Other models have none."""

    def describe(self) -> dict[str, Any]:
        """An epoch's `examples`, their `unit`, their `bucket_lengths` and the `real_token_share`, at least."""

    def evaluate(self, params: Params, holdout: Mapping[str, Any]) -> Evaluation:
        """Scores `data.eval`, with whatever the validation that gave `holdout` fitted."""
