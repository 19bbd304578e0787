"""Data sets with the Hub's SQuAD columns, through `datasets`."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from qajax.data.questions import QuestionSet, Row, collect
from qajax.errors import QajaxError, first_line

_SPEC = re.compile(r"hf:(?P<name>[^:]+)(?::(?P<config>[^:\[]+))?:(?P<split>[^:@\[]+(\[.*\])?)(?:@(?P<revision>.+))?")
_REQUIRED_COLUMNS = ("id", "question", "context")


def read_hub(spec: str) -> QuestionSet:
    parts = _SPEC.fullmatch(spec)
    if not parts:
        raise QajaxError(f"{spec}: expected hf:NAME[:CONFIG]:SPLIT[@REVISION], as in hf:rajpurkar/squad_v2:train.")

    import datasets  # Takes seconds, and only Hub data needs it.

    try:
        table = datasets.load_dataset(parts["name"], parts["config"], split=parts["split"], revision=parts["revision"])
    except Exception as error:  # Network, Arrow and `datasets` errors share no narrower base.
        raise QajaxError(f"{spec}: the data set cannot be loaded: {first_line(error)}") from error
    missing = [column for column in _REQUIRED_COLUMNS if column not in table.column_names]
    if missing:
        raise QajaxError(f"{spec}: no column {missing[0]!r}. Its columns are {', '.join(table.column_names)}.")
    return collect(spec, _rows(table))


def _rows(table: Iterable[dict[str, Any]]) -> Iterator[Row]:
    # Every row brings its own copy of its context; keep one.
    contexts: dict[str, str] = {}
    for index, fields in enumerate(table):
        context = fields["context"]
        if isinstance(context, str):
            context = contexts.setdefault(context, context)
        fields["answers"] = _as_list(fields.get("answers"))
        yield Row(f"row {index}", fields.get("title"), context, fields)


def _as_list(answers: Any) -> Any:
    """The Hub stores a dict of lists. Anything else is passed on for the common checks to judge."""
    match answers:
        case {"text": list(texts), "answer_start": list(starts)}:
            return [{"text": text, "answer_start": start} for text, start in zip_longest(texts, starts)]
    return answers
