"""Sets questions without labels apart, and adds them to a training set that a teacher will read."""

import logging
from dataclasses import replace

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.splits import TextKey

log = logging.getLogger(__name__)


def split_by_labels(data: QuestionSet) -> tuple[QuestionSet, QuestionSet]:
    """Returns (labelled, unlabelled). A question whose label is faulty stays with the first, to be reported."""
    ids = {question.id for question in data.questions if question.answers is None} - data.label_faults.keys()
    for doubt in data.doubts_about(question for question in data.questions if question.id in ids):
        log.warning(f"{data.source}: {doubt} As they are, the teacher labels them.")
    return (
        data.with_questions([question for question in data.questions if question.id not in ids]),
        data.with_questions([question for question in data.questions if question.id in ids]),
    )


def read_unlabelled(source: str, skip_bad: bool) -> QuestionSet:
    """Reads a source's questions without any labels that they have."""
    data = read_questions(source, skip_bad)
    if labelled := sum(question.is_answerable for question in data.questions):
        log.warning(f"{data.source}: is distill.unlabelled, so the answers of {labelled:,} questions are not used.")
    # The ids must differ from those of the labelled file, and a table's are only its row numbers.
    return data.with_questions(
        [replace(each, id=f"{each.id} (unlabelled)", answers=None, other_answers=()) for each in data.questions]
    )


def with_unlabelled(train: QuestionSet, more: QuestionSet, holdout: QuestionSet | None, key: TextKey) -> QuestionSet:
    """Returns `train` and `more` as one set, without those paragraphs of `more` that the holdout has."""
    held_out = set(map(key, holdout.contexts() if holdout else ()))
    paragraphs = more.contexts().union(*more.articles.values())
    kept = more.without_paragraphs({text for text in paragraphs if key(text) in held_out})
    if left_out := len(more.questions) - len(kept.questions):
        log.warning(f"{more.source}: {left_out:,} unlabelled questions are left out, since the holdout has their text.")
    articles = {
        title: tuple(dict.fromkeys([*train.articles.get(title, ()), *kept.articles.get(title, ())]))
        for title in {**train.articles, **kept.articles}
    }
    source = train.source if more.source == train.source else f"{train.source} with {more.source}"
    return replace(train, source=source, questions=[*train.questions, *kept.questions], articles=articles)
