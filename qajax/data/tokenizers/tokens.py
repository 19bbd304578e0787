"""What windows need of a tokenizer, whether it cuts text into subwords or into words."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Int, Shaped

NULL_POSITION = 0
"""Where both ends of the span point when a row holds no answer. In a transformer, it is [CLS]."""

ReaderBatch = Any
"""A `PairBatch` or a `WordBatch`. Each has the module's `inputs`, and `can_point`, `answer` and `weight`."""


class Tokens(NamedTuple):
    ids: Shaped[np.ndarray, "tokens"]
    """Whatever the tokenizer's layout takes: a number for a subword, a record for a word."""
    starts: Int[np.ndarray, "tokens"]
    ends: Int[np.ndarray, "tokens"]
    """Exclusive, in code points. Neighbours can overlap: one character may become several tokens."""


class InputRow(NamedTuple):
    question: Shaped[np.ndarray, "question"]
    context: Shaped[np.ndarray, "context"]
    answer: tuple[int, int] | None
    """The positions of the answer's first and last token in the model's input."""


class Layout(Protocol):
    """How a question and a piece of its context become a model's input."""

    def context_offset(self, question_length: int) -> int:
        """The position of the context's first token."""

    def overhead(self, question_length: int) -> int:
        """How many positions are not the context's."""

    def stack(self, rows: Sequence[InputRow | None], length: int, max_question_length: int) -> ReaderBatch:
        """A row that is None fills up the batch, and has no weight."""


class Tokenizer(Protocol):
    @property
    def layout(self) -> Layout: ...

    def encode(self, texts: Sequence[str]) -> list[Tokens]: ...

    def save(self, folder: Path) -> None: ...
