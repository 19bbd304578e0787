"""Builds the optimizer: AdamW or Adadelta, with gradient clipping, warm-up and decay."""

import logging
from typing import Literal

import jax
import optax
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from qajax.config import Config, Patterns
from qajax.errors import QajaxError
from qajax.params import Params, by_path, from_paths, select

log = logging.getLogger(__name__)

_LOWEST_ADADELTA_RATE = 0.1


class OptimizerConfig(Config):
    type: Literal["adamw", "adadelta"] = "adamw"
    learning_rate: PositiveFloat = 3e-5
    full_rate_steps: PositiveInt | None = None
    warmup: float = Field(default=0.1, ge=0, lt=1)
    warmup_steps: NonNegativeInt | None = None
    decay: Literal["linear", "cosine", "none"] = "linear"
    weight_decay: NonNegativeFloat = 0.01
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.999, ge=0, lt=1)
    rho: float = Field(default=0.95, ge=0, lt=1)
    epsilon: PositiveFloat = 1e-6
    clip_norm: PositiveFloat | None = 1.0
    average_decay: float | None = Field(default=None, gt=0, lt=1)
    freeze: Patterns = ()
    rate_scale: dict[str, PositiveFloat] | None = None


def rate_factors(config: OptimizerConfig, params: Params) -> Params | None:
    """Returns each parameter's learning-rate multiplier (0 if frozen), or None if no parameter is frozen or scaled."""
    if not config.freeze and not config.rate_scale:
        return None
    factors = dict.fromkeys(by_path(params), 1.0)
    for pattern, factor in (config.rate_scale or {}).items():
        for path in select(factors, [pattern], "optimizer.rate_scale"):
            factors[path] *= factor
    factors |= dict.fromkeys(select(factors, config.freeze, "optimizer.freeze"), 0.0)
    if not any(factors.values()):
        raise QajaxError("optimizer.freeze: matches every parameter, so nothing is left to train.")
    return from_paths(factors)


def warn_of_misfit_rate(config: OptimizerConfig) -> None:
    """Warns if the learning rate looks meant for the other optimizer.

    AdamW's and Adadelta's rates are orders of magnitude apart, and it is easy to change the type but not the rate.
    """
    if (config.type == "adamw") == (config.learning_rate >= _LOWEST_ADADELTA_RATE):
        usual = "1e-5 to 3e-3" if config.type == "adamw" else "0.5 to 1"
        log.warning(f"optimizer.learning_rate is {config.learning_rate:g}, but {config.type} usually takes {usual}.")


def make_schedule(config: OptimizerConfig, total_steps: int) -> optax.Schedule:
    """Returns the learning rate as a function of the updates already made. Even the first and last are above zero."""
    # A run shorter than `full_rate_steps` gets a lower peak, because Adam's first updates move every weight by the full
    # learning rate, however noisy the gradient of a few rows is.
    peak = config.learning_rate * min(total_steps / (config.full_rate_steps or 1), 1)
    warmup_steps = int(config.warmup * total_steps) if config.warmup_steps is None else config.warmup_steps
    decay_steps = max(total_steps - warmup_steps, 1)
    decay = {
        "linear": optax.linear_schedule(peak, 0.0, decay_steps),
        "cosine": optax.cosine_decay_schedule(peak, decay_steps),
        "none": optax.constant_schedule(peak),
    }[config.decay]
    if not warmup_steps:
        return decay
    warmup = optax.linear_schedule(peak / (warmup_steps + 1), peak, warmup_steps)
    return optax.join_schedules([warmup, decay], [warmup_steps])


def make_optimizer(config: OptimizerConfig, total_steps: int) -> optax.GradientTransformation:
    if config.type == "adadelta":
        scaling = optax.scale_by_adadelta(config.rho, config.epsilon)
    else:
        scaling = optax.scale_by_adam(config.beta1, config.beta2, config.epsilon)
    return optax.chain(
        optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity(),
        scaling,
        optax.add_decayed_weights(config.weight_decay, mask=_is_matrix),
        optax.scale_by_learning_rate(make_schedule(config, total_steps)),
    )


def _is_matrix(params: Params) -> Params:
    """Returns the weight-decay mask, which leaves out biases and norm scales."""
    return jax.tree.map(lambda leaf: leaf.ndim >= 2, params)
