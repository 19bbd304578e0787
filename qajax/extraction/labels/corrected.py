"""Reads labels from a table that `extract` wrote and a person has reviewed."""

from qajax.data.formats.columns import RowError
from qajax.documents.document import Document, Span
from qajax.errors import quoted
from qajax.extraction.fields import Field
from qajax.extraction.labels.collector import Collector
from qajax.extraction.labels.rows import stated_presence
from qajax.extraction.tables import Entry, read_table, version_of

HOW_TO_REVIEW = (
    'No cell is reviewed. Correct a cell, or type x under a row\'s "reviewed" to confirm all of it, and save the file. '
    'In JSON Lines, set "reviewed" to true.'
)
_IF_MOVED = ". If it was moved, run extract on its new place first"


def collect_table(path: str, labels: Collector) -> None:
    for entry in read_table(path) or ():
        if not entry.cell.reviewed or entry.cell.status == "unreadable":
            continue
        # A field may have been renamed since, and is then known by its question.
        fields = labels.fields_called(entry.field.name, entry.field.question)
        row = f"row {quoted(entry.source)}"
        if fields and (document := labels.document_at(str(entry.path or entry.source), row, _IF_MOVED)):
            for field in fields:
                place = f"{row}, field {quoted(entry.field.name)}"
                try:
                    labels.add(document, field, _spans(entry, field, document), place)
                except RowError as error:
                    labels.spoil(document, field, place, error)


def _spans(entry: Entry, field: Field, document: Document) -> list[Span]:
    version = version_of(document)
    is_known = entry.method is not None  # Another program's cells may have no question.
    if entry.version not in (None, version):
        raise RowError(f"the document has changed since its review. {_again(entry.changed_to == version)}")
    if is_known and entry.asked_as(field).reworded_to:
        raise RowError(f"it answers {quoted(entry.field.question)}. {_again(entry.reworded_to == field.question)}")
    whole, values = (0, len(document.text)), entry.cell.values
    if not values:
        return [whole] * (entry.cell.status == "found")
    is_typed = len(values) == 1 and values[0].start is None
    if is_typed and (is_present := stated_presence(entry.field, values[0].text)) is not None:
        return [whole] * is_present
    values = entry.placed_in(document).cell.values
    if lost := [value.text for value in values if not value.span]:
        raise RowError(f"the quote {quoted(lost[0])} is not in the document. Copy it from what `qajax text` prints")
    return [value.span for value in values if value.span]


def _again(is_marked: bool) -> str:
    return (
        "Check the cell, and mark it again" if is_marked else "Run extract, and then check the cell and mark it again"
    )
