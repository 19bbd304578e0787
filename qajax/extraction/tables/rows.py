"""Lists the documents that a user names, and finds the row that each has in a table."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from qajax.documents.document import Document
from qajax.documents.reading import read_document
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.tables.entries import Entry
from qajax.extraction.tables.files import FORMATS, format_of, learned_folder
from qajax.extraction.tables.wide import by_source
from qajax.files.reading import PathLike, existing, files_under, located, read_bytes, real_name

log = logging.getLogger(__name__)

Documents = PathLike | Sequence[PathLike] | Mapping[str, str]
"""A file or a folder, a list of them, or a dict of texts by name."""

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "icon\r")


class Listed(NamedTuple):
    """A document that has not been read yet."""

    source: str
    path: Path | None = None
    """The file's real path, which is the same however it was spelled. A file in a bucket has only its URL."""
    text: str = ""
    fault: str = ""

    def read(self) -> Document:
        if self.fault:
            raise QajaxError(self.fault)
        return Document(self.text, self.source) if self.text else read_document(located(self.source))


def list_documents(documents: Documents, except_for: Sequence[PathLike]) -> list[Listed]:
    """Returns the documents in order, without the files in `except_for` and those in folders that are no documents."""
    if isinstance(documents, Mapping):
        given, listed = "the given texts", [_given(*each) for each in documents.items()]
    else:
        is_list = isinstance(documents, Iterable) and not isinstance(documents, str | bytes)
        paths: Any = documents if is_list else [documents]
        roots = [existing(each) for each in paths]
        given, listed = first_few([*map(str, roots)]) or "No path was given", _files(roots, except_for)
    if not listed:
        raise QajaxError(f"{given}: there is no document to read.")
    return listed


def _given(name: str, text: str) -> Listed:
    if not isinstance(name, str) or not name.strip() or not isinstance(text, str):
        raise QajaxError(f"A dict of documents needs a name and a text for each, not {quoted(name)}: {quoted(text)}.")
    return Listed(name, text=text, fault="" if text.strip() else f"{name}: has no text.")


def _files(roots: Sequence[Path | str], except_for: Sequence[PathLike]) -> list[Listed]:
    listed, seen = [], {*map(real_name, except_for)}
    seen |= {str(learned_folder(Path(each))) for each in seen}

    def add(path: Path | str, error: QajaxError | None = None) -> None:
        real = Path(os.path.realpath(path)) if isinstance(path, Path) else None
        listed.append(Listed(str(path), real, fault=str(error or "")))

    for root in roots:
        for path in files_under(root, seen, add):
            if _is_table(path):
                log.info(f"Left out {path}, which is a table from extract.")
                seen.add(str(learned_folder(Path(real_name(path)))))
            elif not (name := Path(path).name).startswith("~$") and name.lower() not in _SYSTEM_FILES:
                add(path)
    return listed


def _is_table(path: Path | str) -> bool:
    with suppress(QajaxError):
        return Path(path).suffix.lower() in FORMATS and format_of(read_bytes(path)) is not None
    return False


class Rows:
    """Says which row of a table is a document's: the one of the same file, or else of the same name or text."""

    def __init__(self, entries: Sequence[Entry], listed: Sequence[Listed]) -> None:
        self._rows = dict(by_source(entries))
        self._taken = set(self._rows)
        self.renamed: dict[str, str] = {}
        """The new source of each row whose document has moved."""
        at_path = {os.path.realpath(row[0].path): source for source, row in self._rows.items() if row[0].path}
        self._found = {each.source: at_path[str(each.path)] for each in listed if str(each.path) in at_path}
        free = self._taken - set(self._found.values())
        for each in listed:
            if each.source in free and each.source not in self._found:
                path = self._rows[each.source][0].path
                if not (each.path and path and path.exists()):  # From another folder, it may name another file.
                    self._found[each.source] = each.source
                    free.remove(each.source)
        self._free = {entry.changed_to or entry.version: entry.source for entry in entries if entry.source in free}

    def of(self, document: Listed, version: str | None) -> tuple[str, list[Entry]]:
        """Returns the source of a document's row, and the entries that the table has there."""
        if (old := self._found.get(document.source)) is not None:
            is_stale = document.path and Path(old).is_absolute() and os.path.realpath(old) != str(document.path)
            if not is_stale:
                return old, self._rows[old]
        elif version and (old := self._free.get(version)) is not None:
            self._free = {each: source for each, source in self._free.items() if source != old}
        names = chain(
            [document.source, str(document.path or document.source)],
            (f"{document.source} ({each})" for each in count(2)),
        )
        source = next(name for name in names if name == old or name not in self._taken)
        self._taken.add(source)
        if old is None:
            return source, []
        self.renamed[old] = source
        return source, self._rows[old]
