"""The training loop: steps, logging, validation, checkpoints and exact resume."""

import logging
import math
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import asdict
from functools import partial
from statistics import fmean
from typing import Any

import jax
import numpy as np

from qajax.errors import DivergedError
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.params import Params
from qajax.runtime import hosts
from qajax.runtime.memory import release_if_crowded
from qajax.runtime.signals import Cancelled, StopRequest, deferring_stops
from qajax.terminal.progress import ProgressReporter
from qajax.training.choice import choose_checkpoint
from qajax.training.config import TrainConfig
from qajax.training.devices import calls_ahead, shard_batch, unreplicate
from qajax.training.metric_log import MetricLog
from qajax.training.optimizer import OptimizerConfig, make_schedule, make_sharded_optimizer, rate_factors
from qajax.training.pace import Workload, forecast, rehearse
from qajax.training.record import RECENT_STEPS, TrainRecord
from qajax.training.saving import SharedCheckpoints, restore
from qajax.training.state import StateFormat
from qajax.training.step import PackedMetrics, StepMetrics, make_step
from qajax.training.task import Batch, Task, Validation

log = logging.getLogger(__name__)


def fit(
    task: Task,
    params: Params,
    config: TrainConfig,
    optimizer: OptimizerConfig,
    seed: int,
    folder: PathLike | Store,
    workload: Workload | None = None,
) -> TrainRecord:
    """Trains to the last step, starting from the latest checkpoint in `folder` if there is one.

    Given a `workload`, it first logs how long that will take. Ctrl-C and SIGTERM take effect only after the current
    step has finished and been checkpointed.
    """
    folder = open_store(folder)
    with closing(SharedCheckpoints(folder)) as checkpoints:
        loop = _Loop(task, params, config, optimizer, seed, folder, checkpoints, workload)
        with (
            deferring_stops() as stop,
            MetricLog(folder, loop.logged_until(), config, lambda: bool(loop.is_stopping or stop.signal)) as metrics,
        ):
            loop.run(metrics, stop)
            saved = checkpoints.latest_step()
        if loop.is_stopping or (stop.signal and hosts.is_single_process()):
            log.info(f"Saved step {saved} of {loop.total_steps}.")
            stop.exit_by_signal()
        checkpoints.prune()
    return loop.record


class _Loop:
    def __init__(
        self,
        task: Task,
        params: Params,
        config: TrainConfig,
        optimizer_config: OptimizerConfig,
        seed: int,
        folder: Store,
        checkpoints: SharedCheckpoints,
        workload: Workload | None,
    ) -> None:
        self.task, self.config, self.checkpoints = task, config, checkpoints
        self.total_steps = total = config.total_steps(task.steps_per_epoch)
        self.validated = config.validated_steps(total) | ({0} if task.validate_start else set())
        # The rates to log are computed up front. Between steps, computing one would queue behind them on the device.
        self.rates = np.broadcast_to(make_schedule(optimizer_config, total)(np.arange(total)), total)
        optimizer, decay = make_sharded_optimizer(optimizer_config, total), optimizer_config.average_decay
        self.format = StateFormat(params, optimizer, rate_factors(optimizer_config, params), bool(decay))
        self.step = make_step(task.loss, optimizer, seed, decay)

        params, latest = jax.tree.map(hosts.broadcast_from_leader, params), checkpoints.latest_step()
        pace = None
        if workload and latest != total:
            pace = rehearse(workload, self.step, partial(self.format.first, params), params, config.micro_batch_size)
        if latest is None:
            self.record = TrainRecord()
            self.check_symptoms(params)
            self.state = self.format.first(params)
        else:
            trees, saved = restore(folder, latest, self.format.blank_trees())
            self.state, self.record = self.format.from_trees(trees), TrainRecord(**saved)
            log.info(f"Resuming from step {latest} of {total}.")
        if pace:
            self.record.seconds += pace.compiling
            self.record.compile_seconds += pace.compiling
            validations = sum(step > self.logged_until()["holdout"] for step in self.validated)
            log.info(forecast(pace, total - self.record.step, validations))
        self.compiled_shapes: set[Any] = set()
        self.is_stopping = False
        self.clock = time.monotonic()

    @property
    def owes_validation(self) -> bool:
        """Whether the current step is due a validation that has not run yet."""
        return self.record.step in self.validated and self.record.step != self.logged_until()["holdout"]

    def logged_until(self) -> dict[str, int]:
        """Returns, for each split of the metric log, the last step that the record accounts for."""
        return {"train": self.record.step, "holdout": (self.record.validation or {"step": -1})["step"]}

    def run(self, metrics: MetricLog, stop: StopRequest) -> None:
        config, step = self.config, self.record.step
        if self.owes_validation:
            self.save(metrics, stop)
            release_if_crowded()
        in_flight: list[PackedMetrics] = []
        with ProgressReporter("training", self.total_steps, step) as progress:
            while step < self.total_steps and not self.is_stopping:
                batch = shard_batch(self.task.batch(step), config.micro_batch_size)
                step += 1
                in_flight.append(self.launch(batch, step, wants_stop=bool(stop.signal)))

                must_save = step in self.validated or self.is_due(step, config.checkpoint_every)
                while len(in_flight) > (0 if must_save or self.is_stopping else calls_ahead()):
                    self.record_step(unreplicate(in_flight.pop(0)).unpacked(), metrics, progress)
                    # Several hosts must stop at the same step, so they use `stop_votes` and not their own signal.
                    self.is_stopping |= bool(stop.signal) and hosts.is_single_process()
                release_if_crowded()
                if must_save or self.is_stopping:
                    self.save(metrics, stop)
                    release_if_crowded()

    def launch(self, batch: Batch, step: int, wants_stop: bool) -> PackedMetrics:
        """Dispatches a training step without waiting for it, and returns its metrics, which are still on device."""
        started, shapes = time.monotonic(), tuple(leaf.shape for leaf in jax.tree.leaves(batch))
        number, vote = (np.full(jax.local_device_count(), value, np.int32) for value in (step, wants_stop))
        self.state, figures = self.step(self.state, batch, number, vote)
        if shapes not in self.compiled_shapes:
            self.compiled_shapes.add(shapes)
            self.record.compile_seconds += time.monotonic() - started
        return figures

    def is_due(self, step: int, interval: int) -> bool:
        return step % interval == 0 or step == self.total_steps

    def record_step(self, figures: StepMetrics, metrics: MetricLog, progress: ProgressReporter) -> None:
        """Records a finished step's metrics, checks that they are finite, and logs them if that is due."""
        record, task = self.record, self.task
        record.step += 1
        self.is_stopping |= bool(figures.stop_votes)
        terms = [(f"loss's term {name}", value) for name, value in figures.terms.items()]
        for name, value in (("loss", figures.loss), ("gradient", figures.gradient_norm), *terms):
            if not math.isfinite(value):
                raise self.diverged(name)
        now = time.monotonic()
        record.seconds += now - self.clock
        self.clock = now
        record.unlogged_loss += float(figures.loss)
        for name, value in figures.terms.items():
            record.unlogged_terms.setdefault(name, []).append(float(value))
        record.recent_loss += (float(figures.loss) - record.recent_loss) / min(record.step, RECENT_STEPS)

        steps = record.step - record.logged_step
        loss = record.unlogged_loss / steps
        rate = steps * task.units_per_epoch / task.steps_per_epoch / (record.seconds - record.logged_seconds)
        must_log = self.is_due(record.step, self.config.log_every)
        progress.update(record.step, {"loss": loss, f"{task.unit}_per_second": rate}, is_logged=must_log)
        if must_log:
            row = {
                "epoch": record.step / task.steps_per_epoch,
                "loss": loss,
                **{f"loss_{name}": fmean(values) for name, values in record.unlogged_terms.items()},
                "gradient_norm": float(figures.gradient_norm),
                "learning_rate": float(self.rates[record.step - 1]),
                f"{task.unit}_per_second": rate,
                "seconds": record.seconds,
            }
            metrics.write("train", record.step, row)
            record.logged_step, record.logged_seconds, record.unlogged_loss = record.step, record.seconds, 0.0
            record.unlogged_terms = {}

    def save(self, metrics: MetricLog, stop: StopRequest) -> None:
        """Runs the validation if one is due, and saves a checkpoint.

        A stop request does not wait for a validation, which can take minutes. The resumed run does it first instead.
        """
        record, trees = self.record, self.format.to_trees(self.state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trees)):
            raise self.diverged("update")
        validation = None
        if self.owes_validation and not self.is_stopping:
            with suppress(Cancelled), stop.cancelling() if hosts.is_single_process() else nullcontext():
                validation = self.validate(trees["params"])
            self.is_stopping = validation is None
        if validation:
            self.record_validation(validation, metrics)
        if validation and record.step:
            self.check_symptoms(trees["params"])
        self.checkpoints.save(record.step, trees, asdict(record), validation and validation.score, record.choice)
        self.clock = time.monotonic()

    def record_validation(self, validation: Validation, metrics: MetricLog) -> None:
        record = self.record
        # If an earlier validation left no example scores to compare with, the best score goes on deciding.
        if validation.example_scores is not None and (record.rivals or not record.validation):
            record.choice, record.rivals = choose_checkpoint(record.rivals, record.step, validation)
        record.validation = {"step": record.step, **validation.figures}
        if record.step == 0:
            record.start = record.validation
        if validation.score is not None:
            times = {"seconds": record.seconds, "compile_seconds": record.compile_seconds}
            metrics.write("holdout", record.step, {"score": validation.score, **validation.figures, **times})
            log.info(f"Step {record.step}: holdout score {validation.score:.4g}.")

    def validate(self, params: Params) -> Validation:
        try:
            if self.record.step == 0 and self.task.validate_start:
                return self.task.validate_start(params)
            return self.task.validate(params)
        except DivergedError:
            raise self.diverged("model's output") from None

    def check_symptoms(self, params: Params) -> None:
        """Asks the task for signs that the model is not learning, and records and logs them."""
        record = self.record
        record.symptoms = self.task.symptoms(params, record.recent_loss if record.step >= RECENT_STEPS else None)
        for symptom in record.symptoms:
            log.warning(f"Step {record.step}: {symptom}")

    def diverged(self, what: str) -> DivergedError:
        latest = self.checkpoints.latest_step()
        kept = "No checkpoint had been saved" if latest is None else f"The checkpoint of step {latest} is kept"
        return DivergedError(
            f"Training stopped: the {what} is not finite at step {self.record.step}. {kept}. "
            "Try a lower optimizer.learning_rate."
        )
