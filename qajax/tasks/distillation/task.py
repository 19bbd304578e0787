"""Implements the training loop's `Task` for a reader that learns from a teacher."""

import math
from typing import Any

import numpy as np

from qajax.data.batching.sampling import WindowIndices
from qajax.files.store import Store
from qajax.tasks.distillation.config import DistillConfig
from qajax.tasks.distillation.loss import StudentBatch, StudentObjective
from qajax.tasks.distillation.teacher import Teacher, TeacherOutputs
from qajax.tasks.span_qa.task import SpanTask


class StudentTask(SpanTask):
    def __init__(self, teacher: Teacher, config: DistillConfig, *arguments: Any, **settings: Any) -> None:
        """Prepares the task. The other arguments are those of `SpanTask`."""
        super().__init__(*arguments, teacher_threshold=teacher.threshold, **settings)
        sampler, learns_to_decline = self._sampler, self._reader.abstains and teacher.threshold < math.inf
        self._outputs = TeacherOutputs(teacher, sampler.windows, sampler.own_paragraphs, config.temperature)
        weight = self._decoding.answerability_weight if learns_to_decline else None
        self._objective = StudentObjective(self._objective, config, weight, sampler.rows).terms
        self._knows_chance = False

    def before_training(self, run_folder: Store) -> None:
        self._outputs.fill(run_folder)

    def _rows(self, examples: WindowIndices, length: int) -> StudentBatch:
        rows, windows = super()._rows(examples, length), self._sampler.windows
        count = len(rows.weight)
        batch = StudentBatch(
            rows, np.zeros((count, 2, length), np.float32), np.zeros(count, np.float32), *np.zeros((2, count), bool)
        )
        for row, index, offset in self._sampler.places(examples):
            if target := self._outputs.target(index):
                window = windows.windows[index]
                batch.boundaries[row, :, offset : offset + window.size] = target.boundaries
                batch.no_answer_logit[row], batch.is_taught[row] = target.no_answer_logit, True
                batch.is_unlabelled[row] = windows.questions[window.question].answers is None
        return batch
