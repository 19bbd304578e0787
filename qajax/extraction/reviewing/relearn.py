"""Learns from a table's own reviews, and fills its unreviewed cells again."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qajax.documents.passages import as_printed
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.extractor import Extractor
from qajax.extraction.fields import Field
from qajax.extraction.learning.learn import learn
from qajax.extraction.reviewing.documents import document_of
from qajax.extraction.tables.entries import Entry, Key, Table, version_of
from qajax.extraction.tables.files import TableFile, learned_folder
from qajax.extraction.tables.wide import asked_fields_of, by_source
from qajax.inference.reader import DEFAULT_MODEL
from qajax.storage.manifests import is_learned
from qajax.terminal.progress import ProgressReporter, on_progress

log = logging.getLogger(__name__)

_WRITE_SECONDS = 60


class OtherModelError(QajaxError):
    """Raised when relearning would replace the cells of a model that may know more than the table's reviews teach."""


def relearn(file: TableFile, model: str | None = None, replaces_any: bool = False) -> dict[str, Any]:
    """Learns into `learned_folder`, refills the fields that had enough labels, and returns the report of `learn`."""
    folder = learned_folder(file.path)
    last = str(folder) if is_learned(folder) else None
    with file.locked():
        entries = file.read().entries
        fields = asked_fields_of(entries)
        if not replaces_any:
            _refuse_other_models(entries, last, model)
        # One changed document must not keep a reviewer from learning, and its warning reaches the page.
        lesson = learn(file.path, fields, folder, model=model or last or DEFAULT_MODEL, skip_bad=True, overwrite=True)
        refill(file, lesson.extractor, [each for each in fields if lesson.report["fields"][each.name]["learned"]])
    return lesson.report


def _refuse_other_models(entries: Sequence[Entry], last: str | None, model: str | None) -> None:
    """Raises an error unless the unreviewed cells are from the reader alone, or from this table's last lesson."""
    methods: dict[Field, set[str | None]] = {}
    for entry in entries:
        if not entry.cell.reviewed and entry.cell.status != "unreadable" and entry.method:
            methods.setdefault(entry.field, set()).add(entry.method)
    start = Extractor.load(last or model or DEFAULT_MODEL)
    own = [Extractor(start.reader), *[start] * bool(last)]
    if others := [each.name for each, found in methods.items() if found.isdisjoint(one.method(each) for one in own)]:
        raise OtherModelError(first_few([*map(quoted, others)]))


def refill(file: TableFile, extractor: Extractor, fields: Sequence[Field]) -> None:
    """Fills the unreviewed cells of some fields again. It writes as it goes, so a stop keeps what was done."""
    methods, fresh, unread = (
        {each.name: (each, extractor.method(each)) for each in fields},
        dict[Key, Entry](),
        list[str](),
    )

    def merge(table: Table) -> tuple[list[Entry], Mapping[str, str]]:
        return [each if each.cell.reviewed else fresh.get(each.key, each) for each in table.entries], {}

    rows = by_source(
        replace(each, field=field, method=method)
        for each in file.read().entries
        for field, method in [methods.get(each.field.name, (each.field, each.method))]
        if each.method != method and not each.cell.reviewed
    )
    written = time.monotonic()
    try:
        with ProgressReporter("extracting", len(rows)) as progress:
            for done, (source, due) in enumerate(rows.items(), start=1):
                try:
                    with on_progress(None):
                        fresh |= {each.key: each for each in _filled(due, extractor)}
                except QajaxError:
                    unread += [source] * any(each.cell.status != "unreadable" for each in due)
                if time.monotonic() > written + _WRITE_SECONDS:
                    file.update(merge)
                    written = time.monotonic()
                    fresh.clear()
                progress.update(done)
    finally:
        if fresh:
            file.update(merge)
    if unread:
        log.warning(f"These documents cannot be read now, so their cells were left as they are: {first_few(unread)}.")


def _filled(due: Sequence[Entry], extractor: Extractor) -> list[Entry]:
    document = document_of(due[0].source, due[0].path)
    cells, version = extractor.cells([each.field for each in due], document), version_of(as_printed(document))
    return [
        replace(entry, cell=cell, extracted=cell, version=version).moved(entry.source, entry.path)
        for entry, cell in zip(due, cells, strict=True)
    ]
