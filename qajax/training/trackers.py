"""Feeds a run's metrics to Weights & Biases and MLflow, each in a process of its own.

Their libraries wait for the network, print, take over signals and keep global state. In another process, none of that
can reach training. `tracker_process.py` is that program.
"""

import json
import logging
import re
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, Literal

from qajax.config import flatten, read_yaml, without_keys
from qajax.files.store import Store
from qajax.training.tracker_process import Row

log = logging.getLogger(__name__)

CURVE_FILE = "tracker_id.txt"

_PROGRAM = Path(__file__).with_name("tracker_process.py")
_RECIPE_FILE = "config.yaml"
_USERS_TEXT = ("description", "model.labels")
_PATIENCE_SECONDS, _RETRY_SECONDS = 30.0, 300.0


class Trackers:
    """The trackers of one run. Only `finish` waits for them, and what goes wrong in one is only a warning."""

    def __init__(self, names: Sequence[str], folder: Store, rows: Sequence[Row]) -> None:
        """Starts the trackers `names`, and gives each the `rows` that were logged before, in case it lacks some."""
        self._messages: list[Any] = [_describe(folder), *rows] if names else []
        self._senders = {name: _Sender(name, self._messages) for name in dict.fromkeys(names)}
        self._warned: set[str] = set()

    def send(self, row: Row) -> None:
        for name, sender in self._senders.items():
            if sender.fault and name not in self._warned:
                self._warned.add(name)
                log.warning(f"{name} failed: {sender.fault}. Training goes on, and it will be tried again.")
        if self._senders:
            self._broadcast(row, _RETRY_SECONDS)

    def stop(self) -> None:
        """Leaves the trackers to catch up by themselves. If they cannot, the resumed run sends what is missing."""
        for sender in self._senders.values():
            sender.outbox.put("stopped")

    def abandon(self) -> None:
        """Ends the trackers without another word, since the curve is now another process's."""
        for sender in self._senders.values():
            sender.abandon()

    def finish(self, ending: Literal["finished", "failed"], is_stopping: Callable[[], bool]) -> None:
        """Gives the trackers a last chance to catch up, until the time for that is over or the run is told to stop."""
        self._broadcast(ending, retry_seconds=0)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for name, sender in self._senders.items():
            while not sender.has_ended.wait(0.05) and time.monotonic() < deadline:
                if is_stopping():
                    return
            if fault := sender.abandon():
                log.warning(f"{name} may lack some of this run's metrics: {fault}. All are in metrics.jsonl.")

    def _broadcast(self, message: Row | str, retry_seconds: float) -> None:
        """Sends `message` to every tracker, and first restarts any that failed and was last started long enough ago."""
        for name, sender in self._senders.items():
            if sender.fault and time.monotonic() - sender.started >= retry_seconds:
                self._senders[name] = _Sender(name, self._messages)
            self._senders[name].outbox.put(message)
        self._messages.append(message)


class _Sender:
    """One tracker's process. Threads talk to it, since a pipe to a process that is stuck fills up."""

    def __init__(self, name: str, messages: Sequence[Any]) -> None:
        self.started, self.has_ended = time.monotonic(), threading.Event()
        self.fault: str | None = None
        self.outbox: SimpleQueue[Any] = SimpleQueue()
        for message in messages:
            self.outbox.put(message)
        try:
            # With -P, no file beside the program hides a library. In its own session, Ctrl-C does not reach it.
            command, pipe = [sys.executable, "-P", str(_PROGRAM), name], subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
            )
        except OSError as error:
            self.fault = f"its process did not start ({error.strerror})"
            self.has_ended.set()
            return
        threading.Thread(target=self._feed, args=[self._process.stdin], daemon=True).start()
        threading.Thread(target=self._watch, args=[self._process.stdout], daemon=True).start()

    def abandon(self) -> str | None:
        """Ends the process if it is still running, and returns what went wrong, if anything did."""
        if self.has_ended.is_set():
            return self.fault
        self._process.kill()
        return "it did not answer in time"

    def _feed(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # If the process has died, `_watch` says why.
            while (message := self.outbox.get()) is not None:
                pipe.write(json.dumps(message).encode() + b"\n")
                pipe.flush()

    def _watch(self, pipe: IO[bytes]) -> None:
        with pipe:
            reason = pipe.read().decode(errors="replace").rstrip(".")
        if status := self._process.wait():
            self.fault = reason or f"its process ended with status {status}"
        self.outbox.put(None)
        self.has_ended.set()


def _describe(folder: Store) -> dict[str, Any]:
    """Returns the run's name, its settings, and the id of its curve, which the folder keeps for any machine to find."""
    file, recipe = folder / CURVE_FILE, folder / _RECIPE_FILE
    stored = file.read().read_bytes().strip() if file.is_file() else b""
    if re.fullmatch(rb"[0-9a-f]{32}", stored):
        curve = stored.decode()
    else:
        file.write_text(f"{(curve := uuid.uuid4().hex)}\n")
    settings = flatten(without_keys(read_yaml(recipe.read()), _USERS_TEXT)) if recipe.is_file() else {}
    # A study's run is STUDY/VARIANT/SEED. More of the path would only tell of the machine.
    name = "/".join(re.findall(r"[^/\\]+", str(folder).rpartition("://")[2])[-3:])
    return {"curve": curve, "name": name, "settings": settings, "patience": _PATIENCE_SECONDS}
