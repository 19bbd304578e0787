"""The training loop: steps, logging, validation, checkpoints and exact resume."""

import logging
import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from qajax.checkpoint import Checkpoints
from qajax.config import Config
from qajax.errors import DivergedError
from qajax.params import Params
from qajax.runtime.hardware import Precision
from qajax.runtime.memory import release_if_crowded
from qajax.terminal import ProgressBar
from qajax.training.devices import calls_ahead, deal, first_replica, replicate
from qajax.training.metric_log import METRICS, MetricLog
from qajax.training.optimizer import OptimizerConfig, make_optimizer, make_schedule, rate_factors
from qajax.training.step import State, StepFigures, make_step
from qajax.training.task import Batch, Task

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"

_RECENT_STEPS = 50


class TrainConfig(Config):
    epochs: PositiveFloat = 2.0
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 32
    micro_batch_size: PositiveInt | None = None
    precision: Precision = "auto"
    remat: bool = False
    eval_every: PositiveInt = 1000
    evaluations: PositiveInt | None = None
    checkpoint_every: PositiveInt = 500
    log_every: PositiveInt = 20
    tensorboard: bool = False

    def total_steps(self, steps_per_epoch: int) -> int:
        return self.max_steps or max(round(self.epochs * steps_per_epoch), 1)

    def validated_steps(self, total: int) -> set[int]:
        if self.evaluations:
            parts = min(self.evaluations, total)
            return {total * part // parts for part in range(1, parts + 1)}
        return {*range(self.eval_every, total, self.eval_every), total}


@dataclass
class Record:
    """What a checkpoint holds besides the arrays."""

    step: int = 0
    seconds: float = 0.0
    """Spent on training steps, compilation included and validation not."""
    compile_seconds: float = 0.0
    logged_step: int = 0
    logged_seconds: float = 0.0
    unlogged_loss: float = 0.0
    validation: dict[str, Any] | None = None
    """The figures of the last validation, and its step."""
    recent_loss: float = 0.0
    symptoms: list[str] = field(default_factory=list)
    """Signs that the model was not learning, as of the last validation."""


def fit(task: Task, params: Params, config: TrainConfig, optimizer: OptimizerConfig, seed: int, folder: Path) -> Record:
    """Trains to the last step, starting from the latest checkpoint in `folder` if there is one."""
    with closing(Checkpoints(folder / CHECKPOINTS)) as checkpoints:
        loop = _Loop(task, params, config, optimizer, seed, checkpoints)
        board = folder / "tensorboard" if config.tensorboard else None
        with closing(MetricLog(folder / METRICS, loop.record.step, board)) as metrics:
            loop.run(metrics)
    return loop.record


class _Loop:
    def __init__(
        self,
        task: Task,
        params: Params,
        config: TrainConfig,
        optimizer_config: OptimizerConfig,
        seed: int,
        checkpoints: Checkpoints,
    ) -> None:
        self.task, self.config, self.checkpoints = task, config, checkpoints
        self.total_steps = config.total_steps(task.steps_per_epoch)
        self.schedule = make_schedule(optimizer_config, self.total_steps)
        optimizer = make_optimizer(optimizer_config, self.total_steps)
        factors = rate_factors(optimizer_config, params)
        self.step = make_step(task.loss, optimizer, seed, optimizer_config.average_decay, factors)

        average = params if optimizer_config.average_decay else None
        state, self.record = State(params, jax.jit(optimizer.init)(params), average), Record()
        if (latest := checkpoints.latest_step()) is not None:
            trees, saved = checkpoints.restore(latest, state.to_trees())
            state, self.record = State.from_trees(trees), Record(**saved)
            log.info(f"Resuming from step {latest} of {self.total_steps}.")
        else:
            self.examine(params)
        self.state = replicate(state)
        self.compiled_shapes: set[Any] = set()
        self.clock = time.monotonic()

    def run(self, metrics: MetricLog) -> None:
        config, validated = self.config, self.config.validated_steps(self.total_steps)
        in_flight: list[StepFigures] = []
        with ProgressBar("training", self.total_steps, self.record.step) as bar:
            for step in range(self.record.step + 1, self.total_steps + 1):
                batch = deal(self.task.batch(step - 1), config.micro_batch_size)
                in_flight.append(self.launch(batch, step))

                must_validate = step in validated
                must_save = must_validate or self.is_due(step, config.checkpoint_every)
                while len(in_flight) > (0 if must_save else calls_ahead()):
                    self.take_in(first_replica(in_flight.pop(0)), metrics, bar)
                if must_save:
                    self.save(metrics, must_validate)
                release_if_crowded()

    def launch(self, batch: Batch, step: int) -> StepFigures:
        started, shapes = time.monotonic(), tuple(leaf.shape for leaf in jax.tree.leaves(batch))
        self.state, figures = self.step(self.state, batch, np.full(jax.local_device_count(), step))
        if shapes not in self.compiled_shapes:
            self.compiled_shapes.add(shapes)
            self.record.compile_seconds += time.monotonic() - started
        return figures

    def is_due(self, step: int, interval: int) -> bool:
        return step % interval == 0 or step == self.total_steps

    def take_in(self, figures: StepFigures, metrics: MetricLog, bar: ProgressBar) -> None:
        record, task = self.record, self.task
        record.step += 1
        for name, value in (("loss", figures.loss), ("gradient", figures.gradient_norm)):
            if not math.isfinite(value):
                raise self.diverged(name)
        now = time.monotonic()
        record.seconds += now - self.clock
        self.clock = now
        record.unlogged_loss += float(figures.loss)
        record.recent_loss += (float(figures.loss) - record.recent_loss) / min(record.step, _RECENT_STEPS)

        steps = record.step - record.logged_step
        loss = record.unlogged_loss / steps
        rate = steps * task.units_per_epoch / task.steps_per_epoch / (record.seconds - record.logged_seconds)
        must_log = self.is_due(record.step, self.config.log_every)
        bar.update(record.step, f"loss {loss:.3f}", f"{rate:,.1f} {task.unit}/s", milestone=must_log)
        if must_log:
            row = {
                "epoch": record.step / task.steps_per_epoch,
                "loss": loss,
                "gradient_norm": float(figures.gradient_norm),
                "learning_rate": float(self.schedule(record.step - 1)),
                f"{task.unit}_per_second": rate,
                "seconds": record.seconds,
            }
            metrics.write("train", record.step, row)
            record.logged_step, record.logged_seconds, record.unlogged_loss = record.step, record.seconds, 0.0

    def save(self, metrics: MetricLog, validate: bool) -> None:
        record, trees = self.record, first_replica(self.state).to_trees()
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trees)):
            raise self.diverged("update")
        score = None
        if validate:
            try:
                score, figures = self.task.validate(trees["params"])
            except DivergedError:
                raise self.diverged("model's output") from None
            record.validation = {"step": record.step, **figures}
            times = {"seconds": record.seconds, "compile_seconds": record.compile_seconds}
            metrics.write("holdout", record.step, {"score": score, **figures, **times})
            log.info(f"Step {record.step}: holdout score {score:.4g}.")
            self.examine(trees["params"])
        self.checkpoints.save(record.step, trees, asdict(record), score)
        self.clock = time.monotonic()

    def examine(self, params: Params) -> None:
        record = self.record
        record.symptoms = self.task.symptoms(params, record.recent_loss if record.step >= _RECENT_STEPS else None)
        for symptom in record.symptoms:
            log.warning(f"Step {record.step}: {symptom}")

    def diverged(self, what: str) -> DivergedError:
        latest = self.checkpoints.latest_step()
        kept = "No checkpoint had been saved" if latest is None else f"The checkpoint of step {latest} is kept"
        return DivergedError(
            f"Training stopped: the {what} is not finite at step {self.record.step}. {kept}. "
            "Try a lower optimizer.learning_rate."
        )
