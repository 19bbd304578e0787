"""Has a teacher read the training questions once, and keeps its targets in the run's folder."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from qajax.data.batching.windows import Windows
from qajax.files.store import Store
from qajax.files.writing import atomic_write
from qajax.runtime import hosts
from qajax.tasks.distillation.targets import Target, averaged, carried
from qajax.tasks.span_qa.prediction import Predictor
from qajax.terminal.progress import ProgressReporter, on_progress

log = logging.getLogger(__name__)

TEACHER_OUTPUTS = "teacher_outputs"
_QUESTIONS_PER_FILE = 512


class Teacher(NamedTuple):
    name: str
    sha256: str
    settings: list[dict[str, Any]]
    """For each of its models, all besides the weights that decides what it teaches."""
    threshold: float
    """The no-answer threshold, which also suits a student who has learned its scores. Infinity never declines."""
    can_decline: tuple[bool, ...]
    """Whether each of its models ever declines."""
    open: Callable[[], Predictor]
    """Loads the teacher, which holds memory only while it reads."""


class TeacherOutputs:
    """The teacher's target for each window of the first `questions` of `windows`. `fill` must be called first."""

    def __init__(self, teacher: Teacher, windows: Windows, questions: int, temperature: float) -> None:
        self._teacher, self._windows, self._questions, self._temperature = teacher, windows, questions, temperature
        own = [window for window in windows.windows if window.question < questions]
        self._first_window = np.searchsorted([window.question for window in own], np.arange(questions + 1))
        # The windows lie end to end. Each has its start probabilities, its end probabilities and its no-answer logit.
        self._offsets = np.cumsum([0, *(2 * window.size + 1 for window in own)])
        self._values = np.full(self._offsets[-1], np.nan, np.float32)

    def target(self, window: int) -> Target | None:
        """Returns the target for the window with this index, or None if the teacher does not read it."""
        if window >= self._first_window[-1]:
            return None
        values = self._values[self._offsets[window] : self._offsets[window + 1]]
        return Target(values[:-1].reshape(2, -1), values[-1])

    def fill(self, run_folder: Store) -> None:
        """Loads the targets that the run has saved, and has the teacher read the rest. Every host must call it."""
        parts = [
            range(first, min(first + _QUESTIONS_PER_FILE, self._questions))
            for first in range(0, self._questions, _QUESTIONS_PER_FILE)
        ]
        paths = {part: run_folder / TEACHER_OUTPUTS / f"{part.start:08}.safetensors" for part in parts}
        missing = [part for part in parts if not hosts.by_leader(partial(_load, paths[part], self._values_of(part)))]
        for part in parts:
            self._values_of(part)[:] = hosts.broadcast_from_leader(self._values_of(part))
        if not missing:
            return
        done, predictor = self._questions - sum(map(len, missing)), self._teacher.open()
        log.info(f"The teacher reads {self._questions - done:,} of the {self._questions:,} training questions.")
        with ProgressReporter("reading", self._questions, done) as progress:
            for part in missing:
                with on_progress(None):
                    self._values_of(part)[:] = self._read(predictor, part)
                hosts.by_leader(partial(_save, paths[part], self._values_of(part)))
                progress.update(done := done + len(part))

    def _values_of(self, questions: range) -> Float[np.ndarray, "values"]:
        first, end = self._offsets[self._first_window[[questions.start, questions.stop]]]
        return self._values[first:end]

    def _read(self, predictor: Predictor, part: range) -> Float[np.ndarray, "values"]:
        windows, can_decline = self._windows, self._teacher.can_decline
        # Without labels, the teacher does not warn of answers that its own windows would miss.
        asked = [replace(windows.questions[index], answers=None) for index in part]
        members, values = predictor.distributions(asked, self._teacher.name), [np.zeros(0)]
        for window in windows.windows[self._first_window[part.start] : self._first_window[part.stop]]:
            tokens, place = windows.contexts[window.question], window.question - part.start
            target = averaged(
                [carried(each[place], tokens, window, self._temperature) for each in members], can_decline
            )
            values.append(np.append(target.boundaries, target.no_answer_logit))
        return np.concatenate(values)


def _save(path: Store, values: Float[np.ndarray, "values"]) -> None:
    with path.write() as local, atomic_write(local) as partial_file:
        partial_file.write_bytes(safetensors.numpy.save({_sha256(values): values}))


def _load(path: Store, values: Float[np.ndarray, "values"]) -> bool:
    """Fills `values` from `path`, and says whether that worked. The one array in the file is named by its checksum."""
    if not path.is_file():
        return False
    with suppress(safetensors.SafetensorError, ValueError):
        ((name, found),) = safetensors.numpy.load(path.read().read_bytes()).items()
        if name == _sha256(found) and found.shape == values.shape:
            values[:] = found
            return True
    log.warning(f"{path}: is damaged, so the teacher reads its questions again.")
    return False


def _sha256(values: Float[np.ndarray, "values"]) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()
