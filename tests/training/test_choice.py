import numpy as np
import pytest

from qajax.training.choice import choose_checkpoint
from qajax.training.task import Validation


def chosen(*marks_by_step):
    rivals = []
    for step, example_scores in enumerate(marks_by_step):
        choice, rivals = choose_checkpoint(
            rivals, step, Validation(float(np.sum(example_scores)), {}, np.array(example_scores, float))
        )
    return choice


def right(count, of=40):
    return np.arange(of) < count


@pytest.mark.parametrize(
    ("history", "step"),
    [
        ([[1, 1], [1, 0]], 1),  # One question is luck.
        ([[1, 1, 1, 1], [0, 0, 0, 0]], 0),
        ([right(20), right(30), right(29)], 2),
        ([right(20), right(30), right(22)], 1),
        ([right(count) for count in range(30, 20, -1)], 0),  # No step is clearly worse than the one before.
        ([[1, 0] * 10 + [1, 1], [0, 1] * 10 + [0, 0]], 1),  # They differ everywhere, and by little in all.
    ],
)
def test_the_latest_step_stays_unless_an_earlier_one_is_clearly_better(history, step):
    assert chosen(*history) == step
