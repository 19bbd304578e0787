"""Which checkpoint is a run's result.

It is the latest, unless the holdout shows that an earlier one is clearly better. The highest score alone would
be luck on a small holdout.
"""

from typing import Any

from qajax.metrics.selection import is_clearly_better
from qajax.training.task import Validation

Rival = dict[str, Any]
"""The `step`, `score` and `marks` of a validation, as JSON."""


def choose_checkpoint(rivals: list[Rival], step: int, validation: Validation) -> tuple[int, list[Rival]]:
    """Returns the step to use after `validation`, and the rivals that later steps must face.

    Those are the starting model, if it was scored, and the highest score so far. If the latest loses clearly to
    either, the highest score is taken.
    """
    assert validation.marks is not None
    latest = {"step": step, "score": validation.score, "marks": validation.marks.tolist()}
    leader = max([*rivals, latest], key=lambda rival: (rival["score"], rival["step"]))
    is_beaten = any(is_clearly_better(rival["marks"], validation.marks) for rival in rivals)
    kept = [rival for rival in (*rivals, latest) if rival is leader or rival["step"] == 0]
    return leader["step"] if is_beaten else step, kept
