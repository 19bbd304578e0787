"""Defines `Ensemble`, several readers that answer as one. `inference/voting.py` combines their answers."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NoReturn

from qajax.errors import QajaxError, UnavailableError
from qajax.metrics.calibration import Calibration, Level
from qajax.model import Model, fitted_to
from qajax.onnx.model import OnnxModel

log = logging.getLogger(__name__)

Member = Model | OnnxModel
"""A single model, whichever way it runs."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """An immutable group of readers, of any families, that answer as one.

    `qajax.load([a, b])` returns one. It goes wherever a `Model` is only read from: to `Reader`, `pipeline`, `calibrate`
    and `export`.
    """

    members: tuple[Member, ...]
    """The readers. Their order changes no answer, and one that is listed twice counts twice."""
    calibrations: Mapping[Level, Calibration] = field(default_factory=dict, repr=False)
    """The fitted calibrations, by level. A copy whose members have other weights or thresholds drops them."""

    def __post_init__(self) -> None:
        given = self.members
        if not (isinstance(given, list | tuple) and given and all(isinstance(one, Member | Ensemble) for one in given)):
            raise QajaxError("Ensemble: takes a list of one or more models. To open them by name, use qajax.load.")
        members = [member for each in given for member in each.members]
        for member in members:
            if (name := member.settings.name) and not member.can_answer:
                raise QajaxError(f"{name}: has no trained span head, so it cannot be in an ensemble.")
        if any(each.calibrations for each in given):
            log.warning(
                "A member's calibration does not hold for an ensemble, so it is not used. Calibrate the ensemble."
            )
        object.__setattr__(self, "members", tuple(replace(member, calibrations={}) for member in members))
        if self.calibrations:
            object.__setattr__(self, "calibrations", fitted_to(self._fingerprint(), self.calibrations))

    @property
    def voters(self) -> tuple[bool, ...]:
        """Whether each member has a say in abstaining. One that never abstains has none."""
        return tuple(member.settings.abstains and member.threshold < math.inf for member in self.members)

    @property
    def threshold(self) -> float:
        """The ensemble abstains when its no-answer score is above this, the mean of its voters' thresholds."""
        thresholds = [member.threshold for member, votes in zip(self.members, self.voters, strict=True) if votes]
        return fmean(thresholds) if thresholds else math.inf

    @property
    def trained_on(self) -> frozenset[str] | None:
        """The hashes of the paragraphs that qajax trained any member on, or None if a member has no record of them."""
        records = [member.trained_on for member in self.members]
        return None if None in records else frozenset().union(*filter(None, records))

    @property
    def config(self) -> NoReturn:
        """Training, surgery and the like begin by reading one of these, so they all refuse an ensemble alike."""
        raise UnavailableError(
            f"This is an ensemble of {len(self.members)} models, and only a single model can be used here. Choose one: "
            "`ensemble.members[0]`, or the folder members/0 of its export."
        )

    params = tokenizer = module = config

    def _fingerprint(self) -> str:
        """Returns a hash of what the confidence depends on: each member's weights and threshold, in any order."""
        members = sorted(f"{member.weights_sha256} {float(member.threshold)!r}" for member in self.members)
        return hashlib.sha256("\n".join(members).encode()).hexdigest()


def as_one(models: Member | Ensemble | Sequence[Member | Ensemble]) -> Member | Ensemble:
    """Returns the ensemble of a list of models. A model, or a list of one, is returned as that model."""
    if isinstance(models, Member | Ensemble):
        return models
    listed: Sequence[Any] = models if isinstance(models, list | tuple) else [models]
    for each in listed:
        if not isinstance(each, Member | Ensemble):
            raise QajaxError(f"A Model is needed, not this {type(each).__name__}. To open one by name, use qajax.load.")
    return listed[0] if len(listed) == 1 else Ensemble(tuple(listed))
