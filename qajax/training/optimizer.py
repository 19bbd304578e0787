"""AdamW with clipping, warm-up and decay."""

from typing import Literal

import jax
import optax
from pydantic import Field, NonNegativeFloat, PositiveFloat

from qajax.config import Config
from qajax.params import Params


class OptimizerConfig(Config):
    type: Literal["adamw"] = "adamw"
    learning_rate: PositiveFloat = 3e-5
    warmup: float = Field(default=0.1, ge=0, lt=1)
    decay: Literal["linear", "cosine", "none"] = "linear"
    weight_decay: NonNegativeFloat = 0.01
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.999, ge=0, lt=1)
    epsilon: PositiveFloat = 1e-6
    clip_norm: PositiveFloat | None = 1.0


def make_schedule(config: OptimizerConfig, total_steps: int) -> optax.Schedule:
    """The rate by the number of updates already made. It is above zero at the first update and the last."""
    peak = config.learning_rate
    warmup_steps = int(config.warmup * total_steps)
    decay_steps = total_steps - warmup_steps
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
    return optax.chain(
        optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity(),
        optax.adamw(
            make_schedule(config, total_steps),
            b1=config.beta1,
            b2=config.beta2,
            eps=config.epsilon,
            weight_decay=config.weight_decay,
            mask=_is_matrix,
        ),
    )


def _is_matrix(params: Params) -> Params:
    """Biases and norm gains are not decayed."""
    return jax.tree.map(lambda leaf: leaf.ndim >= 2, params)
