"""Which of a data set's paragraphs a model has been trained on, told by their hashes."""

import logging
from collections.abc import Collection

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.same_text import text_hash

log = logging.getLogger(__name__)


def without_trained_on(data: QuestionSet, trained_on: Collection[str], purpose: str) -> QuestionSet | None:
    """Leaves out the paragraphs in `trained_on`, where a model does better than it will in use, and says so.

    Returns None if no question is left.
    """
    new = data.without_paragraphs(_met(data, trained_on))
    if left_out := len(data.questions) - len(new.questions):
        log.warning(
            f"{data.source}: {left_out:,} of {len(data.questions):,} questions are left out of {purpose}, since the "
            "model has been trained on their paragraphs."
        )
    return new if new.questions else None


def count_trained_on(data: QuestionSet, trained_on: Collection[str]) -> dict[str, int]:
    """Returns the counts that stand beside a model's scores on `data`, and warns unless they are 0."""
    met = _met(data, trained_on)
    paragraphs, questions = len(set(map(text_hash, met))), sum(question.context in met for question in data.questions)
    if met:
        log.warning(
            f"{data.source}: the model was trained on {paragraphs:,} of its paragraphs, which have {questions:,} of "
            f"its {len(data.questions):,} questions, so the scores flatter it."
        )
    return {"trained_on_paragraphs": paragraphs, "trained_on_questions": questions}


def _met(data: QuestionSet, trained_on: Collection[str]) -> set[str]:
    return {context for context in data.contexts() if text_hash(context) in trained_on} if trained_on else set()
