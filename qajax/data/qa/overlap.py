"""Finds the paragraphs of a data set that a model was trained on, by comparing their hashes."""

import logging
from collections.abc import Collection

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.same_text import text_hash

log = logging.getLogger(__name__)

_UNRECORDED = "unrecorded:"


def unrecorded(paragraphs: int = 1) -> frozenset[str]:
    """Returns a mark that stands for at least so many hashes, and passes to later models as they would."""
    return frozenset({f"{_UNRECORDED}{paragraphs}"})


def unrecorded_paragraphs(trained_on: Collection[str]) -> int:
    """Returns the fewest paragraphs that a model can have been trained on whose hashes are not here."""
    marks = (each.removeprefix(_UNRECORDED) for each in trained_on if each.startswith(_UNRECORDED))
    return max((int(count) for count in marks if count.isdecimal()), default=0)


def without_trained_on(data: QuestionSet, trained_on: Collection[str], purpose: str) -> QuestionSet | None:
    """Returns `data` without the paragraphs whose hashes are in `trained_on`, and warns if questions are dropped.

    A model does better on those paragraphs than it will in use. Returns None if no question is left.
    """
    new = data.without_paragraphs(_trained_on_contexts(data, trained_on))
    if left_out := len(data.questions) - len(new.questions):
        log.warning(
            f"{data.source}: {left_out:,} of {len(data.questions):,} questions are left out of {purpose}, since the "
            "model has been trained on their paragraphs."
        )
    return new if new.questions else None


def count_trained_on(data: QuestionSet, trained_on: Collection[str]) -> dict[str, int | None]:
    """Returns how many of the paragraphs and questions in `data` the model was trained on, and warns if any were.

    The counts are None if none is found, but the record is not whole.
    """
    met = _trained_on_contexts(data, trained_on)
    if not met and unrecorded_paragraphs(trained_on):
        return {"trained_on_paragraphs": None, "trained_on_questions": None}
    paragraphs, questions = len(set(map(text_hash, met))), sum(question.context in met for question in data.questions)
    if met:
        log.warning(
            f"{data.source}: the model was trained on {paragraphs:,} of its paragraphs, which have {questions:,} of "
            f"its {len(data.questions):,} questions, so the scores flatter it."
        )
    return {"trained_on_paragraphs": paragraphs, "trained_on_questions": questions}


def _trained_on_contexts(data: QuestionSet, trained_on: Collection[str]) -> set[str]:
    """Returns the contexts in `data` whose hashes are in `trained_on`."""
    return {context for context in data.contexts() if text_hash(context) in trained_on} if trained_on else set()
