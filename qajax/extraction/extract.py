"""Fills a table from many documents, and reads only what an earlier run has not."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from qajax.documents.document import Document, Skipped
from qajax.documents.passages import as_printed
from qajax.documents.reading import warn_of
from qajax.errors import QajaxError, StoreError, first_few, quoted
from qajax.extraction.cells import Cell
from qajax.extraction.extractor import Extractor
from qajax.extraction.fields import Field, Fields, read_fields
from qajax.extraction.tables.entries import Entry, Table, version_of
from qajax.extraction.tables.files import TableFile, merged
from qajax.extraction.tables.journal import Journal
from qajax.extraction.tables.rows import Documents, Listed, Rows, list_documents
from qajax.files.reading import PathLike
from qajax.inference.reader import DEFAULT_MODEL
from qajax.storage.loading import Source
from qajax.terminal.progress import ProgressReporter, on_progress

log = logging.getLogger(__name__)


def extract(
    fields: Fields,
    documents: Documents,
    *,
    model: Source | Extractor = DEFAULT_MODEL,
    out: PathLike | None = None,
    precision: float | None = None,
    overwrite: bool = False,
    fast: bool = False,
) -> list[Cell]:
    """Asks each field's question of each document, and returns the table's cells, document by document.

    `fields` is a file, a dict of questions by name or a list of `Field`. `documents` is a file or a folder, a list of
    them, or a dict of texts by name. `model` is a reader, a folder that `learn` wrote, or an `Extractor`. `precision`
    is the share of the cells needing no review that must be right. `fast` is as for `Reader.load`.

    `out` names an `.xlsx`, `.csv` or `.jsonl` file. If that table exists, only new or changed documents and fields are
    read, and an interrupted call goes on where it stopped. `overwrite` reads everything again, and may replace a file
    that is no such table. A reviewed cell is never overwritten.
    """
    if isinstance(model, Extractor) and (precision is not None or fast):
        raise QajaxError("An Extractor has its own precision and reader. Give those to Extractor.load instead.")
    own_files = [each for each in (fields, out) if isinstance(each, str | os.PathLike)]
    asked, listed = read_fields(fields), list_documents(documents, own_files)

    def load() -> Extractor:
        if isinstance(model, Extractor):
            return model
        return Extractor.load(model, precision=precision, reader_options={"fast": fast})

    if out is None:
        run = _Run(load(), asked, Rows([], listed))
        run.read(listed)
        return [entry.cell for entry in run.entries]

    inputs = [fields, *(documents if isinstance(documents, list | tuple) else [documents])]
    file = TableFile(out, overwrite, [each for each in inputs if isinstance(each, str | os.PathLike)])
    with file.locked():
        table, journal = file.read(), Journal(file.beside("unfinished"), file.path)
        table.follow_renames(asked)
        table.check([each.source for each in listed], asked)
        run = _Run(load(), asked, Rows(table.entries, listed), journal, rereads=overwrite)
        try:
            run.read(listed)
            entries = file.update(run.merge)
        except BaseException:
            if journal.path.exists():
                log.info(f"The cells so far are in {journal.path}. The same command goes on from there.")
            raise
        journal.remove()
    run.report(out, entries)
    return [entry.cell for entry in entries]


class _Run:
    """One pass over the documents, each of which is dropped once its cells are filled."""

    def __init__(
        self,
        extractor: Extractor,
        fields: Sequence[Field],
        rows: Rows,
        journal: Journal | None = None,
        rereads: bool = False,
    ) -> None:
        self._extractor, self._rows, self._journal, self._rereads = extractor, rows, journal, rereads
        self._methods = {field: extractor.method(field) for field in fields}
        self._unfinished = {_origin(entry): entry for entry in (journal.read() if journal else ())}
        self.entries: list[Entry] = []
        """An unreviewed entry for each document and field. The table's reviewed ones take their places at the end."""
        self._placed: dict[Entry, Entry] = {}
        self._versions: dict[str, str] = {}
        self._read = self._dropped = self._unlearned = 0

    def read(self, listed: Sequence[Listed]) -> None:
        with ProgressReporter("extracting", len(listed)) as progress:
            for done, each in enumerate(listed, start=1):
                with on_progress(None):  # The reader would draw a bar of its own for each question.
                    self.entries += self._row(each)
                progress.update(done)

    def _row(self, listed: Listed) -> list[Entry]:
        try:
            document = listed.read()
        except StoreError:
            raise  # The document is not at fault, and the same command goes on from here.
        except QajaxError as error:
            warn_of([skipped := Skipped.of_error(listed.source, error)], [])
            return list(self._unread(listed, self._rows.of(listed, None)[0], None, skipped.cause).values())
        printed = as_printed(document)
        source, before = self._rows.of(listed, version := version_of(printed))
        row = self._unread(listed, source, version)
        earlier, due = {entry.field.name: entry for entry in before}, []
        for field, wanted in row.items():
            old = earlier.get(field.name)
            if old and old.cell.reviewed:
                self._placed[old] = old.compared_with(version).placed_in(printed)
                row[field] = replace(old.withdrawn(), field=field).moved(source, listed.path)
            elif old and not self._rereads and (old.field, old.version, old.method) == _origin(wanted)[1:]:
                row[field] = old.moved(source, listed.path)
            elif resumed := self._unfinished.pop(_origin(wanted), None):
                row[field] = resumed.moved(source, listed.path)
            else:
                due.append(wanted)
        if before:
            self._versions[before[0].source] = version
        filled = self._filled(due, document)
        learned = {entry.field.name for entry in before if entry.cell.calibrated}
        self._unlearned += sum(entry.field.name in learned and not entry.cell.calibrated for entry in filled)
        return list((row | {entry.field: entry for entry in filled}).values())

    def _unread(self, listed: Listed, source: str, version: str | None, cause: str | None = None) -> dict[Field, Entry]:
        row = {}
        for field, method in self._methods.items():
            cell = Cell(source=source, field=field.name, status="unreadable", cause=cause)
            row[field] = Entry(cell=cell, extracted=cell, field=field, path=listed.path, version=version, method=method)
        return row

    def _filled(self, due: Sequence[Entry], document: Document) -> list[Entry]:
        if not due:
            return []
        warn_of(document.skipped, [document])
        cells = self._extractor.cells([entry.field for entry in due], document)
        entries = [
            replace(entry, cell=cell, extracted=cell).moved(entry.source, entry.path)
            for entry, cell in zip(due, cells, strict=True)
        ]
        if self._journal:
            self._journal.append(entries)
        self._read += 1
        return entries

    def merge(self, table: Table) -> tuple[list[Entry], Mapping[str, str]]:
        """Returns the entries for the table as it now is, which may have been reviewed further since the run began."""
        table.follow_renames([*self._methods])
        table.entries = [self._checked(entry) for entry in table.entries]
        entries, renamed = merged(table, self.entries, self._rows.renamed), self._rows.renamed
        kept = {entry.key for entry in entries}
        self._dropped = sum(
            (renamed.get(each.source, each.source), each.field.name) not in kept for each in table.entries
        )
        return entries, renamed

    def _checked(self, entry: Entry) -> Entry:
        if not entry.cell.reviewed or entry.source not in self._versions:
            return entry
        return self._placed.get(entry) or entry.compared_with(self._versions[entry.source])

    def report(self, out: PathLike, entries: Sequence[Entry]) -> None:
        reviewed = [entry for entry in entries if entry.cell.reviewed]
        changed = [each for each in reviewed if each.changed_to]
        reworded = [each for each in reviewed if each.reworded_to]
        unplaced = [each for each in self._placed.values() if any(value.start is None for value in each.cell.values)]
        for message, meant in (
            ("the document has changed since these cells were reviewed. They are kept, and marked", changed),
            ("the question has changed since these cells were reviewed. They are kept, and marked", reworded),
            ("these corrections are kept, but were not found in their documents", unplaced),
        ):
            if cells := [f"{quoted(each.field.name)} of {each.source}" for each in meant]:
                log.warning(f"{out}: {message}: {first_few(cells)}.")
        if self._unlearned and not self._extractor.learned:
            log.warning(f"{out}: {self._unlearned:,} learned cells were read again untrained. Was --model left out?")
        if self._dropped:
            log.warning(
                f"{out}: dropped {self._dropped:,} unreviewed cells of documents or fields that are not listed."
            )
        counts = Counter(entry.cell.status for entry in entries)
        statuses = ", ".join(f"{counts[status]:,} {status}" for status in ("found", "absent", "unreadable"))
        doubtful = sum(entry.cell.needs_review and entry.cell.status != "unreadable" for entry in entries)
        log.info(
            f"Wrote {out}, after reading {self._read:,} of {len(self.entries) // len(self._methods):,} documents. "
            f"Cells: {statuses}; {len(reviewed):,} reviewed, {doubtful:,} to review."
        )


def _origin(entry: Entry) -> tuple[object, ...]:
    """Returns all that an extracted cell depends on."""
    return entry.path or entry.source, entry.field, entry.version, entry.method
