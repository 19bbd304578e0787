"""The `.jsonl` table, in which each line is one cell."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from qajax.errors import quoted
from qajax.extraction.fields import Field
from qajax.extraction.tables.entries import EditError, Entry, Table
from qajax.extraction.tables.records import entry_of, record_of
from qajax.files.reading import decode_text, parse_json

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_OWN_KEY = re.compile(r'"qajax"\s*:\s*\{')


class JsonLinesTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._added: dict[tuple[str, str], dict[str, Any]] = {}
        """The keys that others have added to each line."""

    @staticmethod
    def recognizes(text: str) -> bool:
        """Says whether any line is a cell. A damaged line must not make a table pass for some other file."""
        keys = ('"source"', '"field"', '"status"', '"values"')
        if not all(key in text for key in keys):
            return False
        return bool(_OWN_KEY.search(text)) or (
            text.lstrip().startswith("{") and any(all(key in line for key in keys) for line in text.split("\n"))
        )

    def read(self, content: bytes) -> None:
        lines: dict[tuple[str, str], int] = {}
        # A system call for each line would keep restarting the review page's wait for the GIL.
        is_file = cache(os.path.isfile)
        for number, found in enumerate(_LINE.finditer(decode_text(content, self.path)), start=1):
            if not (line := found[0].strip("\ufeff \t\r\n")):
                continue
            try:
                if not isinstance(record := parse_json(line), dict):
                    raise EditError("it is not a JSON object. Each line must be one cell")
                entry = entry_of(record, self.folder, is_file)
                if (first := lines.setdefault(entry.key, number)) != number:
                    raise EditError(f"line {first} is already {quoted(entry.field.name)} of {quoted(entry.source)}")
            except (EditError, ValueError) as error:
                self.faults.append(f"line {number}: {getattr(error, 'msg', error)}.")
                continue
            self.entries.append(entry)
            known = {"qajax", "question", *vars(entry.cell), *vars(entry.field)} - {"name"}
            if added := {key: value for key, value in record.items() if key not in known and value is not None}:
                self._added[entry.key] = added
                self.noted.add(entry.key)

    def check(self, sources: Sequence[str], fields: Sequence[Field]) -> None:
        """Accepts any rows and columns."""

    def write(self, file: BinaryIO, entries: Sequence[Entry], renamed: Mapping[str, str]) -> None:
        added = {(renamed.get(source, source), name): keys for (source, name), keys in self._added.items()}
        for entry in entries:
            file.write(json.dumps(record_of(entry, self.folder) | added.get(entry.key, {})).encode() + b"\n")
