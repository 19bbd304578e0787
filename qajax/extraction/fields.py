"""Defines `Field`, which is one column of a table, and reads a user's list of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from qajax.files.reading import PathLike

FieldType = Literal["value", "clause", "date", "amount", "presence"]


@dataclass(frozen=True)
class Field:
    """A question that is asked of every document, and the name of its column."""

    name: str
    question: str
    type: FieldType | None = None
    """What is quoted. Without a type, labels decide between a short value and a clause, or else the answer does."""
    several: bool | None = None
    """Whether a cell may hold several values. If it is None, labels decide, and without labels a cell has one."""


Fields = PathLike | Mapping[str, str] | Sequence[Field]
"""A file of fields, a dict of questions by name, or a list of `Field`."""


def read_fields(fields: Fields) -> list[Field]:
    if isinstance(fields, Mapping):
        return [Field(*each) for each in fields.items()]
    assert isinstance(fields, list | tuple)
    return list(fields)
