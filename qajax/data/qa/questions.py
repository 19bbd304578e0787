"""The types that hold questions and their gold answers, whatever source they were read from."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from qajax.errors import QajaxError, fault_list, first_few

log = logging.getLogger(__name__)

LONGEST_QUESTION = 250_000  # SQuAD's longest has 25,651 characters, nearly all of them spaces.
"""The most characters that a question may have. A longer one is most likely a passage in the wrong field."""

SKIPPING = "Unlabelled questions stop training and scoring, unless --skip-bad or data.skip_bad=true leaves them out."


class Gold(NamedTuple):
    """A gold answer that is a span of its context."""

    text: str
    start: int
    """The offset of the answer in the context, in code points."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    text: str
    context: str
    answers: tuple[Gold, ...] | None = None
    """The gold answers that are spans of the context. None when the question is unlabelled."""
    title: str = ""
    article: str = field(default="", compare=False)
    """The key of the question's article in `QuestionSet.articles`."""
    other_answers: tuple[str, ...] = ()
    """The gold answers that are not spans. They count in scores, but nothing can be trained on them."""

    @property
    def golds(self) -> list[str]:
        """The text of every gold answer, with the spans first."""
        return [*(gold.text for gold in self.answers or ()), *self.other_answers]

    @property
    def is_answerable(self) -> bool:
        return bool(self.answers or self.other_answers)

    @property
    def is_unanswerable(self) -> bool:
        return self.answers == () and not self.other_answers


@dataclass(frozen=True)
class QuestionSet:
    """The questions of one source, with their articles and the repairs and faults noted while reading them."""

    source: str
    questions: Sequence[Question]
    version: str = ""
    articles: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """Each article's paragraphs in order, including those that no question is about, but no blank ones."""
    repairs: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False, compare=False)
    """For each kind of repair, the ids of the questions that needed it."""
    faults: Sequence[str] = field(default=(), repr=False, compare=False)
    """A message for each row that could not be used, giving its location and the cause."""
    label_faults: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """A message for each question with an invalid label, by id. Such a question is unlabelled, but can be answered."""
    doubts: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False, compare=False)
    """The place and the cause for each question that may have no answer or merely no label, by id."""
    skip_bad: bool = field(default=False, repr=False, compare=False)
    """Whether `require_labels` drops questions without a usable label, instead of raising an error."""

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

    def paragraphs(self) -> set[str]:
        """Returns every paragraph, whether or not a question is about it."""
        return {question.context for question in self.questions}.union(*self.articles.values())

    def golds(self) -> dict[str, list[str]]:
        return {question.id: question.golds for question in self.questions}

    def require_labels(self) -> Self:
        """Returns the set for scoring or training, in which every question has a label."""
        labelled = [question for question in self.questions if question.answers is not None]
        if len(labelled) < len(self.questions):
            if not (self.skip_bad and labelled):
                raise QajaxError(fault_list(self.source, self._missing_labels()))
            log.warning(
                fault_list(f"{self.source}: skipped {len(self.questions) - len(labelled):,}", self._missing_labels())
            )
            return self.with_questions(labelled).require_labels()
        if self.version == "1.1" and (declined := [q.id for q in self.questions if not q.is_answerable]):
            raise QajaxError(
                f'{self.source}: its "version" is "1.1", whose rules have no unanswerable questions, but '
                f'{len(declined):,} are ({first_few(declined)}). Set "version" to "v2.0".'
            )
        return self

    def _missing_labels(self) -> list[str]:
        missing = [question for question in self.questions if question.answers is None]
        faults = [self.label_faults[each.id] for each in missing if each.id in self.label_faults]
        messages = self.doubts_about(missing)
        if ids := [each.id for each in missing if each.id not in self.label_faults and each.id not in self.doubts]:
            messages.append(
                f"{len(ids):,} questions are unlabelled (id {first_few(ids)}). "
                "Give each its answer, or else CANNOTANSWER or an empty list."
            )
        if messages and not self.skip_bad:
            messages[-1] += f" {SKIPPING}"
        return faults + messages

    def doubts_about(self, questions: Iterable[Question]) -> list[str]:
        """Returns a message for each cause of doubt among `questions`, with the places that it concerns."""
        places: dict[str, dict[str, None]] = defaultdict(dict)
        for place, cause in (self.doubts[each.id] for each in questions if each.id in self.doubts):
            places[cause][place] = None
        return [f"{first_few(list(where), limit=10)}: {cause}." for cause, where in places.items()]

    def summary(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for question in self.questions:
            answers = question.other_answers if question.other_answers and not question.answers else question.answers
            digest.update(json.dumps([question.id, question.text, question.context, answers]).encode())
        unlabelled = sum(question.answers is None for question in self.questions)
        return {
            "source": self.source,
            "questions": len(self.questions),
            "unanswerable": sum(question.is_unanswerable for question in self.questions),
            **({"unlabelled": unlabelled} if unlabelled else {}),
            "sha256": digest.hexdigest(),
            "articles_sha256": hashlib.sha256(json.dumps(list(self.articles.values())).encode()).hexdigest(),
        }
