"""Writes the answers to a list of questions as JSON Lines, JSON or CSV, so that an interruption loses none.

Each answer is appended to a hidden file of JSON Lines, whose first line says what the answers are made from. The file
that the user named appears only when it is complete.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from qajax.cli.answer_origins import Origin, changes
from qajax.cli.answer_text import Row, skipped_lines
from qajax.errors import QajaxError
from qajax.files.spreadsheets import as_csv
from qajax.files.writing import locking, write_json, write_json_lines, write_text, writing

log = logging.getLogger(__name__)

_COLUMNS = (
    *("id", "question", "answer", "confidence", "calibrated", "source", "page", "start", "end", "sentence"),
    *("no_answer_score", "reason", "part", "ocr"),
)
_HEADING = "unfinished answers of qajax ask"
# With the bound on each line's length, this keeps a cell well under Excel's 32,767 characters.
_MOST_SKIPPED = 10


class AnswerFile:
    """The file that `--out` names, with the answers so far."""

    def __init__(self, path: Path) -> None:
        writers: dict[str, Callable[[Path, list[Row]], None]] = {
            ".jsonl": write_json_lines,
            ".json": write_json,
            ".csv": _write_csv,
        }
        if path.suffix.lower() not in writers:
            raise QajaxError(f"{path}: the name must end in one of {', '.join(writers)}, which says what to write.")
        self.path, self._write = path, writers[path.suffix.lower()]
        self.unfinished, self._lock = (path.with_name(f".{path.name}.{ending}") for ending in ("unfinished", "lock"))
        self.rows: list[Row] = []

    def locked(self) -> AbstractContextManager[None]:
        return locking(self.path, self._lock, "another command is writing this file.")

    @contextmanager
    def appending(
        self, origin: Origin, questions: Sequence[tuple[str, str]], overwrite: bool
    ) -> Iterator[Callable[[Row], None]]:
        """Puts in `rows` the answers that an earlier command left, and yields a function that adds one more.

        `questions` has the id and text of each row's question. `overwrite` discards answers of another origin.
        """
        with writing(self.unfinished):
            if not self._resume(origin, questions, overwrite):
                write_text(self.unfinished, json.dumps({_HEADING: origin}) + "\n")
            # Without a buffer, a row is safe from kill -9 once it is written.
            file = self.unfinished.open("ab", buffering=0)

        def append(row: Row) -> None:
            line = memoryview(f"{json.dumps(row, allow_nan=False)}\n".encode())
            with writing(self.unfinished):
                while line:
                    line = line[file.write(line) :]
            self.rows.append(row)

        try:
            with file:
                yield append
        except BaseException:
            if self.rows:
                log.info(
                    f"Stopped after {len(self.rows):,} of {len(questions):,} answers, which are in {self.unfinished}. "
                    "The same command goes on from there."
                )
            else:
                self.unfinished.unlink(missing_ok=True)
            raise

    def finish(self) -> None:
        self._write(self.path, self.rows)
        self.unfinished.unlink(missing_ok=True)

    def _resume(self, origin: Origin, questions: Sequence[tuple[str, str]], overwrite: bool) -> bool:
        """Reads the earlier answers and cuts off whatever follows the last whole one. Says whether there are any."""
        if not os.path.lexists(self.unfinished):
            return False
        if self.unfinished.is_symlink() or not self.unfinished.is_file():
            raise QajaxError(f"{self.unfinished}: is not a regular file, and unfinished answers are kept there.")
        with self.unfinished.open("r+b") as file:
            earlier = _next_object(file).get(_HEADING)
            if not isinstance(earlier, dict):
                fault = "is not a file of unfinished answers. Pass --overwrite to replace it."
            elif not file.peek(1):
                return False
            elif changed := changes(earlier, origin):
                fault = (
                    f"holds unfinished answers for {self.path.name}, but {'; '.join(changed)}. Undo that to go on, or "
                    "pass --overwrite to start again."
                )
            else:
                self._read_rows(file, questions)
                log.info(f"Going on after the {len(self.rows):,} answers in {self.unfinished}.")
                return True
        if not overwrite:
            raise QajaxError(f"{self.unfinished}: {fault}")
        return False

    def _read_rows(self, file: BinaryIO, questions: Sequence[tuple[str, str]]) -> None:
        end = file.tell()
        for asked in questions:
            row = _next_object(file)
            if (row.get("id"), row.get("question")) != asked:
                break
            self.rows.append(row)
            end = file.tell()
        file.truncate(end)


def _next_object(file: BinaryIO) -> dict[str, Any]:
    """Returns the JSON object on the next line, or an empty one if that line is missing, damaged or half written."""
    line = file.readline()
    with suppress(ValueError, RecursionError):
        if line.endswith(b"\n") and isinstance(value := json.loads(line), dict):
            return value
    return {}


def _write_csv(path: Path, rows: list[Row]) -> None:
    listed = max(len(row.get("candidates", ())) for row in rows)
    parts = [(number, key) for number in range(listed) for key in ("text", "confidence", "source")]
    header = [*_COLUMNS, "skipped", *(f"candidate_{number + 1}_{key}" for number, key in parts)]
    cells = [
        [
            *(row[key] for key in _COLUMNS),
            " | ".join(skipped_lines(row["skipped"], _MOST_SKIPPED)),
            *(row["candidates"][number][key] if number < len(row["candidates"]) else None for number, key in parts),
        ]
        for row in rows
    ]
    # Without the byte-order mark, Excel would not read the file as UTF-8.
    write_text(path, "\ufeff" + as_csv([header, *cells]))
