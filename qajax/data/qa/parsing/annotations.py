"""Reads the fields that describe a row's label: whether the question is answerable, and whether it was annotated."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from qajax.data.formats.cells import as_flag, as_list, is_blank, parsed_cell
from qajax.data.formats.columns import RowError, plain_name
from qajax.errors import quoted

ANSWERABLE_IF = {"is_impossible": False, "no_answer": False, "answerable": True, "has_answer": True}
"""Maps each answerability flag to the value that it has when the question is answerable."""

_UNFINISHED = ("pending", "todo", "skipped", "unannotated", "unlabelled", "unlabeled", "notstarted")
_FINISHED = (
    *("done", "complete", "completed", "finished", "final", "submitted", "annotated", "labelled", "labeled"),
    *("reviewed", "checked", "verified", "validated", "approved", "accepted", "unanswerable", "noanswer"),
)
_SIGNATURES = frozenset({"annotator", "annotated_by", "annotation_id"})


class Flag(NamedTuple):
    """What one flag field, such as `is_impossible`, says about whether a question is answerable."""

    field: str
    is_answerable: bool

    def __str__(self) -> str:
        return f'"{self.field}" is {str(self.is_answerable == ANSWERABLE_IF[self.field]).lower()}'


def read_flag(fields: Mapping[str, Any]) -> Flag | None:
    """Returns the row's answerability flag, or None if none is filled in. Flags that disagree are an error."""
    flags = []
    for field, meaning in ANSWERABLE_IF.items():
        if field in fields and not is_blank(fields[field]):
            if (value := as_flag(fields[field])) is None:
                raise RowError(f'"{field}" must be true or false, not {quoted(fields[field])}')
            flags.append(Flag(field, value == meaning))
    if contrary := next((flag for flag in flags if flag.is_answerable != flags[0].is_answerable), None):
        raise RowError(f"{flags[0]}, yet {contrary}")
    return flags[0] if flags else None


class AnnotationConventions(NamedTuple):
    """How a file as a whole records which of its rows have been annotated.

    A question without an answer has the same empty cell as one that nobody has reached. Its position says nothing,
    because people skip rows and sort sheets, so only columns such as `status` tell the two apart.
    """

    names_annotators: bool
    has_answers: bool
    flags_unanswerable: bool

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        """Infers the file's conventions from all of its rows."""
        rows = list(rows)
        has_answers = any(map(_has_answer_cell, rows))
        flags_unanswerable = any(
            as_flag(row[field]) is (not ANSWERABLE_IF[field]) for row in rows for field in row.keys() & ANSWERABLE_IF
        )
        # An annotator column that is blank even in the rows with answers is unused, so its blanks mean nothing.
        return cls(any(map(has_annotator, rows)) or not has_answers, has_answers, flags_unanswerable)

    def is_unfinished(self, fields: Mapping[str, Any]) -> bool:
        """Says whether a row that has neither an answer nor a flag shows that it is still waiting for its label."""
        if self.flags_unanswerable and fields.keys() & ANSWERABLE_IF:
            return True
        if as_flag(fields.get("is_annotated")) is False or plain_name(fields.get("status")) in _UNFINISHED:
            return True
        return self.names_annotators and bool(fields.keys() & _SIGNATURES) and not has_annotator(fields)

    def is_finished(self, fields: Mapping[str, Any]) -> bool:
        """Says whether a row shows that someone has looked for its answer."""
        if as_flag(fields.get("is_annotated")) or plain_name(fields.get("status")) in _FINISHED:
            return True
        # A name in `annotator` may only say whose job the row is.
        return not all(is_blank(fields.get(name)) for name in _SIGNATURES - {"annotator"})

    def found_no_answer(self, fields: Mapping[str, Any]) -> bool:
        """Says whether a row without an answer field was annotated as unanswerable.

        Label Studio's short JSON export omits the answer field where an annotator marked nothing.
        """
        return self.has_answers and not is_blank(fields.get("annotation_id")) and not self.is_unfinished(fields)


def has_annotator(fields: Mapping[str, Any]) -> bool:
    """Says whether the row names its annotator or its annotation."""
    return any(not is_blank(fields[name]) for name in _SIGNATURES if name in fields)


def _has_answer_cell(fields: Mapping[str, Any]) -> bool:
    """Says whether the row has an answer. An empty list, or an answer with blank text, does not count."""
    answers = as_list(parsed_cell(fields.get("answer", fields.get("answers"))))
    texts = (answer.get("text", answer) if isinstance(answer, dict) else answer for answer in answers)
    return not all(is_blank(text) for each in texts for text in as_list(each))
