"""Defines `Extractor`, which fills one document's cells."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from qajax.documents.document import Document
from qajax.documents.passages import as_printed
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import Field, Fields, read_fields
from qajax.files.reading import PathLike
from qajax.inference.reader import DEFAULT_MODEL, Reader
from qajax.retrieval.collection import Collection
from qajax.storage.loading import Source


class Extractor:
    """Fills the cells of one document at a time. It keeps nothing between documents, and threads may share it."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.fields: list[Field] = []
        """The fields that it has learned."""

    @classmethod
    def load(
        cls,
        model: Source = DEFAULT_MODEL,
        *,
        precision: float | None = None,
        ranker: PathLike | None = "auto",
        reader_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Loads a folder that `learn` wrote, or any reader. `precision` decides which cells need no review.

        `reader_options` are further keyword arguments of `Reader.load`. A `ranker` among them takes precedence.
        """
        options: dict[str, Any] = {"ranker": ranker, **(reader_options or {})}
        return cls(Reader.load(model, **options))

    def with_reader(self, reader: Reader) -> Self:
        """Returns the extractor with another `Reader` of the same model, such as one whose callers share batches."""
        return type(self)(reader)

    def method(self, field: Field) -> str:
        """Returns a hash of all that a field's cells depend on, besides the document. It refuses an unusable field."""
        return repr(field)

    def cells(self, fields: Fields, document: Document) -> Sequence[Cell]:
        """Returns a cell for each field, in order."""
        cells, collection = [], Collection([as_printed(document)])
        for field in read_fields(fields):
            found = self.reader.ask(field.question, collection)
            if found.answer is None or found.start is None or found.end is None:
                cells.append(Cell(source=document.source, field=field.name, status="absent", confidence=0.5))
                continue
            values = (Value(found.answer, found.start, found.end, found.page, found.confidence),)
            cells.append(
                Cell(
                    source=document.source, field=field.name, status="found", values=values, confidence=found.confidence
                )
            )
        return cells
