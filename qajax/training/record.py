"""Defines `TrainRecord`, the part of a run's state that is not arrays."""

from dataclasses import dataclass, field
from typing import Any

from qajax.training.choice import Rival

RECENT_STEPS = 50


@dataclass
class TrainRecord:
    """The loop's progress and bookkeeping, which a checkpoint stores alongside the arrays."""

    step: int = 0
    seconds: float = 0.0
    """The time spent on training steps, including compilation but not validation."""
    compile_seconds: float = 0.0
    logged_step: int = 0
    logged_seconds: float = 0.0
    unlogged_loss: float = 0.0
    """The sum of the losses of the steps since `logged_step`."""
    unlogged_terms: dict[str, list[float]] = field(default_factory=dict)
    """The values of each term of the loss in those steps."""
    validation: dict[str, Any] | None = None
    """The metrics of the last validation, and its step."""
    start: dict[str, Any] | None = None
    """The metrics of the starting model's validation, if it had one."""
    rivals: list[Rival] = field(default_factory=list)
    """The earlier validations that a later one is compared with."""
    choice: int | None = None
    """The step that is the run's result so far. While it is None, the best score decides."""
    recent_loss: float = 0.0
    """A moving average of the training loss, over about the last `RECENT_STEPS` steps."""
    symptoms: list[str] = field(default_factory=list)
    """Signs that the model was not learning, as of the last validation."""
