"""Finding the questions in parsed data: nested as in SQuAD or MRQA, flat, or anything between."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from qajax.data.field_names import RowError, named_fields
from qajax.data.rows import Row
from qajax.errors import first_few, quoted

_DEEPEST = 6


def rows_in(node: Any, parent: Row, depth: int = 0) -> Iterator[Row]:
    """`parent` has the node's place, and the title and context that it inherits."""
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


def _rows_in_record(record: Mapping[str, Any], parent: Row, depth: int) -> Iterator[Row]:
    fields = named_fields(record)
    if depth == 0 and isinstance(fields.get("question"), list | dict):
        yield from rows_in(_by_row(record, fields["question"]), parent, depth + 1)
        return
    row = parent._replace(title=parent.title or fields.get("title"), context=fields.get("context", parent.context))
    present = [name for name in ("qas", "paragraphs", "data") if name in fields]
    nested = max(present, key=lambda name: isinstance(fields[name], list), default=None)
    if "question" in fields:
        yield row._replace(fields=fields, repairs=_left_out(fields) + _unread(tuple(record)))
    elif nested:
        if not isinstance(fields[nested], list):
            raise RowError(f'"{nested}" is not a list')
        if nested == "data":
            row = row._replace(title=None)  # That of the data set, not of an article.
        if nested == "paragraphs":
            row = row._replace(untitled_article=row.place or "the file")
        if nested == "qas" and not fields[nested]:
            yield row
        for index, item in enumerate(fields[nested]):
            separator = ", " if row.place.startswith(("line", "row")) else "."
            place = f"{row.place}{separator if row.place else ''}{nested}[{index}]"
            is_bare_question = nested == "qas" and isinstance(item, str)
            yield from rows_in({"question": item} if is_bare_question else item, row._replace(place=place), depth + 1)
    elif set(record) != {"header"}:  # MRQA's first line.
        keys = first_few([*map(quoted, record)], limit=8) or "none"
        yield row._replace(
            fields=fields, fault=f'has no "question", "qas", "paragraphs" or "data"; its keys are {keys}'
        )


@lru_cache(maxsize=256)
def _unread(keys: tuple[Any, ...]) -> tuple[str, ...]:
    """A second answer in a field of its own would otherwise vanish."""
    is_an_answer = re.compile(r"(?i)(?:\w+[ _])?answers?[ _.]?(?:text)?[ _.]?\d+(?:[ _.]text)?").fullmatch
    return tuple(f"the field {quoted(key)} is not read" for key in keys if is_an_answer(str(key)))


def _by_row(columns: Mapping[str, Any], questions: list[Any] | dict[str, Any]) -> list[dict[str, Any]]:
    """A table saved by column: as lists, or as pandas does, keyed by row."""
    rows = list(questions) if isinstance(questions, dict) else range(len(questions))
    cells: dict[str, Any] = {name: column for name, column in columns.items() if isinstance(column, type(questions))}
    for name, column in cells.items():
        if len(column) != len(rows) or (isinstance(column, dict) and set(column) != set(rows)):
            raise RowError(f"the column {quoted(name)} has other rows than the questions have")
    return [{**columns, **{name: column[row] for name, column in cells.items()}} for row in rows]


def _left_out(fields: Mapping[str, Any]) -> tuple[str, ...]:
    """MRQA also accepts wordings that are nowhere in the context. A gold answer here is always a span."""
    match fields:
        case {"answers": list(accepted), "detected_answers": list(detected)}:
            texts = [each.get("text") for each in detected if isinstance(each, dict)]
        case {"answers": list(accepted), "detected_answers": {"text": list(texts)}}:
            pass
        case _:
            return ()
    return ("answers without a span left out",) if any(text not in texts for text in accepted) else ()
