"""Defines `Learned`, which holds what labels taught about some fields, and finds their quotes with it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from pydantic import Field as Limits

from qajax.config import Config
from qajax.data.qa.same_text import comparable
from qajax.extraction.fields import Field
from qajax.extraction.finding.clauses import best_clauses
from qajax.extraction.finding.confidence import MOST_FOUND, Curves
from qajax.extraction.finding.linear import Vocabulary
from qajax.extraction.finding.sentences import Found, Sentences, Terms, tf_idf
from qajax.extraction.finding.short_values import LONGEST_VALUE, Design, Runs
from qajax.metrics.precision_bound import certified_cut
from qajax.tasks.span_qa.prediction import Predictor


class Settings(Config):
    """What was learned of one field, besides its long vectors."""

    field: Field
    several: bool
    """Whether any label had several values."""
    longest: int | None = Limits(ge=1, le=LONGEST_VALUE)
    """The most words of a short value, or None for a clause."""
    joining: tuple[float, float, float, float] = (0, 0, 0, -1)
    curves: Curves

    def fits(self, field: Field) -> bool:
        """Says whether `field` asks the same question, and for the same kind of quote."""
        is_same_kind = field.type is None or (field.type in ("clause", "presence")) == (self.longest is None)
        is_same_type = field.type == self.field.type or is_same_kind
        return is_same_type and comparable(field.question) == comparable(self.field.question)

    def takes_several(self, field: Field) -> bool:
        return self.several if field.several is None else field.several


class LearnedField(NamedTuple):
    settings: Settings
    selector: Float[np.ndarray, "terms"]
    """The weights that give a sentence's log-odds of holding the field."""
    vocabulary: Vocabulary
    chooser: Float[np.ndarray, "features"]
    """The weights that give a run of words its log-odds of being a short value. A clause has none."""


class LeftOut(NamedTuple):
    """How the learned fields' cells fared in documents that were left out of learning."""

    confidence: Float[np.ndarray, "cells"]
    is_found: Bool[np.ndarray, "cells"]
    is_right: Bool[np.ndarray, "cells"]
    document: Int[np.ndarray, "cells"]

    def least_confidences(self, precision: float) -> dict[bool, float]:
        """Returns the confidence from which a found cell, and an absent one, is certified to be right often enough.

        They are certified apart, or else the many easy absent cells would hide wrong quotes.
        """
        least = {}
        for is_found in (True, False):
            confidence, _, is_right, document = (each[self.is_found == is_found] for each in self)
            groups, clipped = np.unique(document, return_inverse=True)[1], confidence.clip(1e-9, 1 - 1e-9)
            cut = certified_cut(np.log(clipped / (1 - clipped)), is_right, groups, precision) if len(groups) else None
            least[is_found] = np.inf if cut is None else 1 / (1 + np.exp(-cut))
        return least


@dataclass(frozen=True, eq=False)
class Learned:
    asked: Sequence[Field]
    terms: Sequence[Terms]
    fields: Mapping[str, LearnedField]
    """The fields for which learning did better than the question alone, by name."""
    left_out: LeftOut
    precision: float | None = None
    hub_reader: str | None = None
    """The Hub name of the reader that it was learned with, if that has one."""

    def arrays(self) -> dict[str, np.ndarray]:
        parts: dict[str, Any] = {"left_out": self.left_out}
        parts |= {f"terms/{at}": each for at, each in enumerate(self.terms)}
        parts |= {f"fields/{at}": each for at, each in enumerate(self.fields.values())}
        named = (
            (f"{prefix}/{name}", value) for prefix, part in parts.items() for name, value in part._asdict().items()
        )
        return {name: np.ascontiguousarray(value) for name, value in named if isinstance(value, np.ndarray)}

    @cached_property
    def digest(self) -> str:
        settings = "".join(each.settings.model_dump_json() for each in self.fields.values())
        return hashlib.sha256(
            settings.encode() + b"".join(each.tobytes() for each in self.arrays().values())
        ).hexdigest()

    def find(self, predictor: Predictor, fields: Sequence[LearnedField], sentences: Sentences) -> list[list[Found]]:
        """Returns each field's best places in a document, best first. The reader reads one excerpt per short value."""
        if not (fields and len(sentences)):
            return [[] for _ in fields]
        rows, found = tf_idf(self.terms, sentences.features()), []
        for settings, selector, vocabulary, chooser in fields:
            log_odds = rows @ selector
            if settings.longest is None:
                found.append(best_clauses(sentences, log_odds, np.array(settings.joining)))
                continue
            runs = Runs.read(predictor, settings.field.question, sentences, log_odds, settings.longest)
            found.append(runs.best(sentences.document.text, Design.of([runs], vocabulary, settings.longest) @ chooser))
        return [each[:MOST_FOUND] for each in found]
