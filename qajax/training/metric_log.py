"""`metrics.jsonl`, and TensorBoard on request."""

import importlib.util
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qajax.errors import QajaxError
from qajax.files import write_json_lines

log = logging.getLogger(__name__)

METRICS = "metrics.jsonl"


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise QajaxError("train.tensorboard is on, but TensorBoard is not installed: pip install tensorboard.")


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    # What follows the last line break is half a line from a killed run, or nothing.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if isinstance(row, dict) and {"step", "split"} <= row.keys():
            yield row
        else:
            log.warning(f"{path}, line {number}: is damaged, and is dropped.")


class MetricLog:
    def __init__(self, path: Path, resumed_step: int, tensorboard_folder: Path | None) -> None:
        """Forgets lines past `resumed_step`, since the run is about to repeat those steps."""
        rows = [row for row in read_rows(path) if row["step"] <= resumed_step]
        write_json_lines(path, rows)
        self._path = path
        self._board = None
        if tensorboard_folder:
            from tensorboard.summary import Writer

            for stale in tensorboard_folder.glob("events.out.tfevents.*"):
                stale.unlink()
            self._board = Writer(str(tensorboard_folder))
            for row in rows:
                self._plot(row)

    def write(self, split: str, step: int, figures: dict[str, Any]) -> None:
        row = {"step": step, "split": split, **figures}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")
        self._plot(row)

    def close(self) -> None:
        if self._board:
            self._board.close()

    def _plot(self, row: dict[str, Any]) -> None:
        if not self._board:
            return
        for name, value in row.items():
            if name != "step" and isinstance(value, int | float):
                self._board.add_scalar(f"{row['split']}/{name}", value, row["step"])
        self._board.flush()
