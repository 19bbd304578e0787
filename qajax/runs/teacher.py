"""Opens the teacher that a recipe names."""

import hashlib
from dataclasses import replace
from typing import Any

from qajax.config import flatten
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError
from qajax.inference.predictors import make_predictor
from qajax.metrics.threshold import to_json
from qajax.model import Model
from qajax.recipe import Recipe
from qajax.storage.loading import load_trained
from qajax.tasks.distillation.teacher import Teacher


def teacher_of(config: Recipe) -> Teacher | None:
    """Returns the recipe's teacher, after checking that it opens and answers questions. Its weights are not kept."""
    names = list(config.distill.teacher)
    if not names:
        return None
    members: list[Member] = []
    for name in names:
        members += load_trained(name).members
        if not members[-1].can_answer:
            raise QajaxError(f"distill.teacher: {name} has not been trained to answer questions.")
    ensemble = Ensemble(tuple(replace(member, calibrations={}) for member in members))
    return Teacher(
        name=f"the teacher {' with '.join(names)}",
        sha256=hashlib.sha256("".join(member.weights_sha256 for member in members).encode()).hexdigest(),
        settings=[*map(_settings, members)],
        threshold=ensemble.threshold,
        can_decline=ensemble.voters,
        open=lambda: make_predictor(load_trained(names), config.train.precision),
    )


def teacher_fingerprint(teacher: Teacher | None) -> dict[str, Any]:
    """Returns the entries that identify a run's teacher in its manifest, if it has one."""
    return {"teacher_sha256": teacher.sha256, "teacher_settings": teacher.settings} if teacher else {}


def _settings(model: Member) -> dict[str, Any]:
    own_code = model.config.own_code("model") if isinstance(model, Model) else {}
    reading = model.settings.model_dump(mode="json", include={"windows": True, "decoding": {"answerability_weight"}})
    return {"threshold": to_json(model.threshold), **flatten(reading), **own_code}
