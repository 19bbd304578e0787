"""Computes a word's embedding from its characters, by convolution and max-pooling (Kim 2014)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qajax.layers.dense import Dense
from qajax.layers.dropout import Dropout
from qajax.runtime.target import Target

_FILTER_WIDTH = 5


class CharacterCNN(nn.Module):
    characters: int
    embedding_width: int
    embedding_init: nn.initializers.Initializer
    filters: int
    dropout: float
    masks_padding: bool
    """Whether padding is a zero vector at which no window starts. Otherwise it is one more character."""
    target: Target

    @nn.compact
    def __call__(
        self, character_ids: Int[Array, "batch length characters"], train: bool
    ) -> Float[Array, "batch length filters"]:
        table = nn.Embed(self.characters, self.embedding_width, embedding_init=self.embedding_init, name="table")
        is_read = (character_ids > 0)[..., None] | (not self.masks_padding)
        embedded = Dropout(self.dropout, name="dropout")(table(character_ids) * is_read, train)

        # The convolution is written as a matrix product, because those have the fastest kernels on every device.
        count = character_ids.shape[-1] - _FILTER_WIDTH + 1
        windows = jnp.concatenate([embedded[:, :, shift : shift + count] for shift in range(_FILTER_WIDTH)], axis=-1)
        responses = Dense(self.filters, target=self.target, name="filters")(windows)
        # ReLU commutes with the maximum, and costs less after it.
        return nn.relu(jnp.where(is_read[:, :, :count], responses, 0).max(axis=2))
