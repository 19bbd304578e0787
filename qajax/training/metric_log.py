"""Writes a run's metrics to `metrics.jsonl`, and optionally to TensorBoard and to trackers."""

import importlib.util
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, Self

from qajax.errors import QajaxError, TakenOverError
from qajax.files.store import Store
from qajax.files.writing import writing
from qajax.runtime import hosts
from qajax.training.config import TrainConfig
from qajax.training.tracker_process import Row
from qajax.training.trackers import CURVE_FILE, Trackers

log = logging.getLogger(__name__)

METRICS_FILE, TENSORBOARD = "metrics.jsonl", "tensorboard"


def require_packages(config: TrainConfig) -> None:
    """Raises an error if `config` sends metrics to TensorBoard or a tracker whose package is not installed."""
    reasons = {name: f"train.trackers has {name}" for name in config.trackers}
    for name, reason in (reasons | ({TENSORBOARD: "train.tensorboard is on"} if config.tensorboard else {})).items():
        # These packages leave folders of their own names, which Python would take for packages without an origin.
        if not getattr(importlib.util.find_spec(name), "origin", None):
            raise QajaxError(
                f"{reason}, but it is not installed. Install qajax with its {name} extra: pip install '.[{name}]'."
            )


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
    """A run's open log, as a context manager. With several hosts, only the leader writes and sends."""

    def __init__(
        self, run_folder: Store, kept_until: Mapping[str, int], config: TrainConfig, is_stopping: Callable[[], bool]
    ) -> None:
        """Opens the log, and drops each split's lines after its step in `kept_until`, which the run will repeat.

        `is_stopping` says whether the run has been asked to stop, in which case closing waits for no tracker.
        """
        self._folder, self._is_stopping, self._closing = run_folder, is_stopping, ExitStack()
        self._board, self._trackers = None, Trackers((), run_folder, ())
        hosts.on_all_hosts(lambda: self._open(kept_until, config) if hosts.is_leader() else None)

    def _open(self, kept_until: Mapping[str, int], config: TrainConfig) -> None:
        require_packages(config)
        file = self._folder / METRICS_FILE
        if not file.exists():  # A run that replaces another must not continue that one's curve.
            (self._folder / CURVE_FILE).delete()
        rows = [row for row in read_rows(file) if row["step"] <= kept_until.get(row["split"], 0)]
        file.write_json_lines(rows)
        if config.tensorboard:
            from tensorboard.summary import Writer

            events = self._folder / TENSORBOARD
            for name in events.list():
                if name.startswith("events.out.tfevents."):
                    (events / name).delete()
            path = self._closing.enter_context(events.write())
            self._board = self._closing.enter_context(closing(Writer(str(path))))
            for row in rows:
                self._plot(row)
        self._trackers = Trackers(config.trackers, self._folder, [*map(_scalars, rows)])

    def write(self, split: str, step: int, figures: dict[str, Any]) -> None:
        if not hosts.is_leader():
            return
        row = {"step": step, "split": split, **figures}
        with (self._folder / METRICS_FILE).write() as path, writing(path), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row, allow_nan=False) + "\n")
        self._plot(row)
        self._trackers.send(_scalars(row))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._closing:
            if isinstance(error, TakenOverError):
                self._trackers.abandon()
            elif self._is_stopping() or isinstance(error, KeyboardInterrupt | SystemExit):
                self._trackers.stop()
            else:
                self._trackers.finish("failed" if error else "finished", self._is_stopping)

    def _plot(self, row: dict[str, Any]) -> None:
        if not self._board:
            return
        step, _, figures = _scalars(row)
        for name, value in figures.items():
            self._board.add_scalar(name, value, step)
        self._board.flush()


def _scalars(row: dict[str, Any]) -> Row:
    """Returns a line of the log as curves take it: only its numbers, named as in `train/loss`."""
    numbers = {name: value for name, value in row.items() if name != "step" and isinstance(value, int | float)}
    return row["step"], row["split"], {f"{row['split']}/{name}": value for name, value in numbers.items()}
