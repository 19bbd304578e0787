"""The checks and repairs that every source's rows go through."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from qajax.data.formats.cells import as_text
from qajax.data.formats.columns import RowError
from qajax.data.qa.annotations import Bookkeeping, is_signed
from qajax.data.qa.answer_cells import Label, RawAnswer, read_label
from qajax.data.qa.offsets import AlignedAnswer, SpanAligner
from qajax.data.qa.questions import LONGEST_QUESTION, Question, QuestionSet
from qajax.data.qa.sentinels import without_sentinel
from qajax.errors import quoted


class QuestionRow(NamedTuple):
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
    may_name_its_context: bool = False
    """Whether `context` may be only a document's name, and the field taken as the answer its text."""

    @property
    def article(self) -> str:
        return as_text(self.title) or self.untitled_article


class _Claimed(NamedTuple):
    position: int
    row: QuestionRow
    question: Question
    label: Label
    label_fault: str = ""


def collect(source: str, rows: Iterable[QuestionRow], version: str = "", for_training: bool = False) -> QuestionSet:
    """The questions that could be used. Every other row is among the set's `faults`, in the order of the file.

    Only `for_training` is a question lost to its label. It then needs an answer that is a span, or none at all.
    """
    rows = list(rows)
    claimed, faults = _claimed(rows, for_training)
    # A model should neither learn from a sentinel nor answer with it. One that no label points to is left as text.
    has_sentinels = any(entry.label.has_sentinel or entry.label.claims is None for entry in claimed)
    cleaned = cache(without_sentinel if has_sentinels else str)
    if version == "1.1" and any(entry.label.has_sentinel for entry in claimed):
        version = "v2.0"  # The sentinel was the file's way around rules that have no unanswerable questions.

    by_context: dict[str, list[RawAnswer]] = defaultdict(list)
    for entry in claimed:
        by_context[cleaned(entry.question.context)] += entry.label.claims or ()
    placer, questions, repairs, label_faults = SpanAligner(by_context), [], defaultdict(list), {}
    for entry in claimed:
        try:
            question, kinds = _placed(entry, cleaned(entry.question.context), placer, for_training)
        except RowError as fault:
            faults[entry.position] = _described(entry.row, fault)
            continue
        questions.append(question)
        for kind in dict.fromkeys(kinds):
            repairs[kind].append(question.id)
        if entry.label_fault:
            label_faults[question.id] = entry.label_fault

    articles: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if isinstance(row.context, str) and row.article and cleaned(row.context).strip():
            articles[row.article][cleaned(row.context)] = None
    paragraphs = {key: tuple(each) for key, each in articles.items()}
    in_order = [faults[position] for position in sorted(faults)]
    return QuestionSet(source, questions, version, paragraphs, dict(repairs), in_order, label_faults)


def _claimed(rows: Sequence[QuestionRow], for_training: bool) -> tuple[list[_Claimed], dict[int, str]]:
    """Returns each question with its label as the file has it, and the faults by position."""
    has_ids = any(row.fields and row.fields.get("id") not in (None, "") for row in rows)
    bookkeeping = Bookkeeping.of(row.fields for row in rows if row.fields)
    claimed: dict[str, _Claimed] = {}
    faults: dict[int, str] = {}
    for position, row in enumerate(rows):
        try:
            if row.fault:
                raise RowError(row.fault)
            if row.fields is None:
                continue
            question = _question(row, row.fields, None if has_ids else len(claimed) + len(faults) + 1)
            try:
                entry = _Claimed(position, row, question, read_label(row.fields, question.context, bookkeeping))
            except RowError as fault:
                if for_training:
                    raise
                entry = _Claimed(position, row, question, Label(None), _described(row, fault))
            claimed[question.id] = _merged(claimed[question.id], entry) if question.id in claimed else entry
        except RowError as fault:
            faults[position] = _described(row, fault)
    return list(claimed.values()), faults


def _placed(entry: _Claimed, context: str, placer: SpanAligner, for_training: bool) -> tuple[Question, list[str]]:
    """Returns the question with its answers placed in `context`, and the kinds of repair that it needed."""
    spans: list[AlignedAnswer] = []
    others: list[tuple[str, RowError]] = []
    for claim in entry.label.claims or ():
        try:
            spans.append(placer.place(claim, context))
        except RowError as fault:
            others.append((claim.text, fault))
    if for_training and others and not spans:
        raise others[0][1]
    repairs = [*entry.row.repairs, *(kind for span in spans for kind in span.repairs)]
    if others:
        repairs.append("an answer is not a span, and counts only in scores")
    if entry.label.has_sentinel:
        repairs.append("sentinel left out beside real answers" if entry.label.claims else "sentinel read as no answer")
    question = replace(
        entry.question,
        context=context,  # Flat rows each bring their own copy of a context, and this one is shared.
        answers=None if entry.label.claims is None else tuple(span.gold for span in spans),
        other_answers=tuple(text for text, _ in others),
    )
    return question, repairs


def _question(row: QuestionRow, fields: Mapping[str, Any], number: int | None) -> Question:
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
    # Stray spaces in a question can betray how it was labelled.
    return Question(question_id, " ".join(text.split()), row.context, None, as_text(row.title) or "", row.article)


def _merged(earlier: _Claimed, later: _Claimed) -> _Claimed:
    """A table with one answer to a row repeats the question for each of its answers."""
    if earlier.question != later.question or not all(map(_is_one_of_several, (earlier, later))):
        raise RowError(f"duplicate id: {earlier.row.place} has the same one")
    row = earlier.row._replace(repairs=(*earlier.row.repairs, "rows merged into one question"))
    if fault := earlier.label_fault or later.label_fault:
        return earlier._replace(row=row, label=Label(None), label_fault=fault)
    claims = [*(earlier.label.claims or ()), *(later.label.claims or ())]
    return earlier._replace(row=row, label=Label(claims, earlier.label.has_sentinel or later.label.has_sentinel))


def _is_one_of_several(entry: _Claimed) -> bool:
    """An empty answer beside a real one is a contradiction, unless the rows are those of different annotators."""
    fields, label = entry.row.fields or {}, entry.label
    if is_signed(fields) and label.claims is not None:
        return True
    return "answer" in fields and bool(label.claims or label.has_sentinel or entry.label_fault)


def _described(row: QuestionRow, fault: RowError) -> str:
    known_as = f" (id {quoted(row.fields['id'])})" if row.fields and "id" in row.fields else ""
    return f"{row.place or 'the top level'}{known_as}: {fault}."
