"""Defines the base config of the readers that start from a Hugging Face encoder checkpoint."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from qajax.errors import QajaxError
from qajax.models.encoders.bert import EncoderConfig
from qajax.models.reader import ReaderConfig


class TransformerReaderConfig(ReaderConfig):
    pretrained: str = Field(default="albert/albert-base-v2", min_length=1)
    revision: str | None = None
    dropout: float | None = Field(default=None, ge=0, lt=1)
    encoder: EncoderConfig | None = None
    """The encoder's config, filled in from the checkpoint when the model is loaded."""

    filled_keys: ClassVar[tuple[str, ...]] = ("revision", "encoder")

    @property
    def name(self) -> str:
        return self.pretrained

    @property
    def unused_keys(self) -> tuple[str, ...]:
        return *super().unused_keys, "data.glove"

    @property
    def has_encoder(self) -> bool:
        """Whether the reader uses the checkpoint's encoder, and not just its tokenizer."""
        return True

    @property
    def has_sketchy_reader(self) -> bool:
        """Whether the reader has a second encoder, which only judges answerability."""
        return False

    @property
    def sizes(self) -> EncoderConfig:
        """The config that the encoder is built from: `encoder`, with its dropout rates replaced if `dropout` is set."""
        if self.encoder is None:
            raise QajaxError("model.encoder is not set. qajax.load fills it in from the checkpoint.")
        if self.dropout is None:
            return self.encoder
        return self.encoder.model_copy(update={"dropout": self.dropout, "attention_dropout": self.dropout})

    def blank_inputs(self) -> tuple[Any, ...]:
        tokens = np.zeros((1, 2), np.int32)
        return tokens, tokens, tokens == 0
