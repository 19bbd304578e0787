"""Scores a table's cells against labels."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from qajax.data.formats.in_memory import DataSource, source_name
from qajax.data.qa.same_text import comparable, text_hash
from qajax.documents.document import Document, Span
from qajax.documents.passages import as_printed
from qajax.documents.reading import read_document
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import Field, Fields, read_fields
from qajax.extraction.labelled import Labelled
from qajax.extraction.labels import read_labels
from qajax.extraction.quotes import place_quote
from qajax.extraction.tables import Entry, read_table
from qajax.files.buckets.client import url_of
from qajax.files.reading import PathLike
from qajax.metrics.cells import is_inside, is_whole, places_of
from qajax.metrics.precision_recall import Matches, curve_scores, match_quotes

log = logging.getLogger(__name__)

_Judged = tuple[Counter[str], Matches]
"""One cell's counts, and what it adds to the precision-recall curve."""


def score_table(
    labels: DataSource, table: PathLike, fields: Fields | None = None, *, skip_bad: bool = False
) -> dict[str, Any]:
    """Scores a table from `extract` against labels, in percent, over all labelled cells and under "fields" for each.

    `fields` are the table's own unless they are given. A labelled cell that the table lacks counts as an empty one.
    """
    if (entries := read_table(table)) is None:
        raise QajaxError(f"{table}: is no table from extract, or has lost its record. The labels come first.")
    if not entries:
        raise QajaxError(f"{table}: holds no cells.")
    fields = read_fields(list({each.field.name: each.field for each in entries}.values()) if fields is None else fields)
    labelled, names = read_labels(labels, fields, skip_bad), {comparable(field.name): field.name for field in fields}
    rows = [
        {name: entry for entry in row if (name := names.get(comparable(entry.field.name), "")) in each.spans}
        for each, row in zip(labelled, _rows_for([each.document for each in labelled], entries), strict=True)
    ]
    if not any(rows):
        raise QajaxError(
            f"{table}: has none of the cells that {source_name(labels)} labels. It starts with "
            f"{quoted(entries[0].field.name)} of {quoted(entries[0].source)}, and the labels with "
            f"{quoted(next(iter(labelled[0].spans)))} of {quoted(labelled[0].document.source)}."
        )
    if lacking := [str(each.document.source) for each, row in zip(labelled, rows, strict=True) if not row]:
        log.warning(f"{table}: lacks {len(lacking):,} of the labelled documents ({first_few(lacking, 3)}).")
    scores = score_cells(labelled, [{name: entry.cell for name, entry in row.items()} for row in rows], fields)
    corrected = sum(entry.typed is not None for row in rows for entry in row.values())
    return {"documents": len(labelled), "missing_documents": len(lacking), "corrected_cells": corrected, **scores}


def score_cells(
    labelled: Sequence[Labelled], rows: Sequence[Mapping[str, Cell]], fields: Sequence[Field]
) -> dict[str, Any]:
    """Scores `rows`, which hold the cells of each labelled document in turn, by their fields' names."""
    judged: dict[str, list[_Judged]] = {field.name: [] for field in fields}
    for (document, spans), row in zip(labelled, rows, strict=True):
        for name in judged.keys() & spans.keys():
            judged[name].append(_judged(row.get(name), spans[name], document.text))
    by_field = {name: _scores(cells) for name, cells in judged.items() if cells}
    return {**_scores([cell for cells in judged.values() for cell in cells]), "fields": by_field}


def _judged(cell: Cell | None, spans: Sequence[Span], text: str) -> _Judged:
    values, candidates = (cell.values, cell.candidates) if cell else ((), ())
    status: str = cell.status if cell else "missing"
    # A bare "yes", in a label or in a cell, can only be right or wrong about presence.
    is_bare = tuple(spans) == ((0, len(text)),)
    labels = [] if is_bare else [text[start:end] for start, end in spans]
    is_right = status == "found" and bool(spans) and (is_bare or not values or _is_right(values[0], labels, text))
    is_accepted = cell is not None and not cell.needs_review and status != "unreadable"
    quotes, confidences = set() if is_bare else {value.text for value in values}, dict[str, float]()
    for value in () if is_bare else (*values, *candidates):
        confidences[value.text] = max(value.confidence, confidences.get(value.text, 0))
    counts = Counter(
        present=int(bool(spans)),
        right=int(is_right),
        reviewed=int(cell is not None and cell.reviewed),
        accepted=int(is_accepted),
        accepted_right=int(is_accepted and (is_right or (status == "absent" and not spans))),
        labels=len(set(labels)),
        labels_given=sum(any(is_whole(quote, label) for quote in quotes) for label in set(labels)),
        quotes=len(quotes),
        quotes_whole=sum(any(is_whole(quote, label) for label in labels) for quote in quotes),
    )
    counts[status] = 1
    return counts, match_quotes(labels, confidences)


def _is_right(value: Value, labels: Sequence[str], text: str) -> bool:
    span = value.span
    if (
        not span or text[slice(*span)] != value.text
    ):  # A person typed it, or the labels have their own copy of the text.
        span = place_quote(text, value.text, near=value.start)
    return span is not None and is_inside(span, places_of(text, labels))


def _scores(cells: Sequence[_Judged]) -> dict[str, Any]:
    counts = sum((counts for counts, _ in cells), Counter[str]())
    precision = _percent(counts["quotes_whole"], counts["quotes"]) or 0
    recall = _percent(counts["labels_given"], counts["labels"]) or 0
    return {
        "cells": len(cells),
        "cell_precision": _percent(counts["right"], counts["found"]),
        "cell_recall": _percent(counts["right"], counts["present"]),
        "cell_f1": _percent(2 * counts["right"], counts["found"] + counts["present"]),
        "clause_f1": 2 * precision * recall / (precision + recall or 1)
        if counts["labels"] + counts["quotes"]
        else None,
        "no_review_share": _percent(counts["accepted"], len(cells)),
        "no_review_precision": _percent(counts["accepted_right"], counts["accepted"]),
        **curve_scores(matches for _, matches in cells),
        **{f"{state}_cells": counts[state] for state in ("missing", "unreadable", "reviewed")},
    }


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def _rows_for(documents: Sequence[Document], entries: Sequence[Entry]) -> list[Sequence[Entry]]:
    """Returns each document's entries: those of the same file, or else of the same name, or else of the same text."""
    rows: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        rows[entry.source].append(entry)
    files = {source: file for source, row in rows.items() if (file := _real_file(row[0].path or url_of(source)))}
    by_file, by_name = {file: source for source, file in files.items()}, defaultdict(set)
    for source in rows:
        for name in (source, PureWindowsPath(source).name, PureWindowsPath(source).stem):
            by_name[name].add(source)

    def source_of(given: str) -> str | None:
        if (file := _real_file(given)) in by_file:
            return by_file[file]
        names = (given, PureWindowsPath(given).name, PureWindowsPath(given).stem)
        # Two files that both exist are different documents, even if they have one name.
        same = [each for each in next(filter(None, map(by_name.get, names)), ()) if not (file and each in files)]
        return same[0] if len(same) == 1 else None

    sources = [source_of(document.source or "") for document in documents]
    by_text = {}
    for source in [each for each in files if each not in sources] if None in sources else ():
        with suppress(QajaxError):
            by_text[text_hash(as_printed(read_document(Path(files[source]))).text)] = source
    sources = [source or by_text.get(text_hash(each.text)) for source, each in zip(sources, documents, strict=True)]
    return [rows[source] if source else [] for source in sources]


def _real_file(path: PathLike | None) -> str:
    """Returns the one name of the file at `path`, or "" if there is none. A URL is not looked up."""
    if url := url_of(path):
        return url
    return os.path.realpath(path) if path and os.path.isfile(path) else ""  # noqa: PTH113
