"""Defines the base config of the readers that start from a Hugging Face encoder checkpoint."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

from qajax.errors import QajaxError, quoted
from qajax.models.encoders import ENCODERS
from qajax.models.encoders.encoder import EncoderConfig
from qajax.models.reader import ReaderConfig


class TransformerReaderConfig(ReaderConfig):
    pretrained: str = Field(default="albert/albert-base-v2", min_length=1)
    """A Hub name or a Hugging Face folder with a pretrained encoder, or a run or an export of any reader."""
    revision: str | None = None
    """A Hub branch, tag or commit. The run records the commit, and resumes with it."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """Replaces all of the checkpoint's dropout rates, which are 0 in albert-base-v2."""
    encoder: SerializeAsAny[EncoderConfig | None] = None
    """The encoder's sizes. Leave it out: it is filled in from the checkpoint, and saved with the run."""

    filled_keys: ClassVar[tuple[str, ...]] = ("revision", "encoder")

    @field_validator("encoder", mode="before")
    @classmethod
    def _schema_of_its_family(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        if (family := str(section.get("family", "albert"))) not in ENCODERS:
            raise ValueError(f"its family is {quoted(family)}, but must be one of {', '.join(ENCODERS)}")
        return ENCODERS[family].model_validate(section)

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
    def requested_encoder_depth(self) -> int | None:
        """The number of layers that the recipe asks of the encoder, or None for as many as it has."""
        return None

    @property
    def has_sketchy_reader(self) -> bool:
        """Whether the reader has a second encoder, which only judges answerability."""
        return False

    @property
    def sizes(self) -> EncoderConfig:
        """The config that the encoder is built from: `encoder`, with its dropout rates replaced if `dropout` is set."""
        if self.encoder is None:
            raise QajaxError("model.encoder is not set. qajax.load fills it in from the checkpoint.")
        return self.encoder if self.dropout is None else self.encoder.with_dropout(self.dropout)

    @property
    def longest_input(self) -> int:
        return self.sizes.longest_input

    def blank_inputs(self) -> tuple[Any, ...]:
        tokens = np.zeros((1, 2), np.int32)
        return tokens, tokens, tokens == 0
