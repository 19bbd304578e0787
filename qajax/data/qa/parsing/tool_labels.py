"""Turns the tasks of any annotation tool into ordinary rows, by deciding what their annotators' marks mean."""

from collections.abc import Iterator, Sequence
from typing import Any

from qajax.data.formats.cells import as_text, is_blank
from qajax.data.formats.columns import RowError, plain_name
from qajax.data.qa.parsing.annotations import ANSWERABLE_IF
from qajax.data.qa.parsing.field_names import known_keys, named_fields
from qajax.data.qa.parsing.rows import QuestionRow
from qajax.data.qa.parsing.tool_exports import Mark, Task, without_label
from qajax.data.qa.parsing.tool_spans import Span, SpanReader
from qajax.errors import first_few, quoted

_ROLES = ("question", "answer", "answers", "ans", "span", "answerspan")
"""Labels that name a span's part in a question and its answer, and so cannot be questions themselves."""


def with_tasks_read(rows: list[QuestionRow]) -> list[QuestionRow]:
    """Returns the rows with each task's annotations as its label. Rows that are not tasks stay as they are."""
    if not any(row.task for row in rows):
        return rows
    rows = _merged(rows)
    project = _Project(rows)
    return [each for row in rows for each in (project.rows(row, row.task) if row.task else [row])]


def _merged(rows: Sequence[QuestionRow]) -> list[QuestionRow]:
    """Joins the annotations of a task that is exported once for each annotator."""
    merged: dict[Any, QuestionRow] = {}
    for position, row in enumerate(rows):
        key: Any = position
        if row.task and row.task.may_repeat:
            key = tuple(as_text(row.task.fields.get(name)) for name in ("id", "question", "context"))
        if row.task and (earlier := merged.get(key)) and earlier.task:
            task = earlier.task._replace(annotations=earlier.task.annotations + row.task.annotations)
            row = earlier._replace(task=task, repairs=("rows merged into one question",))
        merged[key] = row
    return list(merged.values())


class _Project:
    """What the tasks of one file, taken together, show about the form that the annotators filled in."""

    def __init__(self, rows: Sequence[QuestionRow]) -> None:
        tasks = [row.task for row in rows if row.task]
        marked = [(mark, _context(task)) for task in tasks for marks in task.annotations for mark in marks]
        selections = [(mark, context) for mark, context in marked if isinstance(mark.value, Span) and not _flag(mark)]
        self._spans = SpanReader(((mark.value, context) for mark, context in selections), tasks[0].characters)
        self._labels = list(dict.fromkeys(label for mark, _ in selections for label in mark.value.labels))
        self._controls = {mark.control for mark, _ in selections}
        self._has_answer_label = "answer" in map(plain_name, self._labels)
        self._has_answer_control = any(map(_is_answer_name, self._controls))
        # Where no task has a question, each label names something to find, such as "Delivery date".
        self._labels_are_questions = (
            not any(row.fields and row.fields.get("question") is not None for row in rows)
            and all(isinstance(label, str) and plain_name(label) not in _ROLES for label in self._labels)
            and bool(self._labels)
        )

    def rows(self, row: QuestionRow, task: Task) -> Iterator[QuestionRow]:
        """Yields the task's one question, or a question for each label."""
        if task.fields["question"] is not None:
            yield self._labelled(row, task)
        elif not self._labels_are_questions:
            yield row._replace(
                fault='has no "question". Give each task one, or name every label in words after what it marks, '
                'as in "Delivery date"'
            )
        else:
            for label in self._labels:
                task_id = as_text(task.fields.get("id"))
                fields = task.fields | {"question": label, "id": task_id and f"{task_id}:{label}"}
                yield self._labelled(row, task._replace(fields=fields), label)

    def _labelled(self, row: QuestionRow, task: Task, label: str | None = None) -> QuestionRow:
        if not task.annotations:
            return row._replace(fields=task.fields | {"is_annotated": False}, doubt=task.doubt)
        fields = without_label(task.fields)
        try:
            answers, flags, notes = self._read(task, label)
        except RowError as fault:
            return row._replace(fields=fields, label_fault=str(fault))
        if task.doubt and not answers and not flags:
            return row._replace(fields=fields | {"is_annotated": False}, doubt=task.doubt)
        return row._replace(fields=fields | flags | {"answers": answers}, repairs=(*row.repairs, *notes))

    def _read(self, task: Task, label: str | None) -> tuple[list[dict[str, Any]], dict[str, Any], list[str]]:
        """Returns the answers and the answerability flags in a task's annotations, and notes on how they were read.

        `label` is the label that serves as the question, if the task has no question of its own.
        """
        answers, notes, unread = [], [], []
        flags: dict[str, Any] = {}
        kinds: dict[Any, None] = {}
        context, is_left_empty = _context(task), False
        for mark in (mark for marks in task.annotations for mark in marks):
            is_typed = isinstance(mark.value, str) and not mark.is_choice and _is_answer_name(mark.control)
            if (flag := _flag(mark)) and not (is_typed and mark.value in context):
                flags |= flag
            elif isinstance(mark.value, Span):
                if self._is_answer(mark, label):
                    answer, repair = self._spans.answer(mark.value, context)
                    answers.append(answer)
                    kinds.update(dict.fromkeys(mark.value.labels[:1]))
                    notes += [repair] if repair else []
                elif label is not None:
                    is_left_empty = True
                elif mark.value.labels:
                    unread.append(mark.value.labels[0] if self._has_answer_label else mark.control)
            elif is_typed and label is None and mark.value.strip():
                answers.append({"text": mark.value})
            elif mark.value == [] or (is_typed and label is None):
                is_left_empty |= mark.control in self._controls or _is_answer_name(mark.control)
            else:
                unread.append(mark.control)
        if unread and not (answers or flags or is_left_empty):
            raise RowError(f"its annotation {quoted(unread[0])} is neither an answer nor a choice such as Unanswerable")
        if label is None and answers and len(self._labels) > 1 and not self._has_answer_label:
            if len(kinds) > 1:
                raise RowError(
                    f'its spans are labelled {first_few([*map(quoted, kinds)])}. Rename the right one "Answer"'
                )
            notes.append('no label is called "Answer": spans of every label taken')
        if answers and (len(task.annotations) > 1 or label is not None):
            flags = {}  # One annotator's answer overrides another's flag, and a flag is about the labels with no span.
        return answers, flags, notes + [f"a result of {quoted(name)} is not read" for name in unread]

    def _is_answer(self, mark: Mark, label: str | None) -> bool:
        """Says whether a span is an answer. If a label or a control is named so, other spans mark something else."""
        if label is not None:
            return label in mark.value.labels
        if self._has_answer_label:
            return "answer" in map(plain_name, mark.value.labels)
        return _is_answer_name(mark.control) or not self._has_answer_control


def _context(task: Task) -> str:
    return context if isinstance(context := task.fields.get("context"), str) else ""


def _is_answer_name(name: str) -> bool:
    return plain_name(name) != "text" and bool(known_keys((name,)).keys() & {"answer", "answers"})


def _flag(mark: Mark) -> dict[str, Any]:
    """Returns the answerability flag that a mark sets, as a dict of fields, or an empty dict.

    Either a choice or a span's label has a name such as Unanswerable, or it is a yes or no in a control of such a name.
    """
    candidates: list[dict[Any, Any]]
    if isinstance(mark.value, Span):
        candidates = [{label: True} for label in mark.value.labels]
    elif isinstance(mark.value, str | int | float) and not is_blank(mark.value):
        candidates = [{mark.value: True}, {mark.control: mark.value}]
    else:
        return {}
    flags = next((fields for fields in map(named_fields, candidates) if fields.keys() & ANSWERABLE_IF), {})
    # A span that is labelled "Answerable" is the answer itself.
    return {} if isinstance(mark.value, Span) and any(map(ANSWERABLE_IF.get, flags)) else flags
