"""Loads and checks everything that a run needs, before anything is written to its folder."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from qajax import params
from qajax.config import flatten
from qajax.data.splits import describe_size
from qajax.errors import quoted
from qajax.files.store import Store
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.recipe import Recipe
from qajax.runs.resolve import resolve
from qajax.runtime.hardware import compute_dtype, describe_hardware
from qajax.runtime.memory import without_cycle_collection
from qajax.runtime.nvidia import why_gpu_is_unused
from qajax.tasks.reporting import ReportingTask
from qajax.terminal.text import columns
from qajax.training.metric_log import require_packages
from qajax.training.optimizer import check_optimizer, rate_factors, warn_of_misfit_rate

log = logging.getLogger(__name__)

_PATH_KEYS = (
    "model.pretrained",
    "data.train",
    "data.holdout",
    "data.eval",
    "data.fields",
    "data.glove",
    "distill.teacher",
    "distill.unlabelled",
)


@dataclass(frozen=True)
class Plan:
    """A run that is ready to train: its starting model, its task, and the summary that `--dry-run` prints."""

    model: Model
    task: ReportingTask
    summary: dict[str, Any]
    start_fingerprints: dict[str, Any]
    before_training: Callable[[Store], None] | None
    """Does the work that needs the run's folder and must precede the first step, such as a teacher's reading."""

    def host_invariants(self) -> dict[str, Any]:
        """Returns the values that must be equal on all hosts. Hashes replace paths, which may differ by host."""
        recipe = flatten(self.model.config.model_dump(mode="json"))
        facts = {key: value for key, value in recipe.items() if key not in _PATH_KEYS}
        facts |= {f"the hash of data.{split}": data["sha256"][:12] for split, data in self.summary["data"].items()}
        batch = {str(index): leaf for index, leaf in enumerate(jax.tree.leaves(self.task.batch(0)))}
        facts["the hash of the teacher"] = self.start_fingerprints.get("teacher_sha256")
        facts["the teacher's settings"] = self.start_fingerprints.get("teacher_settings")
        return facts | {"the hash of the first batch's tokens": params.fingerprint(batch)[:12]}


@without_cycle_collection()
def make_plan(config: Recipe, init: Model | None = None, resumed: Store | None = None) -> Plan:
    """Resolves the recipe, and makes its task. `resumed` is the folder of the run that it goes on with, if any."""
    require_packages(config.train)
    if message := why_gpu_is_unused():
        log.warning(message)
    warn_of_misfit_rate(config.optimizer)
    _warn_of_moved_patterns(config)
    model, splits, teacher, fingerprints = resolve(config, init, resumed)
    kind = kind_of(model.config)
    student = kind.make_student_task(model, splits, teacher) if teacher else None
    config, task = model.config, student or kind.make_task(model, splits)
    check_optimizer(config.optimizer, model.params)
    if config.loss.type or config.loss.weights:
        # Tracing the loss checks the names and the shapes of its terms.
        jax.eval_shape(task.loss, model.params, task.batch(0), jax.random.key(0))
    leaves = params.by_path(model.params)
    factors = params.by_path(rate_factors(config.optimizer, model.params) or {})

    steps = config.train.total_steps(task.steps_per_epoch)
    if (config.optimizer.warmup_steps or 0) >= steps:
        log.warning(f"The run has {steps:,} steps, so it ends within optimizer.warmup_steps, before the rate peaks.")
    summary = {
        "model": config.model.name,
        **({"teacher": [*config.distill.teacher]} if teacher else {}),
        "metric": task.metric,
        "parameters": params.count(model.params),
        "frozen_parameters": sum(leaves[path].size for path, factor in factors.items() if factor == 0),
        "rescaled_parameters": sum(leaves[path].size for path, factor in factors.items() if factor not in (0, 1)),
        "data": splits.summary(),
        "batches": task.describe(),
        "batch_size": config.train.batch_size,
        "steps": steps,
        "steps_per_epoch": task.steps_per_epoch,
        "precision": jnp.dtype(compute_dtype(config.train.precision)).name,
        "hardware": describe_hardware(),
    }
    return Plan(model, task, summary, fingerprints, student.before_training if student else None)


def _warn_of_moved_patterns(config: Recipe) -> None:
    """Warns of a pattern that the optimizer and surgery share, if the scope "last" applies it to other blocks."""
    surgery, optimizer = config.surgery, config.optimizer
    if surgery.scope == "last":
        for pattern in sorted({*surgery.reinit} & {*optimizer.freeze, *(optimizer.rate_scale or ())}):
            log.warning(
                f"surgery.scope moves {quoted(pattern)} to the last steps' blocks, but the optimizer takes it "
                "as written. `qajax params RECIPE` lists the paths after surgery."
            )


def describe(summary: dict[str, Any]) -> str:
    """Formats a plan's summary for the terminal."""
    batches, hardware = summary["batches"], summary["hardware"]
    lines = {"model": f"{summary['model']}, {summary['parameters']:,} parameters"}
    for key, state in (("frozen_parameters", "frozen"), ("rescaled_parameters", "at another rate")):
        lines["model"] += f", {summary[key]:,} {state}" if summary[key] else ""
    if "teacher" in summary:
        lines["teacher"] = " with ".join(summary["teacher"])
    for split, data in summary["data"].items():
        counts = ", ".join(f"{data[kind]:,} {kind}" for kind in ("unanswerable", "unlabelled") if kind in data)
        lines[split] = f"{describe_size(data)}{counts and f' ({counts})'} from {data['source']}"
    if negatives := batches.get("negatives"):
        lines["train"] += f", and {negatives:,} added unanswerable ones"
    examples = batches["unit"]
    lines["batches"] = (
        f"{batches['examples']:,} {examples} in lengths {', '.join(map(str, batches['bucket_lengths']))}; "
        f"{batches['real_token_share']:.0%} real tokens"
    )
    if documents := batches.get("documents"):
        lines["windows"] = (
            f"{documents['with_answer']:,} with an answer and {documents['without_answer']:,} without in each epoch; "
            f"{documents['left_out']:,} others are left out"
        )
        if documents["holdout_windows"]:
            lines["holdout"] += f", in {documents['holdout_windows']:,} windows"
    epochs = f"{summary['steps'] / summary['steps_per_epoch']:.3g}"
    lines["steps"] = (
        f"{summary['steps']:,} of {summary['batch_size']} {examples} ({epochs} epoch{'s' * (epochs != '1')})"
    )
    spread = f" in {hardware['processes']} processes" if hardware["processes"] > 1 else ""
    lines["devices"] = f"{hardware['devices']} x {hardware['device']}{spread}, {summary['precision']}"
    return columns(list(lines.items()))
