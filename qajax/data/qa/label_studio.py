"""Reads Label Studio's JSON export, in which each task has its `data` and a list of `annotations`."""

from collections.abc import Mapping
from typing import Any

from qajax.data.formats.columns import RowError, plain_name
from qajax.data.qa.annotations import ANSWERABLE_IF
from qajax.data.qa.field_names import known_keys, named_fields
from qajax.errors import quoted


def is_task(record: Mapping[str, Any]) -> bool:
    if not isinstance(record.get("data"), dict) or "question" in named_fields(record):
        return False
    return (
        "annotations" in record
        or "completions" in record
        or isinstance(named_fields(record["data"]).get("question"), str)
    )


def task_fields(task: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Returns the task as the fields of a flat row, and a note for each result that is not read.

    A task without a finished annotation is unlabelled, unless it was imported with a label. A task's `predictions`
    come from a model, and are never used as labels.
    """
    listed = task.get("annotations", task.get("completions")) or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise RowError('"annotations" is not a list of objects')
    annotations = [each for each in listed if not (each.get("was_cancelled") or each.get("skipped"))]
    if not all(isinstance(each.get("result"), list) for each in annotations):
        raise RowError('an annotation has no list called "result"')
    results = [result for each in annotations for result in each["result"]]

    data = task["data"]
    if len(typed := {text for result in results for text in _typed(result, "question")}) > 1:
        raise RowError("its annotations ask several questions, and a task can hold only one")
    if typed and "question" not in named_fields(data):
        data = {**data, "question": typed.pop()}
    fields = {"id": task.get("id"), **named_fields(data)}
    if not annotations:
        return {**fields, "is_annotated": False}, ()

    # A label that was imported with the task is only a suggestion, which the annotations replace.
    fields = {name: fields[name] for name in ("id", "title", "question", "context") if name in fields}
    answers: list[dict[str, Any]] = []
    flags: dict[str, Any] = {}
    unread = []
    has_answer_label = any("answer" in _labels(result) for result in results)
    for result in results:
        if (span := _span(result, fields.get("context"))) and (not has_answer_label or "answer" in _labels(result)):
            answers.append(span)
        elif texts := _typed(result, "answer", "answers"):
            answers += [{"text": text} for text in texts]
        elif flag := _flag(result):
            flags |= flag
        elif not _typed(result, "question"):
            unread.append(quoted(result.get("from_name") if isinstance(result, dict) else result))
    if unread and not answers and not flags:
        raise RowError(f"its annotation {unread[0]} is neither a span of text nor a choice such as Unanswerable")
    if answers and len(annotations) > 1:
        flags = {}  # Annotators may disagree, and one annotator's answer overrides another's unanswerable flag.
    return {**fields, **flags, "answers": answers}, tuple(f"a result of {name} is not read" for name in unread)


def _span(result: Any, context: Any) -> dict[str, Any] | None:
    """Returns the text and start offset of a result that selects a span, or None for any other result."""
    match result:
        case {"value": {"start": start, "text": str(text)} as value}:
            if isinstance(context, str) and text not in context:
                text = text.replace("\\n", "\n")  # Label Studio escapes a line break within a selection.
            # A selection in HTML has `startOffset`, and its `start` is an XPath instead of an offset.
            return {"text": text, "start": start if "startOffset" not in value else None}
        case {"value": {"start": int(start), "end": int(end)}} if isinstance(context, str):
            # Without the text there is nothing to check the offsets against. The browser counts UTF-16 units.
            units = context.encode("utf-16-le", "surrogatepass")
            before, text = (
                part.decode("utf-16-le", "replace") for part in (units[: 2 * start], units[2 * start : 2 * end])
            )
            return {"text": text, "start": len(before)}
    return None


def _labels(result: Any) -> list[str]:
    match result:
        case {"value": {"labels": list(labels)}}:
            return [*map(plain_name, labels)]
    return []


def _typed(result: Any, *fields: str) -> list[str]:
    """Returns the texts typed into a text area, if the area's name is an accepted name of one of `fields`."""
    match result:
        case {"from_name": str(name), "value": {"text": list(texts)}} if known_keys((name,)).keys() & fields:
            return [text for text in texts if isinstance(text, str)]
    return []


def _flag(result: Any) -> dict[str, Any]:
    """Returns the answerability flag that a choice sets, as a dict of fields, or an empty dict.

    Either the choice has a name such as Unanswerable, or it is a yes or no in a control that has such a name.
    """
    match result:
        case {"from_name": str(name), "value": {"choices": [str(choice)]}}:
            for fields in (named_fields({choice: True}), named_fields({name: choice})):
                if fields.keys() & ANSWERABLE_IF:
                    return fields
    return {}
