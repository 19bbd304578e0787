"""Builds a recipe's Flax module, and the parameters that a model starts from."""

from collections.abc import Collection
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.model import Model
from qajax.params import Params, by_path
from qajax.recipe import ModelConfig, Recipe, with_model
from qajax.runtime.machine import Precision
from qajax.runtime.target import local_target


class Start(NamedTuple):
    """A starting model as a kind makes it: with the recipe's `model` section, completed, and without the rest."""

    section: ModelConfig
    params: Params
    tokenizer: Any
    threshold: float = 0.0
    can_answer: bool = True

    def of(self, config: Recipe) -> Model:
        return Model(with_model(config, self.section), self.params, self.tokenizer, self.threshold, {}, self.can_answer)


def build_module(config: ModelConfig, precision: Precision = "float32", remat: bool = False) -> nn.Module:
    """Returns the module that qajax itself trains and predicts with on this machine."""
    return config.build(local_target(precision), remat)


def init_params(config: ModelConfig, paths: Collection[str], key: PRNGKeyArray) -> dict[str, np.ndarray]:
    """Returns fresh values for `paths`, from the model's own initializers. Each depends only on `key` and its path."""
    if not paths:
        return {}

    @jax.jit  # Under jit, the values that are not asked for are never drawn.
    def draw(key: PRNGKeyArray) -> dict[str, jax.Array]:
        leaves = by_path(build_module(config).init(key, *config.blank_inputs(), train=False)["params"])
        return {path: leaves[path] for path in paths}

    return jax.device_get(draw(key))
