"""A model as a value: the module, its parameters, and all that is needed to feed and decode it."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.metrics.calibration import Calibration, Level
from qajax.params import Params, by_path, fingerprint
from qajax.recipe import Recipe
from qajax.runtime.hardware import compute_dtype

log = logging.getLogger(__name__)


TokenizerT = TypeVar("TokenizerT", covariant=True)


@dataclass(frozen=True, eq=False)
class Model(Generic[TokenizerT]):
    config: Recipe
    """With all that loading fills in, such as the encoder's sizes and the Hub revision."""
    params: Params = field(repr=False)
    tokenizer: TokenizerT = field(repr=False)
    """Its class depends on the kind of model."""
    threshold: float = 0.0
    """The model abstains when its no-answer score is above this."""
    calibrations: Mapping[Level, Calibration] = field(default_factory=dict, repr=False)
    """Each holds only for the weights that it was fitted to, so a copy with other `params` has none."""
    can_answer: bool = True
    """False for a reader whose span head is still random."""
    trained_on: frozenset[str] | None = field(default=frozenset(), repr=False)
    """The hashes of the paragraphs that qajax trained it on. None for a model saved in format 1, which kept none."""

    def __post_init__(self) -> None:
        if not self.calibrations:
            return
        weights = fingerprint(self.params)
        kept = {
            level: each.model_copy(update={"weights_sha256": weights})
            for level, each in self.calibrations.items()
            if each.weights_sha256 in (None, weights)
        }
        if len(kept) < len(self.calibrations):
            log.warning("The calibration was fitted to other weights, so it is dropped. Calibrate the model again.")
        object.__setattr__(self, "calibrations", kept)

    @property
    def module(self) -> nn.Module:
        return build_module(self.config)


def build_module(config: Recipe) -> nn.Module:
    return config.model.build(compute_dtype(config.train.precision), config.train.remat)


def init_params(config: Recipe, paths: Collection[str], key: PRNGKeyArray) -> dict[str, np.ndarray]:
    """Fresh values from the model's own initializers. Each depends only on the key and its path."""
    if not paths:
        return {}

    @jax.jit  # Under jit, the values that are not asked for are never drawn.
    def draw(key: PRNGKeyArray) -> dict[str, jax.Array]:
        leaves = by_path(build_module(config).init(key, *config.model.blank_inputs(), train=False)["params"])
        return {path: leaves[path] for path in paths}

    return jax.device_get(draw(key))
