"""Reads a record of Label Studio, Prodigy, doccano or Argilla as a `Task`, which has the same form for every tool.

This module knows where each tool keeps its annotations, and which of them are finished. What a model has suggested is
never among them. `tool_labels.py` decides what the annotations mean.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from qajax.data.formats.cells import as_list, by_item, is_blank, parsed_cell
from qajax.data.formats.columns import RowError
from qajax.data.qa.parsing.annotations import ANSWERABLE_IF
from qajax.data.qa.parsing.field_names import context_may_be_a_name, known_keys, named_fields
from qajax.data.qa.parsing.tool_spans import Span, as_span

_PRODIGY_TEXTS = ("question_answer", "user_input")
_DOCCANO_KEYS = ("label", "labels", "entities", "annotations", "cats")
_NOT_LABELS = ("id", "title", "question", "context", "annotator", "annotation_id")
_UNCONFIRMED = (
    "no span is marked, and a doccano export does not say whether anyone has looked for one. "
    'Where there is none, mark any word with a label called "No answer"'
)
_BINARY = "no span is marked, and this interface cannot mark one. Annotate the text with a manual interface"
_MAYBE_DRAFT = (
    "the record is pending, and this export does not say whether its responses are drafts. "
    "Export with flatten=True, which gives each response's status"
)


class Mark(NamedTuple):
    """One thing that an annotator did, such as selecting a span, typing a text or making a choice."""

    control: str
    """The name of the part of the annotation form that was used."""
    value: Any
    """A `Span`, a text, an empty list if the control was left empty, or any value that qajax does not read."""
    is_choice: bool = False


class Task(NamedTuple):
    """What annotators were shown, and the marks of each annotator who finished with it."""

    fields: dict[str, Any]
    annotations: list[list[Mark]]
    characters: str = "code points"
    """The unit in which the tool usually counts offsets."""
    doubt: str = ""
    """Why the lack of an answer proves nothing in this task, or "" if a finished annotation without one means none."""
    may_repeat: bool = False
    """Whether the tool saves the task once for each annotator."""


def task_in(record: Mapping[str, Any]) -> Task | None:
    """Returns the record as a task, or None if it is not from an annotation tool."""
    for read in (_label_studio, _label_studio_flat, _prodigy, _argilla, _doccano):
        if task := read(record):
            return _with_typed_question(task)
    return None


def _label_studio(record: Mapping[str, Any]) -> Task | None:
    if not isinstance(data := record.get("data"), dict) or "question" in named_fields(record):
        return None
    if not record.keys() & {"annotations", "completions"} and not isinstance(named_fields(data).get("question"), str):
        return None
    listed = _objects(record.get("annotations", record.get("completions")), "annotations")
    finished = [each for each in listed if not (each.get("was_cancelled") or each.get("skipped"))]
    if not all(isinstance(each.get("result"), list) for each in finished):
        raise RowError('an annotation has no list called "result"')
    annotations = [
        [mark for result in _objects(each["result"], "result") for mark in _result(result)] for each in finished
    ]
    return Task({"id": record.get("id"), **_shown(data)}, annotations)


def _result(result: Mapping[str, Any]) -> list[Mark]:
    """Returns the marks in one of Label Studio's results, which may attach a text or a choice to a span."""
    control, value = str(result.get("from_name")), result.get("value")
    marks = [Mark(control, span)] if (span := as_span(value)) else []
    match value:
        case {"text": list(texts)}:
            marks += [Mark(control, text) for text in texts]
        case {"choices": list(choices)}:
            marks += [Mark(control, choice, is_choice=True) for choice in choices]
    return marks or [Mark(control, value)]


def _label_studio_flat(record: Mapping[str, Any]) -> Task | None:
    """Reads a row of the JSON-MIN or CSV export, which has a column for each control beside the task's own."""
    if "annotation_id" not in record and "annotator" not in record:
        return None
    cells = [(name, each) for name, cell in record.items() for each in as_list(parsed_cell(cell))]
    marks = [Mark(name, span) for name, each in cells if (span := as_span(each)) and "labels" in each]
    if not marks and ("question" in named_fields(record) or "annotation_id" not in record):
        return None  # It is an ordinary row, whose answer is typed or empty.
    fields = _shown(record)
    marks += [Mark(name, fields[name]) for name in ANSWERABLE_IF if not is_blank(fields.get(name))]
    return Task(fields, [marks] if marks or not is_blank(record["annotation_id"]) else [])


def _prodigy(record: Mapping[str, Any]) -> Task | None:
    """Reads a task whose `answer` is the button that was pressed. A rejected span does not say what is right."""
    if record.get("answer") not in ("accept", "reject", "ignore"):
        return None
    if not record.keys() & {"spans", "tokens", "_task_hash", "_input_hash", "_view_id"}:
        return None
    spans, can_select = _objects(record.get("spans"), "spans"), bool(record.keys() & {"spans", "tokens"})
    # A span has a verdict of its own after binary annotations have been merged.
    marks = [Mark("spans", as_span(span) or span) for span in spans if span.get("answer", "accept") == "accept"]
    is_accepted = record["answer"] == "accept" and bool(marks or not spans)
    marks += [Mark("accept", choice, is_choice=True) for choice in as_list(record.get("accept") or [])]
    # Beside spans, a text box is more likely to hold a comment than the answer.
    marks += [Mark(name if can_select else "answer", record[name]) for name in _PRODIGY_TEXTS if record.get(name)]
    if not marks and not can_select and "user_input" not in record:
        marks = [Mark("accept", True)]  # There was no way to give an answer, so accepting does not mean there is none.
    fields = _shown({key: value for key, value in record.items() if key != "answer"}, "text", record.get("meta"))
    doubt = _BINARY if is_accepted and record.get("_view_id") in ("ner", "spans") else ""
    return Task(without_label(fields), [marks] if is_accepted else [], doubt=doubt, may_repeat=True)


def _doccano(record: Mapping[str, Any]) -> Task | None:
    """Reads a text with a list of spans. Each release and kind of project has its own name for the list."""
    key = "text" if "text" in record else "data"
    if not isinstance(record.get(key), str):
        return None
    lists = {name: record[name] for name in _DOCCANO_KEYS if isinstance(record.get(name), list)}
    marks = [mark for name, values in lists.items() if values for mark in _marks(name, values)]
    if not lists or record.keys() & {"qas", "questions"}:
        return None
    fields = _shown(record, key, record.get("meta", record.get("metadata")))
    has_other_labels = marks and not any(isinstance(mark.value, Span) for mark in marks)
    if "Comments" not in record and (has_other_labels or fields.keys() & {"answer", "answers"}):
        return None
    return Task(fields, [marks] if marks else [], "UTF-16 units", _UNCONFIRMED, may_repeat=True)


def _argilla(record: Mapping[str, Any]) -> Task | None:
    is_nested = isinstance(record.get("fields"), dict) and "responses" in record
    if not (names := _argilla_questions(tuple(record))) and not is_nested:
        return None
    by_user: dict[str, list[Mark]] = defaultdict(list)
    doubt = ""
    for name, response in _nested_responses(record["responses"]) if is_nested else _flat_responses(record, names):
        if not response.get("status") and record.get("status") in ("pending", "discarded"):
            doubt = _MAYBE_DRAFT
        elif (response.get("status") or "submitted") == "submitted" and response.get("value") is not None:
            by_user[str(response.get("user_id"))] += _marks(name, by_item(response["value"]))
    shown = record["fields"] if is_nested else {key: value for key, value in record.items() if key not in names}
    fields = {"id": record.get("id") or record.get("external_id"), **_shown(shown, metadata=record.get("metadata"))}
    return Task(without_label(fields), list(by_user.values()), "UTF-16 units", "" if by_user else doubt)


@lru_cache(maxsize=256)
def _argilla_questions(keys: tuple[Any, ...]) -> list[str]:
    """Returns the names of the form's questions, from columns such as `answer.responses` and `answer-suggestion`."""
    suffixes = (".responses", "-suggestion") if "external_id" in keys else (".responses",)
    return [key.removesuffix(suffix) for key in map(str, keys) for suffix in suffixes if key.endswith(suffix)]


def _nested_responses(responses: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each response with its question's name. Argilla 2 lists them by question, and Argilla 1 by user."""
    if isinstance(responses, dict):
        yield from ((name, each) for name, listed in responses.items() for each in _objects(listed, "responses"))
        return
    for each in _objects(responses, "responses"):
        if not isinstance(values := each.get("values") or {}, dict):
            raise RowError('the "values" of a response are not an object')
        yield from ((name, each | value) for name, value in values.items() if isinstance(value, dict))


def _flat_responses(record: Mapping[str, Any], names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each response with its question's name. Argilla 2 has a column for each part, and Argilla 1 has one."""
    for name in names:
        columns = {"value": "responses", "user_id": "responses.users", "status": "responses.status"}
        parts = {part: parsed_cell(record.get(f"{name}.{column}")) for part, column in columns.items()}
        parts = {part: listed for part, listed in parts.items() if not is_blank(listed)}
        responses = parts if f"{name}-suggestion" not in record else parsed_cell(record.get(name))
        yield from ((name, each) for each in _objects(by_item(responses), name))


def _objects(value: Any, name: str) -> list[dict[str, Any]]:
    if is_blank(value):
        return []
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise RowError(f'"{name}" is not a list of objects')
    return value


def _marks(control: str, values: Any) -> list[Mark]:
    return [Mark(control, as_span(each) or each) for each in as_list(values)] or [Mark(control, [])]


def _shown(data: Mapping[str, Any], text_key: str = "", metadata: Any = None) -> dict[str, Any]:
    """Returns a task's fields. The spans are in `data[text_key]` if a key is given, whatever else is called a context.

    The question and the title may be in `metadata` instead.
    """
    pairs = metadata.items() if isinstance(metadata, dict) else ()
    extra = {field: value for key, value in pairs for field in known_keys((key,))}
    # "text" is read as the context only beside a question, which a task need not have.
    data = data if "question" in named_fields(data) else {**data, "question": extra.get("question")}
    fields = named_fields(data)
    if context_may_be_a_name(data) and len(str(fields["answer"])) > len(str(fields["context"])):
        fields = {"title": fields["context"], **fields}
        fields["context"] = fields.pop("answer")
    if text_key in data:
        fields["context"] = data[text_key]
    return {"title": extra.get("title"), **fields}


def without_label(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields without any label that was imported with the task, which only an annotator can confirm."""
    return {name: fields[name] for name in _NOT_LABELS if name in fields}


def _with_typed_question(task: Task) -> Task:
    """Returns the task with the question that an annotator typed, unless the task came with one."""

    def is_question(mark: Mark) -> bool:
        return isinstance(mark.value, str) and not mark.is_choice and "question" in known_keys((mark.control,))

    typed = {mark.value for marks in task.annotations for mark in marks if is_question(mark)}
    if len(typed) > 1:
        raise RowError("its annotations ask several questions, and a task can hold only one")
    return task._replace(
        fields=task.fields | {"question": task.fields.get("question") or next(iter(typed), None)},
        annotations=[[mark for mark in marks if not is_question(mark)] for marks in task.annotations],
    )
