"""Writes a run's metrics to `metrics.jsonl`, and optionally to TensorBoard."""

import importlib.util
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any

from qajax.errors import QajaxError
from qajax.files.store import Store
from qajax.files.writing import writing
from qajax.runtime import hosts

log = logging.getLogger(__name__)

METRICS_FILE, TENSORBOARD = "metrics.jsonl", "tensorboard"


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise QajaxError("train.tensorboard is on, but TensorBoard is not installed: pip install tensorboard.")


def read_rows(file: Store) -> Iterator[dict[str, Any]]:
    # What follows the last line break is half a line from a killed run, or nothing.
    lines = file.read().read_bytes().split(b"\n")[:-1] if file.exists() else []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if isinstance(row, dict) and {"step", "split"} <= row.keys():
            yield row
        else:
            log.warning(f"{file}, line {number}: is damaged, and is dropped.")


class MetricLog:
    def __init__(self, run_folder: Store, kept_until: Mapping[str, int], tensorboard: bool) -> None:
        """Opens the log, and drops each split's lines after its step in `kept_until`, which the run will repeat.

        With several hosts, only the leader writes.
        """
        self._folder, self._board, self._closing = run_folder, None, ExitStack()
        hosts.on_all_hosts(lambda: self._open(kept_until, tensorboard) if hosts.is_leader() else None)

    def _open(self, kept_until: Mapping[str, int], tensorboard: bool) -> None:
        file = self._folder / METRICS_FILE
        rows = [row for row in read_rows(file) if row["step"] <= kept_until.get(row["split"], 0)]
        file.write_json_lines(rows)
        if tensorboard:
            from tensorboard.summary import Writer

            events = self._folder / TENSORBOARD
            for name in events.list():
                if name.startswith("events.out.tfevents."):
                    (events / name).delete()
            path = self._closing.enter_context(events.write())
            self._board = self._closing.enter_context(closing(Writer(str(path))))
            for row in rows:
                self._plot(row)

    def write(self, split: str, step: int, figures: dict[str, Any]) -> None:
        if not hosts.is_leader():
            return
        row = {"step": step, "split": split, **figures}
        with (self._folder / METRICS_FILE).write() as path, writing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")
        self._plot(row)

    def close(self) -> None:
        self._closing.close()

    def _plot(self, row: dict[str, Any]) -> None:
        if not self._board:
            return
        for name, value in row.items():
            if name != "step" and isinstance(value, int | float):
                self._board.add_scalar(f"{row['split']}/{name}", value, row["step"])
        self._board.flush()
