"""Chooses the checkpoint that is a run's result.

The latest checkpoint is chosen, unless the holdout shows that an earlier one is clearly better. On a small holdout,
taking the highest score alone would select for noise.
"""

from typing import Any

from qajax.metrics.selection import is_clearly_better
from qajax.training.task import Validation

Rival = dict[str, Any]
"""A validation that later ones are compared with: its `step`, its `score`, and its example scores under `marks`."""


def choose_checkpoint(rivals: list[Rival], step: int, validation: Validation) -> tuple[int, list[Rival]]:
    """Returns the step that is the run's result after `validation`, and the rivals to keep for later comparisons.

    The rivals are the starting model, if it was scored, and the highest-scoring step so far. If either is clearly
    better than `step`, the highest-scoring step is chosen.
    """
    assert validation.example_scores is not None
    latest = {"step": step, "score": validation.score, "marks": validation.example_scores.tolist()}
    leader = max([*rivals, latest], key=lambda rival: (rival["score"], rival["step"]))
    is_beaten = any(is_clearly_better(rival["marks"], validation.example_scores) for rival in rivals)
    kept = [rival for rival in (*rivals, latest) if rival is leader or rival["step"] == 0]
    return leader["step"] if is_beaten else step, kept
