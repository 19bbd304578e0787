"""Checks and repairs the rows of any source, and collects them into a `QuestionSet`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from qajax.data.formats.cells import as_text
from qajax.data.formats.columns import RowError, located
from qajax.data.qa.parsing.annotations import AnnotationConventions, has_annotator
from qajax.data.qa.parsing.answer_cells import BLANK, Label, RawAnswer, read_label
from qajax.data.qa.parsing.offsets import AlignedAnswer, SpanAligner
from qajax.data.qa.parsing.tool_exports import Task
from qajax.data.qa.questions import LONGEST_QUESTION, Question, QuestionSet
from qajax.data.qa.sentinels import without_sentinel

_PLAIN_COLUMNS = {"id", "title", "question", "context", "answer", "answers", "answer_start"}
_ONLY_BLANK = (
    "the answer is blank and is read as no answer, because every other row has an answer and its offset. "
    "If nobody has reached the row, remove it"
)


class QuestionRow(NamedTuple):
    """One question as its source gave it, not yet checked."""

    place: str
    title: Any = None
    context: Any = None
    fields: Mapping[str, Any] | None = None
    """The row's fields under their canonical names, or None for a paragraph that has no question."""
    untitled_article: str = ""
    """The key of the row's article if it has no title. With neither, the paragraph belongs to no article."""
    fault: str = ""
    """Why the row could not be read, or "" if it could."""
    repairs: tuple[str, ...] = ()
    context_may_be_a_name: bool = False
    """Whether `context` may be only a document's name, with the document's text in the field read as the answer."""
    task: Task | None = None
    """The annotation tool's record that the row came from, from which `tool_labels.py` fills in the label."""
    label_fault: str = ""
    """Why the task's annotations could not be read, or ""."""
    doubt: str = ""
    """Why the task does not show whether the question has no answer or no label, or ""."""

    @property
    def article(self) -> str:
        return as_text(self.title) or self.untitled_article


class _UnalignedQuestion(NamedTuple):
    """A question and its label as the file gives it, before the answers are found in the context."""

    position: int
    row: QuestionRow
    question: Question
    label: Label


def collect(source: str, rows: Iterable[QuestionRow], version: str = "", for_training: bool = False) -> QuestionSet:
    """Returns the usable questions among `rows`. Every faulty row is listed in the set's `faults`, in file order.

    A bad label drops a question only with `for_training`, which also drops one whose answers include no span.
    """
    rows = list(rows)
    unaligned, faults = _unaligned_questions(rows, for_training)
    unaligned = _with_only_blank_settled(unaligned)
    # Sentinels are removed from the contexts, since a model should neither learn from one nor answer with one.
    # They stay as ordinary text if every question is labelled and no label uses a sentinel.
    has_sentinels = any(entry.label.has_sentinel or entry.label.raw_answers is None for entry in unaligned)
    cleaned = cache(without_sentinel if has_sentinels else str)
    if version == "1.1" and any(entry.label.has_sentinel for entry in unaligned):
        version = "v2.0"  # The file used sentinels because SQuAD 1.1 has no unanswerable questions.

    by_context: dict[str, list[RawAnswer]] = defaultdict(list)
    for entry in unaligned:
        by_context[cleaned(entry.question.context)] += entry.label.raw_answers or ()
    aligner, questions, repairs, label_faults = SpanAligner(by_context), [], defaultdict(list), {}
    for entry in unaligned:
        try:
            question, kinds = _aligned(entry, cleaned(entry.question.context), aligner, for_training)
        except RowError as fault:
            faults[entry.position] = _described(entry.row, fault)
            continue
        questions.append(question)
        for kind in dict.fromkeys(kinds):
            repairs[kind].append(question.id)
        if entry.label.fault:
            label_faults[question.id] = entry.label.fault

    articles: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if isinstance(row.context, str) and row.article and cleaned(row.context).strip():
            articles[row.article][cleaned(row.context)] = None
    paragraphs = {key: tuple(each) for key, each in articles.items()}
    in_order = [faults[position] for position in sorted(faults)]
    doubts = {each.question.id: (located(each.row.place), each.label.doubt) for each in unaligned if each.label.doubt}
    return QuestionSet(source, questions, version, paragraphs, dict(repairs), in_order, label_faults, doubts)


def _with_only_blank_settled(entries: list[_UnalignedQuestion]) -> list[_UnalignedQuestion]:
    """Reads a blank as "no answer" in the one case where the rest of the table shows that the labelling was finished.

    It is the only row without an answer and an offset, its passage has been worked on, and no column records progress.
    """
    match [e for e in entries if not e.label.raw_answers or any(each.start is None for each in e.label.raw_answers)]:
        case [blank] if blank.label.doubt == BLANK and _PLAIN_COLUMNS.issuperset(blank.row.fields or ()):
            if sum(entry.question.context == blank.question.context for entry in entries) > 1:
                return [e._replace(label=Label([], doubt=_ONLY_BLANK)) if e is blank else e for e in entries]
    return entries


def _unaligned_questions(
    rows: Sequence[QuestionRow], for_training: bool
) -> tuple[list[_UnalignedQuestion], dict[int, str]]:
    """Returns each question with its label as the file has it, and the faults by position."""
    has_ids = any(row.fields and row.fields.get("id") not in (None, "") for row in rows)
    conventions = AnnotationConventions.of(row.fields for row in rows if row.fields)
    unaligned: dict[str, _UnalignedQuestion] = {}
    faults: dict[int, str] = {}
    for position, row in enumerate(rows):
        try:
            if row.fault:
                raise RowError(row.fault)
            if row.fields is None:
                continue
            question = _question(row, row.fields, None if has_ids else len(unaligned) + len(faults) + 1)
            label = _label(row, question.context, conventions, is_needed=for_training)
            entry = _UnalignedQuestion(position, row, question, label)
            unaligned[question.id] = _merged(unaligned[question.id], entry) if question.id in unaligned else entry
        except RowError as fault:
            faults[position] = _described(row, fault)
    return list(unaligned.values()), faults


def _label(row: QuestionRow, context: str, conventions: AnnotationConventions, is_needed: bool) -> Label:
    """Returns the row's label. One that cannot be read raises `RowError` only if it `is_needed`."""
    try:
        if row.label_fault:
            raise RowError(row.label_fault)
        label = read_label(row.fields or {}, context, conventions)
    except RowError as fault:
        if is_needed:
            raise
        return Label(None, fault=_described(row, fault))
    return Label(None, doubt=row.doubt) if row.doubt and label.raw_answers is None else label


def _aligned(
    entry: _UnalignedQuestion, context: str, aligner: SpanAligner, for_training: bool
) -> tuple[Question, list[str]]:
    """Returns the question with its answers placed in `context`, and the kinds of repair that it needed."""
    spans: list[AlignedAnswer] = []
    others: list[tuple[str, RowError]] = []
    for raw_answer in entry.label.raw_answers or ():
        try:
            spans.append(aligner.place(raw_answer, context))
        except RowError as fault:
            others.append((raw_answer.text, fault))
    if for_training and others and not spans:
        raise others[0][1]
    repairs = [*entry.row.repairs, *(kind for span in spans for kind in span.repairs)]
    if others:
        repairs.append("an answer is not a span, and counts only in scores")
    if entry.label.has_sentinel:
        repairs.append(
            "sentinel left out beside real answers" if entry.label.raw_answers else "sentinel read as no answer"
        )
    question = replace(
        entry.question,
        context=context,  # Flat rows each have their own copy of a context, so use the shared string instead.
        answers=None if entry.label.raw_answers is None else tuple(span.gold for span in spans),
        other_answers=tuple(text for text, _ in others),
    )
    return question, repairs


def _question(row: QuestionRow, fields: Mapping[str, Any], number: int | None) -> Question:
    """Returns the row's question without its label. `number` is used as the id if the source has no ids at all."""
    question_id, text = as_text(number or fields.get("id")), fields.get("question")
    if not question_id:
        raise RowError('"id" is missing, or is neither text nor a number')
    if not isinstance(text, str) or not text.strip():
        raise RowError('"question" is missing, empty or not text')
    if len(text) > LONGEST_QUESTION:
        raise RowError(f'"question" has {len(text):,} characters, and the limit is {LONGEST_QUESTION:,}')
    if not isinstance(row.context, str):
        raise RowError('"context" is missing or not text')
    # White space is normalized, because stray spaces in a question can leak its label.
    return Question(question_id, " ".join(text.split()), row.context, None, as_text(row.title) or "", row.article)


def _merged(earlier: _UnalignedQuestion, later: _UnalignedQuestion) -> _UnalignedQuestion:
    """Merges two rows with the same id into one question, or raises `RowError` if the id is a real duplicate.

    A table with one answer per row repeats the question for each of its answers.
    """
    if earlier.question != later.question or not all(map(_is_one_of_several, (earlier, later))):
        raise RowError(f"duplicate id: {earlier.row.place} has the same one")
    row = earlier.row._replace(repairs=(*earlier.row.repairs, "rows merged into one question"))
    if fault := earlier.label.fault or later.label.fault:
        return earlier._replace(row=row, label=Label(None, fault=fault))
    if earlier.label.raw_answers is None and later.label.raw_answers is None:
        return earlier._replace(row=row)
    raw_answers = [*(earlier.label.raw_answers or ()), *(later.label.raw_answers or ())]
    return earlier._replace(row=row, label=Label(raw_answers, earlier.label.has_sentinel or later.label.has_sentinel))


def _is_one_of_several(entry: _UnalignedQuestion) -> bool:
    """Says whether the row may be merged with others of the same id, as one of a question's several answers.

    An empty answer beside a real one is a contradiction, unless the row names its annotator or its annotation.
    """
    fields, label = entry.row.fields or {}, entry.label
    if has_annotator(fields):
        return True
    return "answer" in fields and bool(label.raw_answers or label.has_sentinel or label.fault)


def _described(row: QuestionRow, fault: RowError) -> str:
    return f"{located(row.place, (row.fields or {}).get('id'))}: {fault}."
