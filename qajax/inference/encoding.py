"""Turns questions into the arrays that a reader's module takes, for a user's own training step or probe."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from qajax.data.batching.windows import Window, Windows, cut_windows
from qajax.data.formats.in_memory import DataSource
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.tokenizers.tokens import NULL_POSITION, ReaderBatch
from qajax.errors import QajaxError, fault_list, first_few, quoted
from qajax.inference.reader import as_questions
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.onnx.model import OnnxModel, only_answers

log = logging.getLogger(__name__)

_NO_LABEL = "Their rows have a weight of 0."


@dataclass(frozen=True, eq=False)
class Encoding:
    """Rows of a model's input, each a question with one window of its context. `qajax.encode` returns one.

    Indexing it with a slice, an array or a number gives an `Encoding` of those rows, padded to the same length. Arrays
    are built when they are first read, so a large data set takes little memory if it is read a slice at a time.
    """

    length: int
    """The number of positions that every row is padded to."""
    _windows: Windows = field(repr=False)
    _rows: Int[np.ndarray, "rows"] = field(repr=False)
    """Each row's index among the windows."""
    _is_labelled: Bool[np.ndarray, "windows"] = field(repr=False)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: int | slice | Sequence[int] | np.ndarray) -> Self:
        return replace(self, _rows=np.atleast_1d(self._rows[rows]))

    @cached_property
    def batch(self) -> ReaderBatch:
        """`inputs`, `can_point`, `answer` and `weight` as one pytree, which a jitted function can take."""
        batch = self._windows.batch(self._rows, len(self), self.length)
        return batch._replace(weight=self._is_labelled[self._rows].astype(np.float32))

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The arguments of `model.module.apply({"params": model.params}, *inputs, train=False)`."""
        return self.batch.inputs

    @property
    def can_point(self) -> Bool[np.ndarray, "rows length"]:
        """True where an answer may start or end: at the context's tokens, and at position 0 for no answer."""
        return self.batch.can_point

    @property
    def answer(self) -> Int[np.ndarray, "rows 2"]:
        """The first and last token's position of the first gold answer that the row holds whole, or else 0 and 0."""
        return self.batch.answer

    @property
    def weight(self) -> Float[np.ndarray, "rows"]:
        """1 where `answer` is a label to train on, and 0 where the question has none that a window can hold."""
        return self.batch.weight

    @cached_property
    def questions(self) -> list[Question]:
        """Each row's question, with its `id`, `text`, `context` and `answers`. A long context has several rows."""
        return [self._windows.questions[self._windows.windows[row].question] for row in self._rows]

    @cached_property
    def offsets(self) -> Int[np.ndarray, "rows length 2"]:
        """The start and the exclusive end of each token in its question's `context`, or -1 outside the context."""
        offsets = np.full((len(self), self.length, 2), -1, np.int32)
        for row, index in enumerate(self._rows):
            question, first, size, offset, _ = self._windows.windows[index]
            tokens, held = self._windows.contexts[question], slice(first, first + size)
            offsets[row, offset : offset + size] = np.stack([tokens.starts[held], tokens.ends[held]], axis=-1)
        return offsets

    def text(self, row: int, first: int, last: int) -> str | None:
        """Returns the context from the token at position `first` to that at `last`, or None for no answer (0 and 0)."""
        if first == last == NULL_POSITION:
            return None
        if not 0 <= first <= last < self.length or (self.offsets[row, [first, last]] < 0).any():
            raise QajaxError(f"Positions {first} to {last} are not a span of the context in row {row}.")
        return self.questions[row].context[self.offsets[row, first, 0] : self.offsets[row, last, 1]]


def encode(model: Model, rows: DataSource | QuestionSet, *, length: int | None = None) -> Encoding:
    """Returns the arrays that `model.module.apply` takes for some questions, with their labels and character offsets.

    `rows` is anything that `Reader.predict` takes, and needs no labels. Contexts are cut by the model's `windows`, and
    every question gets at least one row, in the order given. Rows are padded to `length`, or else to the longest.
    """
    if isinstance(model, OnnxModel):
        raise only_answers(str(model.folder))
    if not isinstance(model, Model):
        raise QajaxError(
            f"encode: takes one model from qajax.load, but was given {type(model).__name__}. "
            "An ensemble's members each have their own tokens, so encode for one of `ensemble.members`."
        )
    limit = model.config.reader.longest_input
    kind_of(model.config).check_fits(model)
    data = as_questions(rows)
    windows = _with_every_question(cut_windows(data.questions, model.tokenizer, model.config.windows))
    longest = int(windows.lengths().max(initial=1))
    if length is not None and (type(length) is not int or not longest <= length <= limit):
        raise QajaxError(
            f"encode: length is {quoted(length)}, but must be a whole number from {longest}, the longest row's, to "
            f"{limit}, the model's limit. For shorter rows, lower the model's windows.max_length."
        )
    _warn_of_lost_labels(data, windows)
    held = {window.question for window in windows.windows if window.answer}
    is_labelled = [each.question in held or data.questions[each.question].is_unanswerable for each in windows.windows]
    return Encoding(length or longest, windows, np.arange(len(is_labelled)), np.array(is_labelled, bool))


def _with_every_question(windows: Windows) -> Windows:
    """Returns `windows` with an empty one for each question whose context has no tokens."""
    empty = [
        Window(index, 0, 0, windows.layout.context_offset(len(windows.question_token_ids[index])), None)
        for index, context in enumerate(windows.contexts)
        if not len(context.ids)
    ]
    return replace(windows, windows=sorted([*windows.windows, *empty], key=lambda window: window.question))


def _warn_of_lost_labels(data: QuestionSet, windows: Windows) -> None:
    windows.warn_of_truncation(data.source, _NO_LABEL)
    if ids := [question.id for question in data.questions if question.is_answerable and not question.answers]:
        log.warning(f"{data.source}: answers that are not spans: {len(ids):,} ({first_few(ids)}). {_NO_LABEL}")
    if faults := list(data.label_faults.values()):
        log.warning(f"{fault_list(f'{data.source}: labels that cannot be used', faults)} {_NO_LABEL}")
