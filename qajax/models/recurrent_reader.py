"""Holds what BiDAF and DocQA share: their settings, and helpers that put the no-answer score among their logits."""

from typing import Any, ClassVar, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from pydantic import Field, NonNegativeInt, PositiveInt

from qajax.config import Config
from qajax.data.batching.word_batches import WordLayout
from qajax.data.tokenizers.tokens import NULL_POSITION
from qajax.errors import QajaxError
from qajax.layers.masking import mask_logits
from qajax.layers.recurrent import Cell
from qajax.models.reader import ReaderConfig, ReaderOutput


class VocabularySizes(Config):
    glove_width: PositiveInt
    characters: NonNegativeInt
    learned_words: NonNegativeInt


class RecurrentReaderConfig(ReaderConfig):
    pretrained: str | None = Field(default=None, min_length=1)
    """A run or an export to train further. Unset, the weights and the vocabulary are new."""
    cell: Cell
    """The recurrent cell."""
    units: PositiveInt = 100
    """The hidden size per direction, in every recurrent layer."""
    character_width: PositiveInt
    """The size of a character's embedding."""
    character_filters: PositiveInt = 100
    """The number of filters, each of width 5, in the character CNN."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """The dropout rate, rounded to a multiple of 1/256. DocQA uses the same mask at every time step."""
    attention_init: Literal["glorot", "dot"] = "glorot"
    """`dot`, as in the Adam recipes, starts the similarity as a dot product, so that similar words match at once."""
    refine_start: bool = False
    """Predict the start, the end, and the start again from the end's states. Only the second start is scored. This
    unrolls the cycle in the end-to-start connection, which blocked section 4.2.1 of "When to Fold'em"."""
    no_answer: bool | None = None
    """Whether the model can abstain. Unset, it can if the training data has unanswerable questions or the mode needs
    it. With `false`, unanswerable questions are left out of training, with a warning."""
    vocabulary: VocabularySizes | None = None
    """The vocabulary's sizes. Leave it out: it is filled in from the data and GloVe, and saved with the run."""

    training_keys: ClassVar[tuple[str, ...]] = ("dropout", "no_answer", "mode")
    filled_keys: ClassVar[tuple[str, ...]] = ("no_answer", "vocabulary")
    # An RNN takes as many sequential steps for one row as for many, so large micro-batches are cheaper.
    default_micro_batch_size: ClassVar[int | None] = 64

    @property
    def unused_keys(self) -> tuple[str, ...]:
        return *super().unused_keys, "optimizer.layer_decay"

    @property
    def sizes(self) -> VocabularySizes:
        if self.vocabulary is None:
            raise QajaxError("model.vocabulary is not set. qajax.load fills it in from the data.")
        return self.vocabulary

    def blank_inputs(self) -> tuple[Any, ...]:
        return WordLayout(np.zeros((0, self.sizes.glove_width), np.float32)).stack([None], 2, 1).inputs


def with_null(logits: Float[Array, "batch length"], null: Float[ArrayLike, "#batch 1"]) -> Float[Array, "batch length"]:
    """Returns `logits` with the value at the null position replaced by `null`."""
    return jnp.where(jnp.arange(logits.shape[1]) == NULL_POSITION, null, logits)


def without_null(
    start: Float[Array, "batch length"], end: Float[Array, "batch length"], is_word: Bool[Array, "batch length"]
) -> ReaderOutput:
    """Returns the output of a reader that lacks a no-answer score. The negated best span score stands in for it."""
    best = sum(mask_logits(logits, is_word).max(axis=1) for logits in (start, end))
    return ReaderOutput(with_null(start, 0), with_null(end, 0), -jnp.asarray(best))
