"""Reads labels from rows that name a document's file: a row for each quote, or a row for each document."""

import datetime
import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from qajax.data.formats.cells import as_flag, as_list, as_text, is_missing, parsed_cell
from qajax.data.formats.columns import RowError, plain_name
from qajax.data.formats.in_memory import DataSource, source_name
from qajax.data.formats.named_columns import Columns, rows_of
from qajax.data.formats.tables import Header, Record
from qajax.data.qa.parsing.field_names import known_keys
from qajax.documents.document import Document, Span
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.fields import Field
from qajax.extraction.labels.collector import Collector, find_document
from qajax.extraction.quotes import place_quote

log = logging.getLogger(__name__)

HOW_TO_LABEL = 'Give each field its quote, or "absent".'

_PATH = ("document", "documentpath", "path", "filepath", "file", "filename", "source", "doc")
_REVIEWED = ("reviewed", "checked")
_LONG = Columns(
    {
        "document": _PATH,
        "field": ("field", "fieldname", "question"),
        "quote": ("quote", "quotes", "answer", "answertext", "text", "value"),
        "start": ("start", "answerstart", "offset"),
        "reviewed": _REVIEWED,
    },
    needed=("document", "field", "quote"),
)
_WIDE = Columns({"document": _PATH, "reviewed": _REVIEWED}, needed=("document",))
_OF_DATA_SETS = {"context", "answers", "qas", "paragraphs", "data", "passages", "annotation_id"}
_OF_TOOLS = {"annotations", "label", "labels", "spans", "entities", "responses"}
_OF_MODELS = ("confidence", "quotesandpages")
FILE_NAME = re.compile(r"[^\n]{1,500}\.[A-Za-z][A-Za-z0-9]{1,7}\"?")
_ABSENT = ("absent", "none", "na", "notfound", "notpresent", "noanswer", "cannotanswer")
_FLAGS = dict.fromkeys(("yes", "true", "present"), True) | dict.fromkeys(("no", "false"), False)


def rows_naming_files(source: DataSource, fields: Sequence[Field] = ()) -> list[Record] | None:
    """Returns the rows of a source if they name documents' files, and None if they hold the texts themselves."""
    names = {plain_name(text) for field in fields for text in (field.name, field.question)}

    def as_header(line: Header) -> Header | None:
        # A line above the header, such as "Source, our archive", names no field.
        is_wide = names.intersection(map(plain_name, line.names)) if names else len(line.names) > 1
        return _LONG.as_header(line) or (_WIDE.as_header(line) if is_wide else None)

    records = rows_of(source, _LONG, as_header)
    rows = [record.value for record in records[:100] if isinstance(record.value, dict) and _WIDE.fit(record.value)]
    if not rows:
        return None if records else []
    columns = set(map(plain_name, rows[0]))
    if _LONG.fit(columns - {"question"}):
        return records
    others = columns - names - set(_PATH)
    known = {meaning for column in others for meaning in known_keys((column,))}
    if known & _OF_DATA_SETS or others & _OF_TOOLS or {"text", "answer"} <= others:
        return None
    if "question" in known and not _LONG.fit(columns):
        return None
    # In a data set, the column "document" holds the text itself.
    key = next(key for name in _PATH for key in rows[0] if plain_name(key) == name)
    paths = [path for row in rows if (path := _text(row.get(key)))]
    files = sum(bool(FILE_NAME.fullmatch(path) or find_document(path, source_name(source))) for path in paths)
    return records if 2 * files >= len(paths) or columns & names else None


def collect_rows(records: Sequence[Record], labels: Collector) -> None:
    """Adds the labels in rows. An empty quote says "absent" in a row of its own, and nothing in a document's row."""
    _refuse_unreviewed_output(records, labels)
    empty = []
    is_filled: dict[str, bool] = defaultdict(bool)
    for place, row, fault in records:
        try:
            if row is None:
                raise RowError(fault)
            is_long = isinstance(row, Mapping) and _LONG.fit(row)
            cells = (_LONG if is_long else _WIDE).cells(row)
            if not fault and "reviewed" in cells and not _is_ticked(cells["reviewed"]):
                continue
            given = _long_cell(cells, labels) if is_long else _wide_cells(row, labels)
            if not is_long:
                empty += [f"{place}, {quoted(field.name)}" for field, cell in given if _is_empty(cell)]
                given = [(field, cell) for field, cell in given if not _is_empty(cell)]
            if fault and not given:
                raise RowError(fault)
            if given and not (path := _text(cells["document"])):
                raise RowError("it names no document. Repeat the document's path on each of its rows")
        except RowError as error:
            labels.fault(place, fault or error)
            continue
        if given and (document := labels.document_at(path, place)):
            for field, cell in given:
                is_filled[path] |= not _is_empty(cell)
                try:
                    if fault:
                        raise RowError(fault)
                    labels.add(document, field, _spans(document, field, cell, _offset(cells.get("start"))), place)
                except RowError as error:
                    labels.spoil(document, field, place, error)
    # A sheet is often laid out with all of its rows first, and filled in later.
    if blank := [path for path, filled in is_filled.items() if not filled]:
        if len(blank) == len(is_filled) and not labels.faults:
            raise QajaxError(f"{labels.source}: every quote is empty. {HOW_TO_LABEL}")
        log.warning(
            f"{labels.source}: every quote is empty for {first_few(blank, 3)}, which says that the fields are absent. "
            "Remove the rows of any document that nobody has read."
        )
    if empty:
        log.warning(
            f"{labels.source}: empty cells are no labels: {len(empty):,} ({first_few(empty, 2)}). "
            'Write "absent" where a document lacks the field.'
        )


def _refuse_unreviewed_output(records: Sequence[Record], labels: Collector) -> None:
    names = {plain_name(field.name) for field in labels.fields}
    for header in {tuple(row) for _, row, _ in records if isinstance(row, Mapping)}:
        others = {*map(plain_name, header)} - names
        if any(each.endswith(_OF_MODELS) for each in others) and others.isdisjoint(_REVIEWED):
            raise QajaxError(
                f"{labels.source}: looks like a model's output, or a table from extract without its record, so it is "
                'not known what was reviewed. Use the whole table, or one sheet with marks in a column "reviewed".'
            )


def _long_cell(cells: Mapping[str, Any], labels: Collector) -> list[tuple[Field, Any]]:
    if not (called := _text(cells["field"])):
        raise RowError("it names no field. Repeat the field's name on each of its rows")
    return [(field, cells["quote"]) for field in labels.fields_called(called)]


def _wide_cells(row: Mapping[Any, Any], labels: Collector) -> list[tuple[Field, Any]]:
    own = _WIDE.keys(row).values()
    cells = {str(key): cell for key, cell in row.items() if key not in own and str(key).strip()}
    return [(field, cell) for key, cell in cells.items() for field in labels.fields_called(key)]


def _spans(document: Document, field: Field, cell: Any, start: int | None) -> list[Span]:
    """Returns the spans that a cell quotes. An empty cell, or a word for absence, has none."""
    if isinstance(cell, list):
        return [span for each in cell for span in _spans(document, field, each, None)]
    if _is_empty(cell):
        return []
    if not (quote := _text(cell)):
        raise RowError(f"a quote must be text, not {quoted(cell)}")
    # An offset shows that a word such as "None" is really quoted.
    is_confirmed = start is not None and document.text.startswith(quote, start)
    if not is_confirmed and (is_present := stated_presence(field, quote)) is not None:
        return [(0, len(document.text))] * is_present
    if span := place_quote(document.text, quote, start):
        return [span]
    if field.several is not False:
        for parts in (as_list(parsed_cell(quote)), quote.splitlines(), re.split(r"[;|\n]", quote)):
            spans = [place_quote(document.text, part, start) for part in filter(None, map(_text, parts))]
            if spans and None not in spans:
                return list(filter(None, spans))
    raise RowError(f"the quote {quoted(quote)} for {quoted(field.name)} is not in {document.source}")


def stated_presence(field: Field, cell: str) -> bool | None:
    """Returns whether a cell says in a word that its field is present, or None if the cell is a quote."""
    word = plain_name(cell)
    if word in _ABSENT or not cell.strip("'-\u2013\u2014"):
        return False
    if word not in _FLAGS or field.type == "value":
        return as_flag(cell) if field.type == "presence" else None
    if field.type is None:
        raise RowError(
            f"{quoted(cell)} could be a quote, or could say whether {quoted(field.name)} is present. "
            'Give the field the type "value" or "presence"'
        )
    return _FLAGS[word]


def _offset(cell: Any) -> int | None:
    """Returns the offset in a cell. Many tools write -1 for none."""
    if not (digits := re.fullmatch(r"(\d{1,12})(?:\.0+)?|-1(?:\.0+)?|", _text(cell))):
        raise RowError(f"the start must be a whole number of characters, not {quoted(cell)}")
    return int(digits[1]) if digits[1] else None


def _text(cell: Any) -> str:
    """Returns a cell as text. Rows from Python may hold paths and dates."""
    return (str(cell) if isinstance(cell, bool | datetime.date | os.PathLike) else as_text(cell) or "").strip()


def _is_empty(cell: Any) -> bool:
    """Says whether a cell is empty, or holds what R, pandas or a database writes for an empty one."""
    return is_missing(cell) or (isinstance(cell, str) and cell.strip() in ("", "NA", "NaN", "nan", "NULL", "null"))


def _is_ticked(cell: Any) -> bool:
    return not _is_empty(cell) and as_flag(cell) is not False
