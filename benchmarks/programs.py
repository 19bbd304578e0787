"""Builds qajax's own training step and prediction for a model's config, without a recipe or a data set."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import optax

from qajax.models.model_config import ModelConfig
from qajax.models.reader import ReaderConfig
from qajax.params import Params
from qajax.tasks.language_model.perplexity import sequence_losses
from qajax.tasks.language_model.task import summed_token_loss
from qajax.tasks.span_qa.jax_runner import reader_logits
from qajax.tasks.span_qa.loss import summed_loss
from qajax.tasks.span_qa.task import by_example
from qajax.training.devices import Devices, gathering_pmap
from qajax.training.optimizer import OptimizerConfig, make_optimizer
from qajax.training.state import StateFormat, TrainState
from qajax.training.step import make_step


def default_optimizer() -> optax.GradientTransformation:
    return make_optimizer(OptimizerConfig(), total_steps=10_000)


def training_step(config: ModelConfig, module: nn.Module, devices: Devices = None) -> Any:
    loss: Callable[..., Any] = partial(summed_token_loss, module)
    if isinstance(config, ReaderConfig):
        loss = partial(summed_loss, module, config.objective)
    return make_step(loss, default_optimizer(), seed=0, devices=devices)


def prediction(config: ModelConfig, module: nn.Module, devices: Devices = None) -> Any:
    forward: Callable[..., Any] = reader_logits if isinstance(config, ReaderConfig) else sequence_losses
    return gathering_pmap(partial(forward, module), devices)


def as_examples(config: ModelConfig, batch: Any) -> Any:
    """Returns a batch of rows in the form that the model's task gives to the training loop."""
    return by_example(batch) if isinstance(config, ReaderConfig) else batch


def initial_params(config: ModelConfig, module: nn.Module) -> Params:
    return module.init(jax.random.key(0), *config.blank_inputs())["params"]


def param_shapes(config: ModelConfig, module: nn.Module) -> Params:
    return jax.eval_shape(partial(initial_params, config, module))


def state_shapes(params: Params, devices: int) -> TrainState:
    """Returns the shapes of the training state on one of `devices`."""
    return StateFormat(params, default_optimizer(), devices=devices).shapes


def stacked(tree: Any, *axes: int) -> Any:
    """Returns the shapes of `tree` with `axes` put before each, such as the number of devices."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((*axes, *leaf.shape), leaf.dtype), tree)
