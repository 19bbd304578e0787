"""Makes the `Predictor` of a model or of an ensemble. Only a model that runs in JAX imports it."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

from qajax.data.qa.questions import Question
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError
from qajax.inference.voting import pooled_no_answer_score, pooled_spans
from qajax.onnx.model import OnnxModel
from qajax.runtime.machine import Precision
from qajax.tasks.span_qa.distributions import Distributions
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.predictor import ModelPredictor
from qajax.tasks.span_qa.runner import WindowRunner

# Each member lists at least this many spans, so one that it leaves out had at most 2% of its probability.
_LEAST_DEPTH = 50


class EnsemblePredictor:
    """The `Predictor` for an ensemble. Each member reads with its own tokenizer and windows, one after another."""

    def __init__(self, ensemble: Ensemble, members: Sequence[ModelPredictor]) -> None:
        self.members = tuple(members)
        self.abstains, self.n_best = any(each.abstains for each in members), max(each.n_best for each in members)
        if any(ensemble.voters):
            self._voters = ensemble.voters
            self._thresholds = [member.threshold for member in compress(ensemble.members, self._voters)]
        else:
            # The ensemble never abstains, but its no-answer score still ranks passages and questions.
            self._voters = tuple(each.abstains == self.abstains for each in members)
            self._thresholds = [0.0] * sum(self._voters)
        self.depth = max(self.n_best, _LEAST_DEPTH)
        """How many spans of each member `combine` needs."""

    def predict(self, questions: Sequence[Question], source: str, n_best: int | None = None) -> list[Prediction]:
        count = n_best or self.n_best
        by_member = [member.predict(questions, source, max(count, self.depth)) for member in self.members]
        return [self.combine(predictions, count) for predictions in zip(*by_member, strict=True)]

    def combine(self, predictions: Sequence[Prediction], count: int) -> Prediction:
        """Returns one prediction with at most `count` spans, from each member's prediction for the same question."""
        score = pooled_no_answer_score([*compress(predictions, self._voters)], self._thresholds)
        spans = pooled_spans([each.spans for each in predictions], self.depth, self.n_best) if score < math.inf else []
        is_gold_unreachable = all(each.is_gold_unreachable for each in predictions)
        return Prediction(tuple(spans[:count]), score, is_gold_unreachable=is_gold_unreachable)

    def distributions(self, questions: Sequence[Question], source: str) -> list[Distributions]:
        return [each for member in self.members for each in member.distributions(questions, source)]

    def questions_at_once(self, count: int) -> int:
        return min(member.questions_at_once(count) for member in self.members)

    def warm_up(self, batches: bool) -> None:
        for member in self.members:
            member.warm_up(batches)


def make_predictor(
    model: Member | Ensemble, precision: Precision = "auto", runners: Sequence[WindowRunner] | None = None
) -> ModelPredictor | EnsemblePredictor:
    """Returns the predictor of a reader or of an ensemble. Its `members` has a `ModelPredictor` for each model.

    Each model runs in JAX, or an ONNX export in ONNX Runtime, unless `runners` has a runner for each.
    """
    settings = [member.settings for member in model.members]
    for member in model.members:
        _check_fits(member)
    if runners is None:
        runners = [_runner(member, precision) for member in model.members]
    elif not isinstance(runners, Sequence) or len(runners) != len(model.members):
        raise QajaxError(
            f"runners must be a list with a runner for each model, of which there are {len(model.members)}."
        )
    members = [
        ModelPredictor(runner, member.tokenizer, each.windows, each.decoding, each.abstains)
        for member, each, runner in zip(model.members, settings, runners, strict=True)
    ]
    return EnsemblePredictor(model, members) if isinstance(model, Ensemble) else members[0]


def _check_fits(model: Member) -> None:
    if not isinstance(model, OnnxModel):  # An export was checked as it was written.
        from qajax.kinds import kind_of

        kind_of(model.config).check_fits(model)


def _runner(model: Member, precision: Precision) -> WindowRunner:
    if isinstance(model, OnnxModel):
        return model.runner()
    from qajax.kinds import kind_of

    return kind_of(model.config).runner(model, precision)


def reading_identity(model: Member | Ensemble) -> list[Any]:
    """Returns JSON values that differ between any two models that may read a text differently."""
    return [
        [
            member.weights_sha256,
            getattr(member.tokenizer, "definition", None),  # A vocabulary of words is fixed by the weights' rows.
            member.threshold,
            *_code_and_settings(member),
        ]
        for member in model.members
    ]


def _code_and_settings(model: Member) -> list[Any]:
    if isinstance(model, OnnxModel):
        return [model.description.model_dump(mode="json")]
    config = model.config
    return [config.own_code("model"), config.model_dump(mode="json", include={"model", "windows", "decoding"})]


def computing_dtype(model: Member | Ensemble, precision: Precision) -> str | None:
    """Returns the name of the dtype in which JAX runs the model, or None if all of it runs in ONNX Runtime."""
    if all(isinstance(member, OnnxModel) for member in model.members):
        return None
    from qajax.runtime.hardware import compute_dtype

    return compute_dtype(precision).__name__


def training_paragraphs(model: Member | Ensemble, whole_file: bool = False) -> frozenset[str]:
    """Returns the hashes of the paragraphs that any member was trained on. `whole_file` is as for a `Kind`."""
    return frozenset().union(*(_training_paragraphs(member, whole_file) for member in model.members))


def _training_paragraphs(model: Member, whole_file: bool) -> frozenset[str]:
    if isinstance(model, OnnxModel):
        return model.trained_on
    from qajax.kinds import kind_of

    return kind_of(model.config).training_paragraphs(model, whole_file)
