"""Finds the questions in parsed data, whether it is nested as in SQuAD or MRQA, flat, or a tool's export."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from qajax.data.formats.cells import as_text
from qajax.data.formats.columns import RowError
from qajax.data.qa.parsing import dpr
from qajax.data.qa.parsing.field_names import context_may_be_a_name, named_fields
from qajax.data.qa.parsing.rows import QuestionRow
from qajax.data.qa.parsing.tool_exports import task_in
from qajax.errors import first_few, quoted

_DEEPEST = 6


def rows_in(node: Any, parent: QuestionRow, depth: int = 0) -> Iterator[QuestionRow]:
    """Yields a row for each question in `node`, each paragraph without questions, and each part that is faulty.

    `parent` holds the node's location, and the title and context that the node inherits.
    """
    try:
        if depth > _DEEPEST:
            raise RowError("is nested too deeply to be a question")
        if isinstance(node, list):
            for index, item in enumerate(node):
                yield from rows_in(item, parent._replace(place=f"{parent.place}[{index}]"), depth + 1)
        elif isinstance(node, dict):
            yield from _rows_in_record(node, parent, depth)
        else:
            raise RowError("is not an object")
    except RowError as fault:
        yield parent._replace(fault=str(fault))


def _rows_in_record(record: Mapping[str, Any], parent: QuestionRow, depth: int) -> Iterator[QuestionRow]:
    fields = named_fields(record)
    if depth == 0 and isinstance(fields.get("question"), list | dict):
        yield from rows_in(_by_row(record, fields["question"]), parent, depth + 1)
        return
    if task := task_in(record):
        title, context = parent.title or task.fields.get("title"), task.fields.get("context", parent.context)
        yield parent._replace(
            title=title,
            context=context,
            fields=task.fields,
            task=task._replace(fields=task.fields | {"context": context}),
        )
        return
    notes: tuple[str, ...] = ()
    if "question" in fields and "passages" in fields and fields.get("context", parent.context) is None:
        fields, notes = dpr.with_passage(fields)
    row = parent._replace(title=parent.title or fields.get("title"), context=fields.get("context", parent.context))
    present = [name for name in ("qas", "paragraphs", "data") if name in fields]
    nested = max(present, key=lambda name: isinstance(fields[name], list), default=None)
    if "question" in fields:
        notes += _unread(tuple(record))
        yield row._replace(fields=fields, repairs=notes, context_may_be_a_name=context_may_be_a_name(record))
    elif nested:
        if not isinstance(fields[nested], list):
            raise RowError(f'"{nested}" is not a list')
        if nested == "data":
            row = row._replace(title=None)  # A title beside "data" names the data set, not an article.
        if nested == "paragraphs":
            row = row._replace(untitled_article=row.place or "the file")
        if nested == "qas" and context_may_be_a_name(record):
            row = _with_context_settled(row, fields["answer"])
        if nested == "qas" and not fields[nested]:
            yield row
        for index, item in enumerate(fields[nested]):
            separator = ", " if row.place.startswith(("line", "row", "sheet")) else "."
            place = f"{row.place}{separator if row.place else ''}{nested}[{index}]"
            is_bare_question = nested == "qas" and isinstance(item, str)
            yield from rows_in({"question": item} if is_bare_question else item, row._replace(place=place), depth + 1)
    elif set(record) != {"header"}:  # An MRQA file starts with a line that has only a header.
        keys = first_few([*map(quoted, record)], limit=8) or "none"
        yield row._replace(
            fields=fields, fault=f'has no "question", "qas", "paragraphs" or "data"; its keys are {keys}'
        )


@lru_cache(maxsize=256)
def _unread(keys: tuple[Any, ...]) -> tuple[str, ...]:
    """Returns a note for each numbered answer field, such as `answer_2`, so that none is ignored silently."""
    is_an_answer = re.compile(r"(?i)(?:\w+[ _])?answers?[ _.]?(?:text)?[ _.]?\d+(?:[ _.]text)?").fullmatch
    return tuple(f"the field {quoted(key)} is not read" for key in keys if is_an_answer(str(key)))


def _by_row(columns: Mapping[str, Any], questions: list[Any] | dict[str, Any]) -> list[dict[str, Any]]:
    """Converts a table saved by column into rows. A column is a list, or a dict keyed by row as pandas writes it."""
    rows = list(questions) if isinstance(questions, dict) else range(len(questions))
    cells: dict[str, Any] = {name: column for name, column in columns.items() if isinstance(column, type(questions))}
    for name, column in cells.items():
        if len(column) != len(rows) or (isinstance(column, dict) and set(column) != set(rows)):
            raise RowError(f"the column {quoted(name)} has other rows than the questions have")
    return [{**columns, **{name: column[row] for name, column in cells.items()}} for row in rows]


def _with_context_settled(row: QuestionRow, text: Any) -> QuestionRow:
    """Returns a paragraph's row with the longer of its `document` and `text` fields as the context.

    A paragraph has no answer of its own, so its `text` cannot be an answer.
    """
    if isinstance(text, str) and len(text) > len(as_text(row.context) or ""):
        return row._replace(context=text, title=row.title or row.context)
    return row


def with_contexts_settled(rows: list[QuestionRow]) -> list[QuestionRow]:
    """Returns the rows with `text` as their context, if the file's `document` fields look like document names.

    Otherwise `document` stays the context and `text` the answer. One decision is made for the whole file.
    """
    pairs = [
        (as_text(row.context) or "", (as_text(row.fields["answer"]) or "").strip())
        for row in rows
        if row.context_may_be_a_name and row.fields
    ]
    pairs = [(name, text) for name, text in pairs if text]
    are_names = (
        all(len(name.split()) <= 1 for name, _ in pairs) or sum(len(text) - len(name) for name, text in pairs) > 0
    )
    if not pairs or not are_names or any(text in name for name, text in pairs):
        return rows
    return [
        row._replace(
            context=row.fields["answer"],
            title=row.title or row.context,
            fields={name: value for name, value in row.fields.items() if name != "answer"},
        )
        if row.context_may_be_a_name and row.fields
        else row
        for row in rows
    ]
