"""Cuts tokenized contexts into overlapping windows that fit a model's input.

Each context is tokenized once, however many questions it has. A window is only a range of its tokens.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int
from pydantic import NonNegativeInt, PositiveInt, model_validator

from qajax.config import Config, validate
from qajax.data.qa.questions import Gold, Question
from qajax.data.tokenizers.tokens import InputRow, Layout, ReaderBatch, Tokenizer, Tokens
from qajax.errors import first_few

log = logging.getLogger(__name__)

_MIN_ROOM = 16


class WindowConfig(Config):
    max_length: PositiveInt = 384
    """Tokens per window, with a transformer's question and special tokens, or a recurrent reader's one separator."""
    overlap: NonNegativeInt = 128
    """Context tokens that neighbouring windows share, up to half of a window's context. Unless the recipe sets it, it
    rises to fit the longest answer in the training data and the holdout, to at most half of `max_length`."""
    max_question_length: PositiveInt = 64
    """Training cuts longer questions to this many tokens, with a warning. Unless the recipe sets it, it rises to fit
    the longest question, as `overlap` does. A trained model reads up to half a window, if that is more."""

    @model_validator(mode="after")
    def _leaves_room_for_context(self) -> Self:
        if self.max_length < self.max_question_length + _MIN_ROOM:
            raise ValueError(
                f"max_length ({self.max_length}) must exceed max_question_length "
                f"({self.max_question_length}) by at least {_MIN_ROOM}, to leave room for the context"
            )
        return self

    @property
    def longest_question(self) -> int:
        """The most tokens of a question that a model reads. Only training cuts one to `max_question_length`."""
        return max(self.max_question_length, self.max_length // 2)

    @classmethod
    def fitting(cls, max_length: int, overlap: int, max_question_length: int) -> Self:
        """Returns this config, with the question shortened if it would leave no room for the context."""
        question_length = min(max_question_length, max_length - _MIN_ROOM)
        return cls(max_length=max_length, overlap=overlap, max_question_length=question_length)

    @classmethod
    def within(cls, positions: int, source: str) -> Self:
        """Returns the default config, shortened if necessary to fit a model with `positions` input positions."""
        length = min(cls().max_length, positions)
        question_length = min(cls().max_question_length, length // 2)
        return validate(cls, {"max_length": length, "max_question_length": question_length}, source)


class Window(NamedTuple):
    """A range of one context's tokens, which becomes one row of a batch."""

    question: int
    """The question's index in `Windows.questions`."""
    first: int
    """The index of the window's first token among the context's tokens."""
    size: int
    offset: int
    """The position of the window's first token in the model's input."""
    answer: tuple[int, int] | None
    """The input positions of the answer's first and last token, or None unless the window holds a whole answer."""


@dataclass(frozen=True)
class Windows:
    """All the windows of some questions, with the tokens that are needed to build batches from them."""

    questions: Sequence[Question]
    question_token_ids: Sequence[np.ndarray]
    """The token ids of each question, cut to `question_length`."""
    contexts: Sequence[Tokens]
    """The tokens of each question's context. Questions with the same context share one object."""
    windows: Sequence[Window]
    layout: Layout
    config: WindowConfig
    question_length: int
    shortened: Sequence[str]
    """Ids of the questions that were cut to `question_length`."""
    unreachable: Sequence[str]
    """Ids of the answerable questions none of whose answers any window holds."""

    def lengths(self) -> Int[np.ndarray, "windows"]:
        overheads = [self.layout.overhead(len(ids)) for ids in self.question_token_ids]
        return np.array([overheads[window.question] + window.size for window in self.windows], np.int64)

    def row(self, index: int) -> InputRow:
        question, first, size, _, answer = self.windows[index]
        return InputRow(self.question_token_ids[question], self.contexts[question].ids[first : first + size], answer)

    def stack(self, rows: Sequence[InputRow | None], count: int, length: int) -> ReaderBatch:
        return self.layout.stack([*rows, *[None] * (count - len(rows))], length, self.config.max_question_length)

    def batch(self, indices: Sequence[int] | np.ndarray, rows: int, length: int) -> ReaderBatch:
        return self.stack([self.row(index) for index in indices], rows, length)

    def warn_of_truncation(self, source: str, consequence: str) -> None:
        """Warns of truncated questions, and of answers that no window holds.

        `consequence` is a sentence that tells the user what happens to the questions with such answers.
        """
        if self.shortened:
            log.warning(
                f"{source}: questions cut to {self.question_length:,} tokens: {len(self.shortened):,} "
                f"({first_few(self.shortened)})."
            )
        if self.unreachable:
            log.warning(
                f"{source}: answers that no window holds: {len(self.unreachable):,} "
                f"({first_few(self.unreachable)}). {consequence} "
                "Raise windows.max_length, and windows.overlap up to half of it."
            )


def cut_windows(
    questions: Sequence[Question],
    tokenizer: Tokenizer,
    config: WindowConfig,
    exact_overlap: bool = False,
    question_length: int | None = None,
) -> Windows:
    """Tokenizes the questions and cuts their contexts into labelled windows.

    A window's label is the first of its question's gold answers that it holds whole. A context without tokens gets no
    window. Questions are cut to `question_length`, or else to `config.longest_question`. See `token_ranges` for
    `exact_overlap`.
    """
    texts = list(dict.fromkeys(text for question in questions for text in (question.context, question.text)))
    tokenized = dict(zip(texts, tokenizer.encode(texts), strict=True))
    contexts = [tokenized[question.context] for question in questions]
    layout, question_length = tokenizer.layout, question_length or config.longest_question

    windows: list[Window] = []
    unreachable = []
    question_token_ids = [tokenized[question.text].ids[:question_length] for question in questions]
    for index, (question, ids, context) in enumerate(zip(questions, question_token_ids, contexts, strict=True)):
        offset, room = layout.context_offset(len(ids)), config.max_length - layout.overhead(len(ids))
        spans = [span for gold in dict.fromkeys(question.answers or ()) if (span := token_span(context, gold))]
        is_held = False
        for first, size in token_ranges(len(context.ids), room, config.overlap, exact_overlap):
            # Tokens can share a character, as ALBERT's lone "▁" does with the piece after it. Any may start the answer.
            ending = (span for span in spans if first <= span[1] < first + size)
            held = next((span for span in ending if context.starts[first] <= context.starts[span[0]]), None)
            answer = held and (max(held[0], first) - first + offset, held[1] - first + offset)
            is_held |= held is not None
            windows.append(Window(index, first, size, offset, answer))
        if question.answers and not is_held:
            unreachable.append(question.id)
    # A question that is paired with several paragraphs is listed only once in `shortened`.
    shortened = [*dict.fromkeys(each.id for each in questions if len(tokenized[each.text].ids) > question_length)]
    return Windows(
        questions, question_token_ids, contexts, windows, layout, config, question_length, shortened, unreachable
    )


def token_ranges(tokens: int, room: int, overlap: int, exact_overlap: bool = False) -> list[tuple[int, int]]:
    """Returns (first token, size) for windows of at most `room` tokens that together cover `tokens` tokens.

    The overlap is capped at half a window. Otherwise a short window or a long question could shrink the stride to zero,
    or multiply the number of windows. `exact_overlap` lifts the cap from any overlap that leaves a stride.
    """
    if tokens == 0:
        return []
    shared = overlap if exact_overlap and overlap < room else min(overlap, room // 2)
    return [(first, min(room, tokens - first)) for first in range(0, max(tokens - shared, 1), room - shared)]


def token_span(context: Tokens, gold: Gold) -> tuple[int, int] | None:
    """Returns the indices of the first and last token that overlap the answer's characters, or None if none does."""
    (overlapping,) = ((context.ends > gold.start) & (context.starts < gold.end)).nonzero()
    return (int(overlapping[0]), int(overlapping[-1])) if len(overlapping) else None
