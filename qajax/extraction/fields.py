"""Defines `Field`, which is one column of a table, and reads a user's list of them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from qajax.data.formats.cells import as_flag, as_text, is_blank
from qajax.data.formats.columns import RowError, located, plain_name
from qajax.data.formats.named_columns import Columns, rows_of
from qajax.data.formats.tables import Record
from qajax.data.qa.same_text import comparable
from qajax.errors import QajaxError, fault_list, quoted
from qajax.files.reading import PathLike

FieldType = Literal["value", "clause", "date", "amount", "presence"]

MOST_FIELDS, LONGEST_NAME, LONGEST_QUESTION = 500, 200, 2000

_COLUMNS = Columns(
    {
        "name": ("name", "fieldname", "field", "columnname", "column"),
        "question": ("question", "questions", "query", "prompt"),
        "type": ("type", "fieldtype", "answertype", "datatype", "kind"),
        "several": ("several", "severalvalues", "multiple", "multiplevalues", "multi", "many"),
    },
    needed=("name", "question"),
)
_SPELLINGS: dict[FieldType, str] = {
    "value": "value short shortvalue shorttext shortanswer name",
    "clause": "clause sentence passage paragraph long longtext longanswer",
    "date": "date",
    "amount": "amount money currency number numeric price sum integer decimal",
    "presence": "presence present presentabsent presentorabsent",
}
_TYPES: dict[str, FieldType | None] = {
    # "Text" says neither that the quote is short nor that it is long.
    **dict.fromkeys(("auto", "text", "string")),
    **{word: kind for kind, words in _SPELLINGS.items() for word in words.split()},
}
_ANSWERS = ("yesno", "yesorno", "yn", "truefalse", "boolean", "bool", "flag")
_COUNTS = dict.fromkeys(("several", "multiple", "many", "all", "list", "x"), True) | {"one": False, "single": False}


@dataclass(frozen=True)
class Field:
    """A question that is asked of every document, and the name of its column."""

    name: str
    question: str
    type: FieldType | None = None
    """What is quoted. Without a type, labels decide between a short value and a clause, or else the answer does."""
    several: bool | None = None
    """Whether a cell may hold several values. If it is None, labels decide, and without labels a cell has one."""

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise QajaxError(f"The field {quoted(self.name)} {fault}.")

    def _fault(self) -> str | None:
        for part, text, limit in (("name", self.name, LONGEST_NAME), ("question", self.question, LONGEST_QUESTION)):
            if not isinstance(text, str):
                return f"needs text as its {part}, not {quoted(text)}"
            if len(text) > limit:
                return f"has a {part} of {len(text):,} characters, and the limit is {limit:,}"
            if not comparable(text):
                return f"has no {part}"
        if self.type is not None and self.type not in get_args(FieldType):
            return f"has the unknown type {quoted(self.type)}. The types are {', '.join(get_args(FieldType))}"
        if self.several is not None and not isinstance(self.several, bool):
            return f'needs yes or no (True or False) under "several", not {quoted(self.several)}'
        return None


Fields = PathLike | Mapping[str, str] | Sequence[Field]
"""A file of fields, a dict of questions by name, or a list of `Field`."""


def read_fields(fields: Fields) -> list[Field]:
    """Returns the fields in order. All that is wrong with them is reported in one error."""
    source, records = _records(fields)
    if len(records) > MOST_FIELDS:
        raise QajaxError(f"{source}: has {len(records):,} fields, and the limit is {MOST_FIELDS}.")
    found: dict[str, tuple[Field, str]] = {}
    faults = []
    for place, value, fault in records:
        try:
            if fault:
                raise RowError(fault)
            field = value if isinstance(value, Field) else _field(value)
            # Labels and a table's headings are matched to names loosely, so two names must differ by more than that.
            if (key := comparable(field.name)) in found:
                raise RowError(f"the name {quoted(field.name)} is already that of {found[key][1]}")
            found[key] = field, place
        except (RowError, QajaxError) as error:
            cause = str(error)
            faults.append(f"{located(place)}: {cause[0].lower()}{cause[1:]}{'' if cause[-1] in '.?' else '.'}")
    if faults:
        raise QajaxError(fault_list(source, faults))
    if not found:
        raise QajaxError(f"{source}: holds no fields.")
    return [field for field, _ in found.values()]


def _records(fields: Any) -> tuple[str, list[Record]]:
    """Returns the name of the source for messages, and a record for each field."""
    if isinstance(fields, str | os.PathLike):
        match records := rows_of(fields, _COLUMNS):
            case [Record("", dict(fields_by_name), "")] if not _COLUMNS.fit(fields_by_name):
                records = _by_name(fields_by_name)
        return os.fsdecode(fields), records
    if isinstance(fields, Mapping):
        return "the given fields", _by_name(fields)
    if not isinstance(fields, Iterable) or isinstance(fields, bytes) or hasattr(fields, "columns"):
        raise QajaxError(
            f"The fields must be a path, a dict of questions by name or a list of Field, not {quoted(fields)}."
        )
    return "the given fields", [Record(f"item {index}", each) for index, each in enumerate(fields)]


def _by_name(fields: Mapping[Any, Any]) -> list[Record]:
    return [
        Record(f"key {quoted(name)}", {"name": name, **(each if isinstance(each, Mapping) else {"question": each})})
        for name, each in fields.items()
    ]


def _field(row: Any) -> Field:
    cells = _COLUMNS.cells(row)
    name, question = (
        " ".join(text.split()) if (text := as_text(cells[key])) else cells[key] for key in _COLUMNS.needed
    )
    kind, several = (None if is_blank(cells.get(key)) else cells[key] for key in ("type", "several"))
    if kind is not None:
        if (spelled := plain_name(kind)) in _ANSWERS:
            raise RowError(
                f"the type {quoted(kind)} asks for a yes or no, and qajax only quotes. Use clause, or presence to see "
                "whether a document speaks of it at all"
            )
        kind = _TYPES.get(spelled, _TYPES.get(spelled.removesuffix("s"), kind))
    if several is not None:
        several = flag if (flag := as_flag(several)) is not None else _COUNTS.get(plain_name(several), several)
    return Field(name, question, kind, several)
