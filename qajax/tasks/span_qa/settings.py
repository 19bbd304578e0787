"""Defines `ReaderSettings`, the part of a recipe that answering needs. Unlike a recipe, it imports no JAX."""

from pydantic import PositiveInt

from qajax.config import Config
from qajax.data.batching.windows import WindowConfig
from qajax.tasks.span_qa.decoding import DecodingConfig


class ReaderSettings(Config):
    name: str
    """What messages call the reader."""
    windows: WindowConfig
    decoding: DecodingConfig
    abstains: bool
    """Whether the reader was trained to say that a question has no answer."""
    longest_input: PositiveInt
