"""Extends the training loop's `Task` with what a run needs to describe its data and report its results."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from qajax.params import Params
from qajax.training.pace import Workload
from qajax.training.task import Task


class Evaluation(NamedTuple):
    metrics: dict[str, Any]
    rows: list[dict[str, Any]]
    """The per-example records, each of which becomes a line of `predictions.jsonl`."""
    pseudo_values: list[float] | None = None
    """The metric's jackknife pseudo-values. If they are None, runs are compared by `rows` instead."""


class ReportingTask(Task, Protocol):
    metric: str
    """The name of the main metric: a key of `metrics.names.METRICS`, and of the validation and evaluation metrics."""

    def training_paragraphs(self) -> frozenset[str]:
        """Returns the hashes of the paragraphs that a reader trains on. Other models have none."""

    def describe(self) -> dict[str, Any]:
        """Returns a summary of one epoch, with at least `examples`, `unit`, `bucket_lengths` and `real_token_share`."""

    def workload(self) -> Workload | None:
        """Returns what to time so that the run can say how long it will take, or None to leave that to its progress."""

    def evaluate(self, params: Params, holdout: Mapping[str, Any]) -> Evaluation:
        """Scores `data.eval`. `holdout` is a validation's figures, and supplies fitted values such as the threshold."""
