"""Questions, whatever they were read from, and the checks that every source goes through."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from qajax.errors import QajaxError, fault_list, first_few


class Gold(NamedTuple):
    text: str
    start: int
    """In code points."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    context: str
    answers: tuple[Gold, ...] | None = None
    """Empty when the question is unanswerable; None when it is unlabelled."""
    title: str = ""
    article: str = field(default="", compare=False)
    """The key of its article in the set's `articles`."""


@dataclass(frozen=True)
class QuestionSet:
    source: str
    questions: Sequence[Question]
    version: str = ""
    articles: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """Each article's paragraphs in order, including those that no question is about, but no blank ones."""

    def without_paragraphs(self, paragraphs: Container[str]) -> Self:
        return replace(
            self,
            questions=[question for question in self.questions if question.context not in paragraphs],
            articles={key: tuple(p for p in article if p not in paragraphs) for key, article in self.articles.items()},
        )

    def with_questions(self, questions: Sequence[Question]) -> Self:
        return replace(self, questions=questions)

    def golds(self) -> dict[str, list[str]]:
        return {question.id: [gold.text for gold in question.answers or ()] for question in self.questions}

    def require_labels(self) -> Self:
        unlabelled = [question.id for question in self.questions if question.answers is None]
        if unlabelled:
            raise QajaxError(
                f"{self.source}: {len(unlabelled):,} questions are unlabelled ({first_few(unlabelled)}). "
                'Training and scoring need "answers" on each; an empty list means unanswerable.'
            )
        if self.version == "1.1" and (declined := [q.id for q in self.questions if not q.answers]):
            raise QajaxError(
                f'{self.source}: its "version" is "1.1", whose rules have no unanswerable questions, but '
                f'{len(declined):,} are ({first_few(declined)}). Set "version" to "v2.0".'
            )
        return self

    def summary(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for question in self.questions:
            digest.update(json.dumps([question.id, question.text, question.context, question.answers]).encode())
        return {
            "source": self.source,
            "questions": len(self.questions),
            "unanswerable": sum(question.answers == () for question in self.questions),
            "sha256": digest.hexdigest(),
            "articles_sha256": hashlib.sha256(json.dumps(list(self.articles.values())).encode()).hexdigest(),
        }


class Row(NamedTuple):
    """One question as its source gave it, not yet checked."""

    place: str
    title: Any
    context: Any
    fields: Mapping[str, Any] | None
    """SQuAD's `id`, `question`, `answers` and `is_impossible`. None for a paragraph that has no question."""
    untitled_article: str = ""
    """Names the article where there is no title. With neither, the paragraph stands alone."""

    @property
    def article(self) -> str:
        return str(self.title or self.untitled_article)


class _RowError(Exception):
    pass


def collect(source: str, rows: Iterable[Row], version: str = "") -> QuestionSet:
    """Checks every row, and reports all the faulty ones in one error."""
    questions: dict[str, Question] = {}
    articles: dict[str, dict[str, None]] = defaultdict(dict)
    faults = []
    for row in rows:
        if row.article and isinstance(row.context, str) and row.context.strip():
            articles[row.article][row.context] = None
        if row.fields is None:
            continue
        try:
            question = _checked(row, row.fields)
            if question.id in questions:
                raise _RowError("duplicate id: an earlier question has the same one")
            questions[question.id] = question
        except _RowError as fault:
            known_as = f" (id {row.fields['id']!r})" if "id" in row.fields else ""
            faults.append(f"{row.place}{known_as}: {fault}.")
    if faults:
        raise QajaxError(fault_list(source, faults))
    if not questions:
        raise QajaxError(f"{source}: holds no questions.")
    return QuestionSet(source, list(questions.values()), version, {key: tuple(each) for key, each in articles.items()})


def _checked(row: Row, fields: Mapping[str, Any]) -> Question:
    question_id, text = fields.get("id"), fields.get("question")
    if type(question_id) not in (str, int) or question_id == "":
        raise _RowError('"id" is missing, or is neither text nor a whole number')
    if not isinstance(text, str) or not text.strip():
        raise _RowError('"question" is missing, empty or not text')
    if not isinstance(row.context, str):
        raise _RowError('"context" is missing or not text')
    # Stray spaces in a question can betray how it was labelled. Contexts are never touched.
    text = " ".join(text.split())
    return Question(
        str(question_id), text, row.context, _answers(fields, row.context), str(row.title or ""), row.article
    )


def _answers(fields: Mapping[str, Any], context: str) -> tuple[Gold, ...] | None:
    answers, is_impossible = fields.get("answers"), fields.get("is_impossible")
    if is_impossible not in (None, True, False):
        raise _RowError(f'"is_impossible" must be true or false, not {is_impossible!r}')
    if answers is None:
        return () if is_impossible else None
    if not isinstance(answers, list):
        raise _RowError('"answers" must be a list')
    if is_impossible and answers:
        raise _RowError('"is_impossible" is true, yet it has an answer')
    if is_impossible is not None and not is_impossible and not answers:
        raise _RowError('"is_impossible" is false, yet it has no answer')
    return tuple(_gold(answer, context) for answer in answers)


def _gold(answer: Any, context: str) -> Gold:
    text, start = (answer.get("text"), answer.get("answer_start")) if isinstance(answer, dict) else (None, None)
    if not isinstance(text, str) or type(start) is not int:
        raise _RowError('each answer needs "text" and a whole number "answer_start"')
    if not text.strip():
        raise _RowError('an answer is blank; an unanswerable question has "answers": []')
    if text not in context:
        raise _RowError(f"the answer {text!r} does not occur in the context")
    if start < 0 or not context.startswith(text, start):
        raise _RowError(f"the answer {text!r} is not at answer_start {start}; it first occurs at {context.index(text)}")
    return Gold(text, start)
