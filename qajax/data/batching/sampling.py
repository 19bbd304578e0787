"""Chooses the windows that a reader trains on in each epoch (Clark and Gardner 2018).

DocQA's confidence modes also pair each question with distractors: the other paragraphs of its article that rank highest
for it. A distractor is labelled as having no answer even if it contains the answer's text, so a paragraph in which the
data says that the same question is answered is never one.
"""

import logging
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from jaxtyping import Int

from qajax.data.batching.negative_windows import NegativeWindows
from qajax.data.batching.quotes import with_each_quote
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.batching.word_batches import merged
from qajax.data.qa.questions import Gold, Question, QuestionSet
from qajax.data.qa.ranking import ranked_paragraphs
from qajax.data.splits import DataConfig
from qajax.data.tokenizers.tokens import InputRow, ReaderBatch, Tokenizer
from qajax.errors import QajaxError, first_few

log = logging.getLogger(__name__)

Sampling = Literal["own", "mixed", "merged", "grouped"]
"""What one training example consists of.

own: a window of the question's own paragraph.
mixed: a window of its own paragraph or of a distractor, with its own drawn twice as often as each distractor.
merged: its own paragraph and a distractor, joined in one row.
grouped: its own paragraph and a distractor, as two adjacent rows of one batch.
"""

WindowIndices = Int[np.ndarray, "examples rows"]
"""The indices of each example's windows. `_NONE` replaces the distractor if the article has no second paragraph."""

_DISTRACTORS = 3
_NONE = -1
_STREAM = 1  # This goes into the seed, so that sampling is independent of the shuffling of batches.


def rows_per_example(sampling: Sampling) -> int:
    """Returns how many rows of a batch each example takes."""
    return 2 if sampling == "grouped" else 1


class Sampler:
    """Cuts a data set into windows, draws each epoch's training examples from them, and builds their batches."""

    def __init__(
        self,
        data: QuestionSet,
        tokenizer: Tokenizer,
        config: WindowConfig,
        *,
        sampling: Sampling,
        abstains: bool,
        seed: int,
        data_config: DataConfig | None = None,
    ) -> None:
        """Cuts the windows. Unless the reader `abstains`, unanswerable questions teach it nothing and are left out.

        `data_config` says which contexts are whole documents, and how many of their windows without an answer to keep.
        """
        data_config = data_config or DataConfig()
        data = data.with_questions(_one_for_each_cell(data.questions, data_config))
        self.sampling, self._seed = sampling, seed
        golds = _golds_by_pair(data.questions)
        questions = [_with_golds(each, golds.get((each.text, each.context), ())) for each in data.questions]
        self.own_paragraphs = len(questions)
        """How many of `windows.questions` are the data's own. The distractors follow them."""
        distractors = [] if sampling == "own" else _distractors(data, golds)
        asked = [*questions, *(question for _, question in distractors)]
        cut = cut_windows(asked, tokenizer, config, question_length=config.max_question_length)
        on_documents = {index for index, each in enumerate(questions) if data_config.is_document(each.context)}
        self.has_documents = bool(on_documents)
        self._cut = sum(window.question < len(questions) for window in cut.windows)
        self.windows, in_parts = with_each_quote(cut, on_documents)
        if in_parts:
            log.warning(
                f"{data.source}: questions with a quote that no window holds whole: {len(in_parts):,} "
                f"({first_few(in_parts)}). It is trained in parts, and the model can give only a part of such a "
                "quote. Raise windows.max_length, and windows.overlap up to half of it."
            )
        self.windows.warn_of_truncation(data.source, "They are left out of training.")
        if not abstains and (unanswerable := sum(question.answers == () for question in questions)):
            log.warning(
                f"{data.source}: {unanswerable:,} unanswerable questions are left out of training, since this model "
                "always answers. Set model.no_answer=true to learn from them."
            )
        self._lengths = np.append(self.windows.lengths(), 0)  # `_NONE` indexes the appended 0.

        usable = self._usable_windows(abstains)
        self._own = {index: usable[index] for index in range(len(questions)) if index in usable}
        if not self._own:
            raise QajaxError(f"{data.source}: no question is left to train on.")
        self._always, self._negatives = self._sample_negatives(data_config)

        self._others: dict[int, list[list[int]]] = defaultdict(list)
        for position, (index, _) in enumerate(distractors, start=len(questions)):
            if position in usable and index in self._own:
                self._others[index].append(usable[position])
        self._comes_first = {len(questions) + number for number in _preceding(data, distractors)}
        if sampling != "own" and (alone := len(self._own) - len(self._others)):
            log.warning(
                f"{data.source}: {alone:,} of {len(self._own):,} questions have no distractor to learn from, since "
                "their article has one paragraph. Paragraphs form an article by sharing a title."
            )

    def _usable_windows(self, abstains: bool) -> dict[int, list[int]]:
        """Returns the indices of the windows that may be drawn, for each pair of a question and a paragraph.

        A window that misses its paragraph's answer teaches the model to abstain, but is kept only if the epoch also has
        a window with that answer. Alone, it would make an answerable question look unanswerable. Every window of an
        unlabelled question is kept, since a teacher judges each.
        """
        usable: dict[int, list[int]] = defaultdict(list)
        unreachable = set(self.windows.unreachable)
        for index, window in enumerate(self.windows.windows):
            question = self.windows.questions[window.question]
            may_miss = abstains and question.id not in unreachable and (self.sampling == "own" or not question.answers)
            if window.answer or may_miss or question.answers is None or window.question >= self.own_paragraphs:
                usable[window.question].append(index)
        return usable

    def _sample_negatives(self, config: DataConfig) -> tuple[list[int], NegativeWindows]:
        """Returns the usable windows that every epoch has, and the sampler of the others."""
        windows, questions = self.windows.windows, self.windows.questions
        long = {
            index: own
            for index, own in self._own.items()
            if self.sampling == "own" and config.is_sampled(questions[index].context)
            if questions[index].answers is not None
        }
        candidates = {index: [each for each in own if not windows[each].answer] for index, own in long.items()}
        with_answer = sum(len(long[index]) - len(candidates[index]) for index in long)
        wanted = with_answer * (config.negatives_per_answer or 0)
        always = [each for index, own in self._own.items() for each in own if index not in long or windows[each].answer]
        return always, NegativeWindows(self.windows, candidates, wanted, self._seed)

    def window_counts(self) -> dict[str, int]:
        """Returns how many windows an epoch has with an answer and without, and how many of the data's it lacks."""
        drawn = [self.windows.windows[index] for index in self.draw(0).ravel().tolist() if index != _NONE]
        with_answer = sum(window.answer is not None for window in drawn)
        used = {(window.question, window.first) for window in drawn if window.question < self.own_paragraphs}
        return {
            "with_answer": with_answer,
            "without_answer": len(drawn) - with_answer,
            "left_out": self._cut - len(used),
        }

    @property
    def questions(self) -> int:
        """The number of questions that are trained on."""
        return len(self._own)

    @property
    def rows(self) -> int:
        return rows_per_example(self.sampling)

    def longest(self) -> int:
        """Returns an upper bound on the length of any example in any epoch."""
        return self.windows.config.max_length * (2 if self.sampling == "merged" else 1)

    def draw(self, epoch: int) -> WindowIndices:
        """Returns the examples of `epoch`, unshuffled. The same seed and epoch always give the same examples."""
        if self.sampling == "own":
            return np.concatenate([np.array(self._always, np.int64), self._negatives.draw(epoch)])[:, None]
        if self.sampling == "mixed":
            choices = [[own, own, *self._others[index]] for index, own in self._own.items()]
            return np.array(self._cycle(choices, epoch))[:, None]
        own = self._cycle([[own] for own in self._own.values()], epoch)
        other = self._cycle([self._others[index] or [[_NONE]] for index in self._own], epoch)
        return np.array([self._in_document_order(*pair) for pair in zip(own, other, strict=True)])

    def lengths(self, examples: WindowIndices) -> Int[np.ndarray, "examples"]:
        """Returns the length of each example's longest row, which decides its bucket."""
        lengths = self._lengths[examples]
        return lengths.sum(axis=1) if self.sampling == "merged" else lengths.max(axis=1)

    def tokens(self, examples: WindowIndices) -> Int[np.ndarray, "examples"]:
        """Returns the number of real tokens in each example, over all of its rows."""
        return self._lengths[examples].sum(axis=1)

    def batch(self, examples: WindowIndices, size: int, length: int) -> ReaderBatch:
        """Returns a batch of `examples`, padded to `size` examples. The rows of a grouped example are adjacent."""
        rows: list[InputRow | None] = []
        for example in examples.tolist():
            parts = [self.windows.row(index) for index in example if index != _NONE]
            if self.sampling == "merged" and len(parts) == 2:
                parts = [merged(*parts)]
            rows += [*parts, *[None] * (self.rows - len(parts))]
        return self.windows.stack(rows, size * self.rows, length)

    def places(self, examples: WindowIndices) -> Iterator[tuple[int, int, int]]:
        """Yields the row, the index and the first token's position of each window in the `batch` of `examples`."""
        for number, example in enumerate(examples.tolist()):
            row, shift = number * self.rows, 0
            for index in (index for index in example if index != _NONE):
                yield row, index, shift + self.windows.windows[index].offset
                row, shift = (row, int(self._lengths[index])) if self.sampling == "merged" else (row + 1, 0)

    def _cycle(self, choices: Sequence[Sequence[list[int]]], epoch: int) -> list[int]:
        """Returns one window index per question. `choices` lists each question's paragraphs, as lists of windows.

        Successive epochs go through a question's paragraphs in an order that is reshuffled after each full pass. The
        window within the paragraph is drawn at random.
        """
        orders = {}
        for count in set(map(len, choices)):
            rng = np.random.default_rng([self._seed, epoch // count, count, _STREAM])
            orders[count] = rng.random((len(choices), count)).argsort(axis=1)[:, epoch % count].tolist()
        places = np.random.default_rng([self._seed, epoch, 0, _STREAM]).random(len(choices)).tolist()
        paragraphs = [each[orders[len(each)][index]] for index, each in enumerate(choices)]
        return [windows[int(place * len(windows))] for windows, place in zip(paragraphs, places, strict=True)]

    def _in_document_order(self, own: int, other: int) -> tuple[int, int]:
        is_reversed = other != _NONE and self.windows.windows[other].question in self._comes_first
        return (other, own) if is_reversed else (own, other)


def has_distractors(data: QuestionSet) -> bool:
    """Says whether most questions come from an article with several paragraphs. A plain table's rows do not."""
    served = sum(len(data.articles.get(question.article, ())) > 1 for question in data.questions)
    return served > len(data.questions) / 2


def _preceding(data: QuestionSet, distractors: Sequence[tuple[int, Question]]) -> Iterator[int]:
    """Yields the indices of the distractors that come before their question's own paragraph in the article."""
    places = {(key, text): place for key, article in data.articles.items() for place, text in enumerate(article)}
    for number, (index, distractor) in enumerate(distractors):
        own = data.questions[index]
        if places[own.article, distractor.context] < places.get((own.article, own.context), 0):
            yield number


def _one_for_each_cell(questions: Sequence[Question], config: DataConfig) -> list[Question]:
    """Joins the labelled rows that ask one question of one document, each of which would bring all of its windows."""
    joined: dict[object, Question] = {}
    for index, question in enumerate(questions):
        is_cell = question.answers is not None and config.is_document(question.context)
        key = (question.text, question.context) if is_cell else index
        if first := joined.get(key):
            joined[key] = replace(first, answers=(*(first.answers or ()), *(question.answers or ())))
        else:
            joined[key] = question
    return list(joined.values())


def _golds_by_pair(questions: Sequence[Question]) -> dict[tuple[str, str], list[Gold]]:
    """Returns the gold answers for each question's text and context. Some files give each answer a row of its own."""
    golds: dict[tuple[str, str], list[Gold]] = {}
    for question in questions:
        if question.answers:
            golds.setdefault((question.text, question.context), []).extend(question.answers)
    return golds


def _with_golds(question: Question, golds: Sequence[Gold]) -> Question:
    """Returns an answerable question with `golds` after its own answers, so that no window with one is a negative."""
    if not question.answers or len(golds) == len(question.answers):
        return question
    return replace(question, answers=(*question.answers, *golds))


def _distractors(data: QuestionSet, answered: Container[tuple[str, str]]) -> list[tuple[int, Question]]:
    """Returns (question index, distractor) pairs, up to `_DISTRACTORS` for each question.

    A distractor is a copy of the question with no answers, and another high-ranking paragraph as its context.
    """
    ranked, pairs = ranked_paragraphs(data, _DISTRACTORS + 1), []
    for index, (question, paragraphs) in enumerate(zip(data.questions, ranked, strict=True)):
        others = [each for each in paragraphs if each != question.context and (question.text, each) not in answered]
        pairs += [(index, replace(question, context=each, answers=())) for each in others[:_DISTRACTORS]]
    return pairs
