"""Learns in a process of its own, so that the page stays quick and a failure there loses no review."""

import json
import re
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from qajax.errors import QajaxError
from qajax.extraction.reviewing.review import Review
from qajax.extraction.tables.entries import Entry, Key, said
from qajax.server.review.views import said_view

_MESSAGE = re.compile(r"^(warning|error): (.*(?:\n .*)*)", re.MULTILINE)


class Lessons:
    """Runs `command`, which prints its progress and then its result as lines of JSON, and stops when its input ends."""

    def __init__(self, review: Review, command: Sequence[str]) -> None:
        self._review, self._command, self._lock = review, command, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._ended: tuple[dict[str, Any], Mapping[Key, Entry]] | None = None
        self._watcher = threading.Thread()
        self.status: dict[str, Any] = {"number": 0, "state": "idle"}
        """The last lesson's number, its state, and while it runs its progress."""
        self.result: dict[str, Any] = {}

    def start(self, replaces_any: bool) -> None:
        with self._lock, self._review.lock:
            if self.status["state"] == "running":
                raise QajaxError("Learn is running already.")
            messages, before = tempfile.TemporaryFile(), dict(self._review.entries)  # noqa: SIM115
            # In a session of its own it misses the terminal's Ctrl-C, so it stops only in the way that keeps its work.
            self._process = process = subprocess.Popen(
                [*self._command, *["--replace-any"] * replaces_any],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                start_new_session=True,
            )
            self.status = {"number": self.status["number"] + 1, "state": "running"}
            self._watcher = threading.Thread(target=self._watch, args=(process, messages, before), daemon=True)
            self._watcher.start()

    def stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def close(self) -> None:
        self.stop()
        if self._watcher.is_alive():
            self._watcher.join()

    def keep_in_step(self) -> None:
        """Keeps the review in step with its file, and then tells of a lesson that had ended, with what it changed."""
        ended = self._ended
        self._review.keep_in_step()
        if ended:
            (result, before), self._ended = ended, None
            with self._review.lock:
                pairs = [(before.get(key, now), now) for key, now in self._review.entries.items()]
            changed = [
                {"source": old.source, "field": old.field.name, **said_view(old.cell)}
                for old, now in pairs
                if not (old.cell.reviewed or now.cell.reviewed) and said(old.cell) != said(now.cell)
            ]
            self.result = result | {"changed": changed}
            self.status = {"number": self.status["number"], "state": result["state"]}

    def _watch(self, process: "subprocess.Popen[bytes]", messages: IO[bytes], before: Mapping[Key, Entry]) -> None:
        assert process.stdin
        assert process.stdout
        result: dict[str, Any] = {}
        with messages, process:
            for line in process.stdout:
                with suppress(ValueError, TypeError):  # A plugin may print too.
                    result |= json.loads(line)
                self.status = self.status | {"progress": result.get("progress")}
            was_stopped, _ = process.stdin.closed, process.wait()
            messages.seek(0)
            said_there = messages.read().decode(errors="replace")
        found = _MESSAGE.findall(said_there)
        errors = [text for kind, text in found if kind == "error"]
        state = "done" if "report" in result else "asking" if "others" in result else "stopped" if was_stopped else None
        crash = f"It ended with status {process.returncode}. {said_there.strip().rpartition(chr(10))[2]}"
        self._ended = (
            result
            | {"state": state or "failed", "error": None if state else "\n".join(errors) or crash}
            | {"warnings": [*{text: None for kind, text in found if kind == "warning"}]},
            before,
        )
