"""The checks and repairs that every source's rows go through."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from qajax.data.answer_cells import Claim, as_text, read_claims
from qajax.data.field_names import RowError
from qajax.data.offsets import Placer
from qajax.data.questions import LONGEST_QUESTION, Question, QuestionSet
from qajax.errors import quoted


class Row(NamedTuple):
    """One question as its source gave it, not yet checked."""

    place: str
    title: Any = None
    context: Any = None
    fields: Mapping[str, Any] | None = None
    """Under their own names. None for a paragraph that has no question."""
    untitled_article: str = ""
    """Names the article where there is no title. With neither, the paragraph stands alone."""
    fault: str = ""
    """Why the source could make nothing of it."""
    repairs: tuple[str, ...] = ()

    @property
    def article(self) -> str:
        return as_text(self.title) or self.untitled_article


class _Claimed(NamedTuple):
    position: int
    row: Row
    question: Question
    claims: list[Claim] | None


def collect(source: str, rows: Iterable[Row], version: str = "") -> QuestionSet:
    """The questions that could be used. Every other row is among the set's `faults`, in the order of the file."""
    rows = list(rows)
    has_ids = any(row.fields and row.fields.get("id") not in (None, "") for row in rows)
    claimed: dict[str, _Claimed] = {}
    articles: dict[str, dict[str, None]] = defaultdict(dict)
    contexts: dict[str, str] = {}  # Flat rows each bring their own copy of a context; one is kept.
    faults: dict[int, str] = {}
    for position, row in enumerate(rows):
        if isinstance(row.context, str):
            row = row._replace(context=contexts.setdefault(row.context, row.context))
            if row.article and row.context.strip():
                articles[row.article][row.context] = None
        try:
            if row.fault:
                raise RowError(row.fault)
            if row.fields is not None:
                number = None if has_ids else len(claimed) + len(faults) + 1
                question = _question(row, row.fields, number)
                entry = _Claimed(position, row, question, read_claims(row.fields, question.context))
                claimed[question.id] = _merged(claimed[question.id], entry) if question.id in claimed else entry
        except RowError as fault:
            faults[position] = _described(row, fault)

    by_context: dict[str, list[Claim]] = defaultdict(list)
    for entry in claimed.values():
        by_context[entry.question.context] += entry.claims or ()
    placer, questions, repairs = Placer(by_context), [], defaultdict(list)
    for position, row, question, claims in claimed.values():
        try:
            placed = [placer.place(claim, question.context) for claim in claims or ()]
        except RowError as fault:
            faults[position] = _described(row, fault)
            continue
        questions.append(question if claims is None else replace(question, answers=tuple(p.gold for p in placed)))
        for kind in dict.fromkeys([*row.repairs, *(kind for each in placed for kind in each.repairs)]):
            repairs[kind].append(question.id)
    paragraphs = {key: tuple(each) for key, each in articles.items()}
    return QuestionSet(source, questions, version, paragraphs, dict(repairs), [faults[key] for key in sorted(faults)])


def _question(row: Row, fields: Mapping[str, Any], number: int | None) -> Question:
    """`number` stands in for the id where the source has none at all."""
    question_id, text = as_text(number or fields.get("id")), fields.get("question")
    if not question_id:
        raise RowError('"id" is missing, or is neither text nor a number')
    if not isinstance(text, str) or not text.strip():
        raise RowError('"question" is missing, empty or not text')
    if len(text) > LONGEST_QUESTION:
        raise RowError(f'"question" has {len(text):,} characters, and the limit is {LONGEST_QUESTION:,}')
    if not isinstance(row.context, str):
        raise RowError('"context" is missing or not text')
    # Stray spaces in a question can betray how it was labelled. Contexts are never touched.
    return Question(question_id, " ".join(text.split()), row.context, None, as_text(row.title) or "", row.article)


def _merged(earlier: _Claimed, later: _Claimed) -> _Claimed:
    """A table with one answer to a row repeats the question for each of its answers."""
    has_one_each = all("answer" in (entry.row.fields or ()) and entry.claims for entry in (earlier, later))
    if earlier.question != later.question or not has_one_each:
        raise RowError(f"duplicate id: {earlier.row.place} has the same one")
    row = earlier.row._replace(repairs=(*earlier.row.repairs, "rows merged into one question"))
    return earlier._replace(row=row, claims=[*(earlier.claims or ()), *(later.claims or ())])


def _described(row: Row, fault: RowError) -> str:
    known_as = f" (id {quoted(row.fields['id'])})" if row.fields and "id" in row.fields else ""
    return f"{row.place or 'the top level'}{known_as}: {fault}."
