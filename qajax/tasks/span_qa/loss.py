"""A reader's loss on one batch: the recipe's `loss` section, users' own objectives, and the sum of the terms."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
from pydantic import Field, NonNegativeFloat, model_validator

from qajax.config import Config, Options
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.errors import QajaxError, did_you_mean, quoted
from qajax.models.reader import Objective, Terms
from qajax.params import Params
from qajax.plugins.registry import Registry, takes
from qajax.tasks.span_qa.jax_runner import apply_reader
from qajax.training.task import LossSum

OBJECTIVES = Registry("loss", "register_objective")


class LossConfig(Config):
    type: str | None = Field(default=None, min_length=1)
    """The name of an objective of your own. Unset, it is the model's."""
    options: Options = None
    """That objective's arguments, as in `loss.options.gamma=2`."""
    weights: dict[str, NonNegativeFloat] | None = None
    """A factor on each term by name, as in `loss.weights.answerability=0`. The other terms have 1."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    """The share of each label's probability that is spread over its other choices too."""

    @model_validator(mode="after")
    def _options_have_a_taker(self) -> Self:
        if self.options and not self.type:
            raise ValueError("options are for an objective of your own, but type names none")
        return self


def register_objective(name: str, objective: Callable[..., Any]) -> None:
    """Registers a function, so that recipes in this process can train a reader with it as `loss.type: name`.

    It is called as `(output, batch, **options)`, and returns one loss for each example, or a dict of such terms. If it
    has an argument `terms`, that gets the terms of the model's own objective. `docs/experiment/plugins.md` has the
    contract.
    """
    if not callable(objective):
        raise QajaxError(f"register_objective: {quoted(name)} must be a function of (output, batch).")
    OBJECTIVES.add(name, objective)


def make_objective(config: LossConfig, built_in: Callable[..., Terms]) -> Objective:
    """Returns the objective that the recipe asks for. `built_in` is the model's own."""
    smoothed, name = partial(built_in, smoothing=config.label_smoothing), config.type
    if name is None:
        return smoothed
    own = OBJECTIVES.bound(name, config.options, positional=2, supplied=["terms"])
    if config.label_smoothing and not takes(own, "terms"):
        raise QajaxError(f"loss.label_smoothing: has no effect, since {quoted(name)} does not take the model's terms.")

    def objective(output: Any, batch: ReaderBatch) -> Terms:
        found = own(output, batch, terms=smoothed(output, batch)) if takes(own, "terms") else own(output, batch)
        return dict(found) if isinstance(found, Mapping) else {name: found}

    return objective


def weighted_sum(terms: Terms, weights: Mapping[str, float] | None) -> Any:
    """Returns the sum of the terms, each times its weight, which is 1 unless `weights` gives another."""
    weights = dict.fromkeys(terms, 1.0) | dict(weights or {})
    if unknown := [name for name in weights if name not in terms]:
        hint = did_you_mean(unknown[0], terms) or f" Its terms are {', '.join(terms)}."
        raise QajaxError(f"loss.weights: the loss has no term {quoted(unknown[0])}.{hint}")
    if not any(weights.values()):
        raise QajaxError("loss.weights: no term has a weight above 0, so nothing is left to learn.")
    return sum(weight * terms[name] for name, weight in weights.items() if weight)


def summed_loss(
    module: nn.Module,
    objective: Objective,
    params: Params,
    batch: ReaderBatch,
    key: PRNGKeyArray,
    weights: Mapping[str, float] | None = None,
) -> LossSum:
    """Returns the batch's summed loss, the sum of each term before its weight, and the number of examples.

    The batch's arrays are [examples, rows, ...]. Only DocQA's shared-norm mode has more than one row per example.
    """
    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
    is_example = batch.weight.max(axis=1) > 0
    terms = summed_terms(objective(apply_reader(module, params, flat, key), flat), is_example)
    return LossSum(weighted_sum(terms, weights), is_example.sum(dtype=jnp.float32), terms)


def checked_terms(terms: Terms, examples: int) -> Terms:
    """Returns `terms`, after checking their shapes. A mean over the batch would count its padding rows too."""
    for name, term in terms.items():
        if not isinstance(name, str) or getattr(term, "shape", None) != (examples,):
            found = f"has the shape {term.shape}" if hasattr(term, "shape") else f"is a {type(term).__name__}"
            raise QajaxError(
                f"loss.type: each term must have a string for its name and one loss for each example, of the shape "
                f"({examples},) here, but {quoted(name)} {found}. Leave the mean over the batch to qajax."
            )
    return terms


def summed_terms(terms: Terms, is_example: Any) -> Terms:
    checked = checked_terms(terms, len(is_example))
    return {name: jnp.sum(term, dtype=jnp.float32, where=is_example) for name, term in checked.items()}
