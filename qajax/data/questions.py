"""Questions, whatever they were read from."""

import hashlib
import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from qajax.errors import QajaxError, first_few

LONGEST_QUESTION = 250_000  # SQuAD's longest has 25,651 characters, nearly all of them spaces.
"""In characters. A longer one is most likely a passage in the wrong place."""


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
    repairs: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False, compare=False)
    """For each kind of repair, the ids of the questions that needed it."""
    faults: Sequence[str] = field(default=(), repr=False, compare=False)
    """The place and the cause for each row that could not be used."""

    def without_paragraphs(self, paragraphs: Container[str]) -> Self:
        return replace(
            self,
            questions=[question for question in self.questions if question.context not in paragraphs],
            articles={key: tuple(p for p in article if p not in paragraphs) for key, article in self.articles.items()},
        )

    def with_questions(self, questions: Sequence[Question]) -> Self:
        return replace(self, questions=questions)

    def contexts(self) -> set[str]:
        return {question.context for question in self.questions if question.context.strip()}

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
