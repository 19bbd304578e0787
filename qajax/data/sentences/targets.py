"""Converts labels as a file writes them to the numeric targets that a model predicts, and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from qajax.data.formats.columns import RowError, located
from qajax.data.sentences.examples import Example, ExampleSet
from qajax.errors import first_few, quoted


@dataclass(frozen=True)
class Targets:
    """The mapping between a task's labels and its targets, which are class indices, option indices or scores."""

    labels: Sequence[str] | None
    """The class names in order, or the label that selects each option. If None, options are numbered from 0."""
    is_regression: bool = False
    option_columns: Sequence[str] = ()

    def checked(self, data: ExampleSet, skip_bad: bool) -> ExampleSet:
        """Returns the examples that have a usable label. Any others are an error, or a warning with `skip_bad`."""
        kept, faults = [], []
        for example in data.examples:
            try:
                self._target(example)
                kept.append(example)
            except RowError as fault:
                faults.append(f"{located(example.place, example.id)}: {fault}.")
        return data.with_examples(kept).without_faults(faults, skip_bad)

    def of(self, data: ExampleSet) -> Float[np.ndarray, "examples"]:
        """Returns each example's target: the index of its class or option, or its score in regression."""
        return np.array([self._target(example) for example in data.examples], float)

    def spelled(self, target: float) -> str | int | float:
        """Returns the label for a target: its name if it has one, and otherwise the index or the score."""
        if self.is_regression:
            return float(target)
        return self.labels[int(target)] if self.labels and target < len(self.labels) else int(target)

    def _target(self, example: Example) -> float:
        if not example.spellings:
            raise RowError("has no label")
        if self.is_regression:
            return _score(example.spellings[-1])
        names = (self.labels or [*map(str, range(len(example.options)))])[: len(example.options) or None]
        for known in (names, self.option_columns if len(self.option_columns) > 1 else ()):
            folded = [name.casefold() for name in known]
            for spelling in example.spellings:
                if spelling.casefold() in folded:
                    return folded.index(spelling.casefold())
        hint = ". If options are named otherwise, list their names in model.labels" if example.options else ""
        listed = first_few(names, limit=12)
        raise RowError(f"the label {quoted(example.spellings[0])} is unknown. The labels are {listed}{hint}")


def _score(spelled: str) -> float:
    try:
        score = float(spelled)
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise RowError(f"the label {quoted(spelled)} is not a number, which model.regression needs")
    return score
