"""Defines `Entry`, which is a cell with all that a table records of it, and `Table`, which each format implements."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from qajax.data.qa.same_text import comparable
from qajax.documents.document import Document
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import Field
from qajax.extraction.quotes import place_quote
from qajax.extraction.values import amount_in, date_in
from qajax.files.buckets.client import url_of

Key = tuple[str, str]
"""A cell's source and the name of its field."""

_CHANGED = "The document has changed since this cell was reviewed."
_REWORDED = "The question has changed since this cell was reviewed."


class EditError(Exception):
    """An edit of a table that cannot be understood. The message is a clause, to which the caller adds the place."""


def version_of(printed: Document) -> str:
    """Returns the hash by which a table knows a document's version. `printed` is what `as_printed` returns."""
    return hashlib.sha256(printed.text.encode()).hexdigest()[:16]


def said(cell: Cell) -> tuple[Any, ...]:
    """Returns the part of a cell that a correction changes, without the digits that another program may round."""
    stated = [each.value if isinstance(each.value, str | None) else f"{each.value:.10g}" for each in cell.values]
    return cell.status, [(each.text, each.start, each.end) for each in cell.values], stated


def typed_value(text: str, field: Field) -> Value:
    """Returns the value for words that a person typed, which have no place in the document yet."""
    stated = date_in(text) if field.type == "date" else amount_in(text) if field.type == "amount" else None
    return Value(text, None, None, None, 1.0, stated)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One cell of a table: what was extracted, from what and how, and what a person has made of it."""

    cell: Cell
    """The cell as it now stands, with any correction. It is a label only if `cell.reviewed`.

    A value that a person typed has None as its `start` and `end` until `extract` has found it in the document. A
    presence field that a person set to yes is "found", and may have no value.
    """
    extracted: Cell
    """The cell as the model filled it, with its candidates. Its offsets are into the document's `version`."""
    field: Field
    path: Path | None = None
    """Where the document is, even if it was moved with the table. It is None if the document was given as text."""
    version: str | None = None
    """The `version_of` the document that was read or reviewed, or None if that is not known."""
    method: str | None = None
    """The extractor's `method`. It is empty if that is not known, and None if another program wrote the cell."""
    changed_to: str | None = None
    """The document's present version, if `extract` has seen it change since the cell was reviewed."""
    reworded_to: str | None = None
    """The field's present question, if that has changed since the cell was reviewed."""

    def __post_init__(self) -> None:
        if self.extracted == self.cell:  # That holds for most cells, which then take half the memory.
            object.__setattr__(self, "extracted", self.cell)

    @property
    def source(self) -> str:
        """The name of the cell's row."""
        return self.cell.source or ""

    @property
    def key(self) -> Key:
        return self.source, self.field.name

    @property
    def asked(self) -> Field:
        """The field with its present question, which an earlier review may not have answered."""
        return replace(self.field, question=self.reworded_to) if self.reworded_to else self.field

    @property
    def typed(self) -> tuple[str, ...] | None:
        """The texts of a cell that a person corrected, or None if nobody did. An emptied cell has no texts."""
        if said(self.cell) == said(self.extracted):
            return None
        return tuple(value.text for value in self.cell.values)

    @property
    def is_outdated(self) -> bool:
        """Whether the review is of another version of the document, or answers another question."""
        return bool(self.changed_to or self.reworded_to)

    def asked_as(self, field: Field) -> Self:
        """Returns the entry in the column of `field`. If that has another question, a review must be made again."""
        is_reworded = comparable(field.question) != comparable(self.field.question)
        reworded_to = field.question if is_reworded and self.cell.reviewed else None
        cell, extracted = (replace(each, field=field.name) for each in (self.cell, self.extracted))
        if reworded_to or self.reworded_to:
            cause = _CHANGED if self.changed_to else _REWORDED if reworded_to else None
            cell = replace(cell, needs_review=bool(cause), cause=cause)
        field = replace(field, question=self.field.question) if is_reworded else field
        return replace(self, cell=cell, extracted=extracted, field=field, reworded_to=reworded_to)

    def moved(self, source: str, path: Path | None) -> Self:
        cell, extracted = (replace(each, source=source) for each in (self.cell, self.extracted))
        return replace(self, cell=cell, extracted=extracted, path=path)

    def confirmed(self) -> Self:
        """Returns the entry as reviewed, for the question and the version of the document that `extract` last saw."""
        if self.cell.status == "unreadable":
            return self
        if self.reworded_to:
            return replace(self, cell=replace(self.cell, cause=None), field=self.asked, reworded_to=None).confirmed()
        cell = replace(self.cell, reviewed=True, needs_review=False)
        if not self.changed_to:
            return replace(self, cell=cell)
        # The offsets are those of the earlier version, so they only say where to look first.
        lost = tuple(replace(value, end=None) for value in cell.values)
        cell = replace(cell, values=lost, cause=None, candidates=())
        extracted = replace(self.extracted, status="unreadable", values=(), candidates=())
        return replace(self, cell=cell, extracted=extracted, version=self.changed_to, changed_to=None)

    def corrected(self, values: Sequence[Value], is_present: bool = False) -> Self:
        """Returns the entry as reviewed, with other values. Without any it is absent, unless `is_present`."""
        status: Any = "found" if values or is_present else "absent"
        cell = replace(self.cell, status=status, values=tuple(values), confidence=1.0, calibrated=False, cause=None)
        return replace(self, cell=cell).confirmed()

    def withdrawn(self) -> Self:
        """Returns the entry without its review, so that the next run reads it again."""
        cell = replace(self.extracted, reviewed=False, needs_review=True)
        return replace(self, cell=cell, extracted=cell, method="", changed_to=None, reworded_to=None)

    def compared_with(self, version: str) -> Self:
        """Returns a reviewed entry, which is marked for review again if its document is now of another version."""
        if self.version not in (None, version):
            return replace(self, cell=replace(self.cell, needs_review=True, cause=_CHANGED), changed_to=version)
        cell = replace(self.cell, needs_review=False, cause=None) if self.changed_to else self.cell
        return replace(self, cell=cell, version=version, changed_to=None)

    def placed_in(self, printed: Document) -> Self:
        """Returns the entry with the offsets and the page of each typed value that stands in the document."""
        if self.changed_to:
            return self
        near = self.extracted.values[0].start if self.extracted.values else None
        values = tuple(_placed(value, self.field, printed, near) for value in self.cell.values)
        return replace(self, cell=replace(self.cell, values=values))


def _placed(value: Value, field: Field, printed: Document, near: int | None) -> Value:
    if value.span and printed.text[slice(*value.span)] == value.text:
        return replace(value, **printed.place_of(*value.span))
    if span := place_quote(printed.text, value.text, near if value.start is None else value.start):
        (start, end), text = span, printed.text[slice(*span)]
        stated = typed_value(text, field).value if value.value is None else value.value
        return replace(value, text=text, start=start, end=end, value=stated, **printed.place_of(start, end))
    return replace(value, start=None, end=None, page=None, part=None, ocr=False)


class Table(ABC):
    """A table as it was read from its file, or an empty one. It keeps what people have added to the file."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, (path if url_of(path) else path.resolve()).parent
        self.entries: list[Entry] = []
        self.noted: set[tuple[str, str | None]] = set()
        """The source and field of each cell that a person wrote a note on, with None for a row. These are kept."""
        self.faults: list[str] = []
        """The edits that cannot be understood, each with its place. Writing the table again would lose them."""
        self.notices: list[str] = []
        """The edits that have no effect, each with its place."""

    def follow_renames(self, fields: Sequence[Field]) -> None:
        """Moves the cells of each field that is no longer listed to a new field with its question, if there is one."""
        before, listed = {entry.field.name for entry in self.entries}, {field.name for field in fields}
        new = {comparable(field.question): field for field in fields if field.name not in before}
        followed: dict[str, Field] = {}
        for entry in self.entries:
            question = comparable(entry.asked.question)
            if entry.field.name not in listed and entry.field.name not in followed and question in new:
                followed[entry.field.name] = new.pop(question)
        # A note stays under the old name, where it was written.
        noted = [each.withdrawn() for each in self.entries if each.field.name in followed and each.key in self.noted]
        moved = (each.asked_as(field) if (field := followed.get(each.field.name)) else each for each in self.entries)
        self.entries = [*moved, *noted]

    @abstractmethod
    def read(self, content: bytes) -> None:
        """Fills the table from its file's content."""

    @abstractmethod
    def check(self, sources: Sequence[str], fields: Sequence[Field]) -> None:
        """Raises an error if the table could not hold these rows and columns."""

    @abstractmethod
    def write(self, file: BinaryIO, entries: Sequence[Entry], renamed: Mapping[str, str]) -> None:
        """Writes the table with `entries` in place of its own. `renamed` has the new source of each row that moved."""
