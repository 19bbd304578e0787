"""A model as a value: the module, its parameters, and all that is needed to feed and decode it."""

from dataclasses import dataclass, field

import flax.linen as nn
import jax
import jax.numpy as jnp

from qajax.data.tokens import Tokenizer
from qajax.errors import QajaxError
from qajax.models.retro_reader import RetroReader
from qajax.params import Params
from qajax.recipe import Recipe
from qajax.runtime.hardware import compute_dtype


@dataclass(frozen=True, eq=False)
class Model:
    config: Recipe
    """With the encoder's sizes and the Hub revision filled in."""
    params: Params = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    threshold: float = 0.0
    """The model abstains when its no-answer score is above this."""

    @property
    def module(self) -> nn.Module:
        return build_module(self.config)


def build_module(config: Recipe) -> nn.Module:
    encoder = config.model.encoder
    if encoder is None:
        raise QajaxError("model.encoder is not set. qajax.load fills it in from the checkpoint.")
    if config.model.dropout is not None:
        rate = config.model.dropout
        encoder = encoder.model_copy(update={"dropout": rate, "attention_dropout": rate})
    return RetroReader(encoder, compute_dtype(config.train.precision), config.train.remat)


def fresh_params(config: Recipe) -> Params:
    tokens = jnp.zeros((1, 1), jnp.int32)
    return build_module(config).init(jax.random.key(config.seed), tokens, tokens, tokens == 0)["params"]


def param_shapes(config: Recipe) -> Params:
    return jax.eval_shape(lambda: fresh_params(config))


def check_fits(model: Model) -> None:
    """JAX does not check indices, so a position or a token past the end of its table would go unnoticed."""
    config, encoder = model.config, model.config.model.encoder
    assert encoder is not None
    name = config.model.pretrained
    if config.windows.max_length > encoder.max_positions:
        raise QajaxError(
            f"windows.max_length is {config.windows.max_length}, but {name} has only {encoder.max_positions} positions."
        )
    if model.tokenizer.vocab_size > encoder.vocab_size:
        raise QajaxError(
            f"{name}: the tokenizer has {model.tokenizer.vocab_size:,} tokens, but the model has "
            f"embeddings for {encoder.vocab_size:,}."
        )
    if model.tokenizer.layout.context_segment >= encoder.segment_types:
        raise QajaxError(f"{name}: the tokenizer marks two segments, but the model has an embedding for one.")
