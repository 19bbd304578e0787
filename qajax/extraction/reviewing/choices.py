"""Turns the quotes that a reviewer chose in a document into a reviewed entry."""

from collections.abc import Sequence
from dataclasses import replace

from qajax.config import Config
from qajax.documents.document import Document
from qajax.errors import QajaxError, quoted
from qajax.extraction.cells import Value
from qajax.extraction.tables.entries import Entry, said, typed_value, version_of


class Quote(Config):
    text: str
    start: int | None
    """Its offset in code points. It is None for one of the cell's own values that is not in the document."""
    stated: str | None = None
    """The date or the amount as the reviewer typed it, where the quote alone is ambiguous."""


def as_offered(entry: Entry, printed: Document | None) -> Entry:
    """Returns an entry with its quotes where they now stand. What the model had said stays among the candidates."""
    others = (*entry.extracted.values, *entry.cell.candidates)
    if printed:
        placeable = replace(entry, changed_to=None)
        entry = replace(entry, cell=placeable.placed_in(printed).cell)
        placed = replace(placeable, cell=replace(entry.cell, values=others)).placed_in(printed).cell.values
        others = tuple(each for each in placed if each.span)
    chosen = {each.span for each in entry.cell.values}
    return replace(entry, cell=replace(entry.cell, candidates=tuple(one for one in others if one.span not in chosen)))


def as_chosen(entry: Entry, printed: Document | None, quotes: Sequence[Quote], is_present: bool) -> Entry:
    """Returns the entry as reviewed, with these quotes. Without any it is absent, unless `is_present`."""
    if entry.cell.status == "unreadable" and not printed:
        raise QajaxError("The document cannot be read, so its cells cannot be reviewed.")
    offered = as_offered(entry, printed).cell
    known = {(each.text, each.start): each for each in (*offered.candidates, *offered.values)}
    chosen = {(each.text, each.start): each for each in quotes}
    values = [
        _as_stated(known.get(key) or _selected(quote, entry, printed), quote.stated, entry)
        for key, quote in chosen.items()
    ]
    entry = entry.compared_with(version_of(printed)) if printed else entry
    reviewed = entry.corrected(values, is_present)
    # A cell that is only confirmed keeps the model's confidence.
    if said(replace(reviewed.cell, values=tuple(values))) == said(entry.cell):
        reviewed = entry.confirmed()
    return reviewed.placed_in(printed) if printed else reviewed


def _selected(quote: Quote, entry: Entry, printed: Document | None) -> Value:
    start = -1 if quote.start is None else quote.start
    if not (printed and quote.text.strip() and start >= 0 and printed.text.startswith(quote.text, start)):
        raise QajaxError(f"The document does not have {quoted(quote.text)} at that place.")
    return replace(typed_value(quote.text, entry.field), start=start, end=start + len(quote.text))


def _as_stated(value: Value, typed: str | None, entry: Entry) -> Value:
    if typed is None:
        return value
    if (stated := typed_value(typed, entry.field).value) is None:
        kind, example = ("date", "2020-03-31") if entry.field.type == "date" else ("amount", "1250.50")
        raise QajaxError(f"{quoted(typed)} is no clear {kind}. Type it as in {example}.")
    return replace(value, value=stated)
