"""Defines `Review`, a table that is being reviewed while other programs may change its file."""

import io
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from qajax.documents.document import Document
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.reviewing.documents import Signature, printed_document, signature_of
from qajax.extraction.tables.corrections import Correction, overruling, stamp_of
from qajax.extraction.tables.entries import Entry, Key, version_of
from qajax.extraction.tables.files import FORMATS, TableFile
from qajax.extraction.tables.wide import fields_of

_QUIET_SECONDS = 1.0
_REST = 5
"""After a table is written and read again, it is left alone this many times as long, so that the page stays quick."""


class ConflictError(QajaxError):
    """Raised when a cell or its document is no longer what the reviewer saw."""


class Review:
    """The cells as they now stand. Any thread may read and save them, while one calls `keep_in_step`."""

    def __init__(self, file: TableFile) -> None:
        self.file, self.lock = file, threading.RLock()
        self.entries: dict[Key, Entry] = {}
        self.revision = 0
        self.changed_in: dict[Key, int] = {}
        """The revision in which each cell last changed."""
        self.reshaped_in = 0
        """The revision in which the rows or the columns last changed."""
        self.notices: list[str] = []
        self.fault: str | None = None
        """Why the file cannot be read or written just now, if so."""
        self._history: list[tuple[Entry, Entry]] = []
        self._guarded: dict[Key, tuple[set[str], Entry]] = {}
        """Each cell that was reviewed here, with the stamps that it had before."""
        self._versions: dict[str, str] = {}
        self._checked: dict[str, Signature] = {}
        self._signature: Signature = None
        self._is_behind, self._write_at = bool(file.corrections.read()), 0.0
        self._follow_file()

    def entry(self, key: Key) -> Entry:
        if not (entry := self.entries.get(key)):
            raise ConflictError(f"The table no longer has {quoted(key[1])} of {quoted(key[0])}.")
        return entry

    def document(self, entry: Entry) -> Document:
        """Returns an entry's document, and marks the row's reviews if they are of another version of it."""
        printed = printed_document(entry)
        version = version_of(printed)
        with self.lock:
            if self._versions.get(entry.source) != version:
                self._versions[entry.source] = version
                self._take([each for each in self.entries.values() if each.source == entry.source])
        return printed

    def save(self, entry: Entry, replaces: str) -> int:
        """Puts an entry on the disk in place of the one whose stamp is `replaces`, and returns a number for `undo`."""
        with self.lock:
            if stamp_of(before := self.entry(entry.key)) not in ("", replaces, stamp_of(entry)):
                raise ConflictError("This cell was reviewed elsewhere meanwhile, in another tab or in the file.")
            self.file.corrections.add(Correction(stamp_of(before), entry))
            self._history.append((before, entry))
            earlier = self._guarded.pop(entry.key, ({""},))[0] | {stamp_of(before)}
            if entry.cell.reviewed:
                self._guarded[entry.key] = earlier, entry
            self._is_behind, self._write_at = True, max(self._write_at, time.monotonic() + _QUIET_SECONDS)
            self._take([entry])
            return len(self._history) - 1

    def undo(self, number: int) -> int:
        """Puts back what a save replaced. That is a save too, so undoing it is to redo."""
        if not 0 <= number < len(self._history):
            raise QajaxError("There is no such change to undo.")
        before, after = self._history[number]
        return self.save(before, stamp_of(after))

    def saved_key(self, number: int) -> Key:
        return self._history[number][1].key

    def as_file(self, ending: str) -> bytes:
        """Returns the table as `extract` would write it in another format."""
        with self.lock:
            entries = [*self.entries.values()]
        table, content = FORMATS[ending](self.file.path.with_suffix(ending)), io.BytesIO()
        table.check([*{each.source: None for each in entries}], fields_of(entries))
        table.write(content, entries, {})
        return content.getvalue()

    def keep_in_step(self) -> None:
        """Takes in what others have saved, and writes the corrections into the table once the reviewer pauses."""
        is_due = time.monotonic() >= self._write_at
        try:
            if is_due or not self.fault:
                self._follow_file()
            if is_due and self._is_behind:
                start = time.monotonic()
                self.write()
                self._follow_file()
                self._write_at = max(self._write_at, (now := time.monotonic()) + _REST * (now - start))
        except QajaxError as error:
            self.fault, self._write_at = str(error), time.monotonic() + _REST * _QUIET_SECONDS

    def write(self) -> None:
        if not self._is_behind:
            return
        count = len(self._history)
        self.file.update(lambda table: (self._existing(table.entries), {}))
        with self.lock:
            self._is_behind, self.fault = len(self._history) > count, None

    def check_documents(self, wants_stop: Callable[[], bool] = lambda: False) -> None:
        """Reads each reviewed document that is new or was saved since the last call, to see if its text has changed."""
        with self.lock:
            reviewed = {each.source: each for each in self.entries.values() if each.cell.reviewed}
        for source, entry in reviewed.items():
            if not wants_stop() and self._checked.get(source, ()) != (signature := signature_of(entry.path)):
                self._checked[source] = signature
                with suppress(QajaxError):  # The page tells the cause when the document is opened.
                    self.document(entry)

    def _existing(self, entries: list[Entry]) -> list[Entry]:
        if not entries:
            raise QajaxError(f"{self.file.path}: is empty, or is gone.")
        return entries

    def _follow_file(self) -> None:
        if (signature := signature_of(self.file.path)) == self._signature:
            return
        count = len(self._history)
        entries = {each.key: each for each in self._existing(self.file.read().entries)}
        with self.lock:
            self._signature, self.fault = signature, None
            newer = {after.key: after for _, after in self._history[count:]}
            added = [each for key, each in entries.items() if key not in self.entries and each.cell.reviewed]
            if [*(entries := entries | newer)] != [*self.entries]:
                self.entries, self.changed_in, self.reshaped_in = {}, {}, self.revision + 1
            self._take(entries.values())
            self._follow_renames(added)
            self._restore()

    def _follow_renames(self, added: Iterable[Entry]) -> None:
        """Guards a review under its new key, if `extract` has given its row or its column another name."""
        moved = {(each.version, each.field.question, stamp_of(each)): each for each in added}
        for key, (earlier, own) in [*self._guarded.items()]:
            if key not in self.entries and (now := moved.get((own.version, own.field.question, stamp_of(own)))):
                del self._guarded[key]
                self._guarded[now.key] = earlier, now

    def _restore(self) -> None:
        """Saves again the reviews that the file has lost, as when a spreadsheet saves a copy that was open before."""
        lost = []
        for key, (earlier, own) in [*self._guarded.items()]:
            if key not in self.entries:
                self._take([own.withdrawn()])
            if (stamp := stamp_of(now := self.entries[key])) != stamp_of(own):
                del self._guarded[key]
                if stamp in earlier:
                    self.save(own.asked_as(now.asked), stamp)
                    lost.append(f"{quoted(own.field.name)} of {own.source}")
                else:
                    self.notices.append(overruling(own, now))
        if lost:
            self.notices.append(f"The file was saved without these reviews, so they were put back: {first_few(lost)}.")

    def _take(self, entries: Iterable[Entry]) -> None:
        revision = self.revision + 1
        for entry in entries:
            if entry.cell.reviewed and (version := self._versions.get(entry.source)):
                entry = entry.compared_with(version)
            if self.entries.get(entry.key) != entry:
                self.entries[entry.key], self.changed_in[entry.key], self.revision = entry, revision, revision
