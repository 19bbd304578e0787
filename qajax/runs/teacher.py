"""Opens the teacher that a recipe names."""

import hashlib
import math

from qajax.errors import QajaxError
from qajax.inference.reader import Reader
from qajax.params import fingerprint
from qajax.recipe import Recipe
from qajax.storage.loading import load_trained
from qajax.tasks.distillation.teacher import Teacher


def teacher_of(config: Recipe) -> Teacher | None:
    """Returns the recipe's teacher, after checking that it opens and answers questions. Its weights are not kept."""
    names = list(config.distill.teacher)
    if not names:
        return None
    members = [member for name in names for member in load_trained(name).members]
    for member in members:
        if not member.can_answer:
            raise QajaxError(f"distill.teacher: {member.config.model.name} has not been trained to answer questions.")
    return Teacher(
        name=f"the teacher {' with '.join(names)}",
        sha256=hashlib.sha256("".join(fingerprint(member.params) for member in members).encode()).hexdigest(),
        thresholds=tuple(member.threshold if member.config.reader.abstains else math.inf for member in members),
        open=lambda: Reader.load(names, precision=config.train.precision, ranker=None).predictor,
    )
