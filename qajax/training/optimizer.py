"""Builds the optimizer: AdamW, Adadelta or a user's own, with gradient clipping, warm-up and decay."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import optax
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from qajax.config import Config, Names, Options
from qajax.errors import QajaxError, first_line, quoted
from qajax.params import Params, by_path, from_paths, layers_from_top, select
from qajax.plugins.registry import Registry, takes
from qajax.training.sharding import global_norm, unsharded
from qajax.training.state import split_frozen

log = logging.getLogger(__name__)

_LOWEST_ADADELTA_RATE = 0.1
_BUILT_IN = ("adamw", "adadelta")

OPTIMIZERS = Registry("optimizer", "register_optimizer", _BUILT_IN)


class OptimizerConfig(Config):
    type: str = "adamw"
    """`adamw` (with bias correction), `adadelta`, or an optimizer of your own. The first two decouple weight decay."""
    options: Options = None
    """The arguments of your own optimizer, as in `optimizer.options.b1=0.95`."""
    learning_rate: PositiveFloat = 3e-5
    """The peak rate. Adadelta needs one near 1, and qajax warns of a rate that suits only the other optimizer."""
    full_rate_steps: PositiveInt | None = None
    """A run with fewer updates than this gets a peak rate that is lower in proportion."""
    warmup: float = Field(default=0.1, ge=0, lt=1)
    """The fraction of all steps over which the rate rises."""
    warmup_steps: NonNegativeInt | None = None
    """The number of steps over which the rate rises. When set, it wins over `warmup`."""
    decay: Literal["linear", "cosine", "none"] = "linear"
    """How the rate falls towards 0 after the warm-up."""
    weight_decay: NonNegativeFloat = 0.01
    """The decay of matrices and embeddings. Biases and norm gains have none."""
    beta1: float = Field(default=0.9, ge=0, lt=1)
    """The decay of Adam's first moment."""
    beta2: float = Field(default=0.999, ge=0, lt=1)
    """The decay of Adam's second moment."""
    rho: float = Field(default=0.95, ge=0, lt=1)
    """The decay of Adadelta's running means of squared gradients and squared updates."""
    epsilon: PositiveFloat = 1e-6
    """Added to Adam's denominator, or to both of Adadelta's running means, where it sets the first updates' size."""
    clip_norm: PositiveFloat | None = 1.0
    """The largest global gradient norm. `null` turns clipping off."""
    average_decay: float | None = Field(default=None, gt=0, lt=1)
    """Keep a moving average of the weights, and use it for the holdout, `eval` and exports. The decay at step t is the
    lower of this and (t - 1) / (t + 8), so a short run averages about its last tenth."""
    freeze: Names = ()
    """Glob patterns for the paths of the parameters that never change. They get no gradient and no optimizer state."""
    rate_scale: dict[str, PositiveFloat] | None = None
    """A factor on the rate for each pattern, as in `'optimizer.rate_scale.heads/*=10'`. Several matches multiply."""
    layer_decay: float = Field(default=1.0, gt=0, le=1)
    """Each transformer block's rate, as a share of the rate of the one above."""

    @model_validator(mode="after")
    def _options_have_a_taker(self) -> Self:
        if self.options and self.type in _BUILT_IN:
            raise ValueError(f"options are for an optimizer of your own, and {self.type} has keys for its settings")
        return self


def register_optimizer(name: str, optimizer: Callable[..., optax.GradientTransformation]) -> None:
    """Registers a function such as `optax.lion`, so that recipes in this process can name it as `optimizer.type`.

    It is called as `(learning_rate=schedule, **options)`, and returns any Optax transformation whose updates are to be
    added to the parameters. `docs/experiment/plugins.md` has the contract.
    """
    if not callable(optimizer) or not takes(optimizer, "learning_rate"):
        raise QajaxError(
            f"register_optimizer: {quoted(name)} must be a function with an argument learning_rate, so that it gets "
            "the recipe's schedule: optax.lion, say, or lambda learning_rate: optax.chain(transformation, "
            "optax.scale_by_learning_rate(learning_rate))."
        )
    OPTIMIZERS.add(name, optimizer)


def rate_factors(config: OptimizerConfig, params: Params) -> Params | None:
    """Returns each parameter's learning-rate multiplier (0 if frozen), or None if no parameter is frozen or scaled."""
    if not config.freeze and not config.rate_scale and config.layer_decay == 1:
        return None
    layers = layers_from_top(by_path(params))
    if config.layer_decay != 1 and not any(layers.values()):
        raise QajaxError("optimizer.layer_decay: has no effect, since the model has no transformer blocks. Remove it.")
    factors = {path: config.layer_decay**layer for path, layer in layers.items()}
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
    if config.type in _BUILT_IN and (config.type == "adamw") == (config.learning_rate >= _LOWEST_ADADELTA_RATE):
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
    clipping = optax.stateless(partial(_clipped, config.clip_norm)) if config.clip_norm else optax.identity()
    schedule = make_schedule(config, total_steps)
    if config.type not in _BUILT_IN:
        return optax.chain(clipping, _own_optimizer(config, schedule))
    if config.type == "adadelta":
        scaling = optax.scale_by_adadelta(config.rho, config.epsilon)
    else:
        scaling = optax.scale_by_adam(config.beta1, config.beta2, config.epsilon)
    return optax.chain(
        clipping,
        scaling,
        optax.add_decayed_weights(config.weight_decay, mask=_is_matrix),
        optax.scale_by_learning_rate(schedule),
    )


def make_sharded_optimizer(config: OptimizerConfig, total_steps: int) -> optax.GradientTransformation:
    """Returns the optimizer for the training step's `Shards`. A user's own may look at whole matrices, as Muon does."""
    optimizer = make_optimizer(config, total_steps)
    return optimizer if config.type in _BUILT_IN else unsharded(optimizer)


def _clipped(most: float, gradient: Any, _params: Any) -> Any:
    """Does what Optax's `clip_by_global_norm` does, also for a gradient that the devices share."""
    scale = most / jnp.maximum(global_norm(gradient), most)
    return jax.tree.map(lambda leaf: leaf * scale.astype(leaf.dtype), gradient)


def _own_optimizer(config: OptimizerConfig, schedule: optax.Schedule) -> optax.GradientTransformation:
    """Returns a user's optimizer. It gets the recipe's weight decay if it takes one, and is followed by it if not."""
    for key in ("beta1", "beta2", "rho", "epsilon"):
        if getattr(config, key) != (default := OptimizerConfig.model_fields[key].default):
            raise QajaxError(
                f"optimizer.{key}: has no effect on {quoted(config.type)}, whose settings go under optimizer.options. "
                f"Remove it, or set it to its default, {default:g}."
            )
    offered = {"learning_rate": schedule, "weight_decay": config.weight_decay}
    make = OPTIMIZERS.bound(config.type, config.options, supplied=offered)
    if decays := takes(make, "weight_decay"):
        offered |= dict.fromkeys(("mask", "weight_decay_mask"), _is_matrix)
    own = make(**{name: value for name, value in offered.items() if takes(make, name)})
    if not (hasattr(own, "init") and hasattr(own, "update")):
        raise QajaxError(
            f"optimizer.type: {quoted(config.type)} must return an Optax transformation, not {quoted(own)}."
        )
    decay = optax.add_decayed_weights(lambda step: -config.weight_decay * schedule(step), _is_matrix)
    return _without_typed_keys(optax.chain(own, optax.identity() if decays else decay))


def _without_typed_keys(optimizer: optax.GradientTransformationExtraArgs) -> optax.GradientTransformation:
    """Keeps any random keys in an optimizer's state as plain integers, which can be copied to the host and saved."""

    def is_key(leaf: Any) -> bool:
        return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)

    def plain(state: optax.OptState) -> optax.OptState:
        return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, state)

    def typed(leaf: Any, like: Any) -> Any:
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like)) if is_key(like) else leaf

    def update(updates: Any, state: optax.OptState, params: Any = None, **extra: Any) -> tuple[Any, optax.OptState]:
        updates, state = optimizer.update(updates, jax.tree.map(typed, state, optimizer.init(params)), params, **extra)
        return updates, plain(state)

    return optax.GradientTransformationExtraArgs(lambda params: plain(optimizer.init(params)), update)


def check_optimizer(config: OptimizerConfig, params: Params) -> None:
    """Traces one update of a user's optimizer, so that a fault in it is found before a run has begun."""
    if config.type in _BUILT_IN:
        return
    optimizer = optax.with_extra_args_support(make_optimizer(config, total_steps=1))
    params, _ = split_frozen(params, rate_factors(config, params))
    try:
        jax.eval_shape(lambda params: optimizer.update(params, optimizer.init(params), params, value=1.0), params)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise QajaxError(f"optimizer.type: {quoted(config.type)} cannot make an update: {first_line(error)}") from error


def _is_matrix(params: Params) -> Params:
    """Returns the weight-decay mask, which leaves out biases and norm scales."""
    return jax.tree.map(lambda leaf: leaf.ndim >= 2, params)
