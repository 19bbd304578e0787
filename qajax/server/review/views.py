"""Says in JSON what the page shows of a table, a cell and a document. Offsets are in code points."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

from qajax.documents.document import Document, place_in_words
from qajax.extraction.cells import Cell, Value
from qajax.extraction.labelled import FEWEST_DOCUMENTS
from qajax.extraction.reviewing.choices import as_offered
from qajax.extraction.reviewing.order import review_order
from qajax.extraction.reviewing.review import Review
from qajax.extraction.tables.corrections import stamp_of
from qajax.extraction.tables.entries import Entry, version_of
from qajax.extraction.tables.wide import asked_fields_of

_MOST_OFFERED = 200
_NOT_READ = "It has not been read in this version of the document. Learn and extract will do that."


def table_view(review: Review, since: int) -> dict[str, Any]:
    """Returns what has changed after the revision `since`. If that is a row or a column, it returns all."""
    with review.lock:
        view: dict[str, Any] = {"revision": review.revision, "notices": [*review.notices], "fault": review.fault}
        if since == review.revision:
            return view
        entries, is_whole = [*review.entries.values()], since < review.reshaped_in
        changed = entries if is_whole else [review.entries[key] for key, at in review.changed_in.items() if at > since]
    offered = chain((each for each in entries if each.is_outdated), review_order(entries))
    return view | {
        "name": review.file.path.name,
        "isWhole": is_whole,
        "fewest": FEWEST_DOCUMENTS,
        "fields": [*map(asdict, asked_fields_of(entries))],
        "cells": [*map(summary_of, changed)],
        "next": [each.key for each in islice(offered, _MOST_OFFERED)],
    }


def summary_of(entry: Entry) -> dict[str, Any]:
    cell = entry.cell
    return {
        "source": entry.source,
        "field": entry.field.name,
        "state": _state(entry),
        "confidence": cell.confidence,
        "cause": cell.cause or (_NOT_READ if cell.status == "unreadable" else None),
        **said_view(cell),
    }


def said_view(cell: Cell) -> dict[str, Any]:
    return {"status": cell.status, "values": [(each.text, each.value) for each in cell.values]}


def cell_view(entry: Entry, printed: Document | None, fault: str | None) -> dict[str, Any]:
    """Returns a cell with its quotes where they now stand. `fault` says why there is no document, if there is none."""
    cell, version = as_offered(entry, printed).cell, printed and version_of(printed)
    return {
        "summary": summary_of(entry),
        "stamp": stamp_of(entry),
        "calibrated": cell.calibrated,
        "values": [*map(_value_view, cell.values)],
        "candidates": [*map(_value_view, cell.candidates)],
        "version": version,
        "isStale": bool(version) and entry.version not in (None, version),
        "answered": entry.reworded_to and entry.field.question,
        "fault": fault,
    }


def document_view(printed: Document) -> Mapping[str, Any]:
    parts = [(each.start, label) for each in printed.parts if (label := place_in_words(each.name, each.ocr))]
    return {"text": printed.text, "parts": parts}


def _state(entry: Entry) -> str:
    if entry.cell.reviewed:
        return "outdated" if entry.is_outdated else "reviewed"
    return "doubtful" if entry.cell.needs_review and entry.cell.status != "unreadable" else entry.cell.status


def _value_view(value: Value) -> dict[str, Any]:
    place = place_in_words(value.part, value.ocr)
    return {
        "text": value.text,
        "start": value.start,
        "value": value.value,
        "confidence": value.confidence,
        "place": place,
    }
