"""Trains a recipe into a run folder, and scores the best checkpoint."""

import logging
import platform
import time
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from qajax.config import covers
from qajax.errors import QajaxError, first_few
from qajax.files.buckets.client import url_of
from qajax.files.reading import PathLike, read_json
from qajax.files.store import Store, open_store
from qajax.model import Model
from qajax.recipe import Recipe, load_config
from qajax.runs import run_folder
from qajax.runs.plan import Plan, describe, make_plan
from qajax.runs.resolve import open_limits, settled_keys
from qajax.runtime import hosts
from qajax.runtime.compilation import disable_unshared_cache, enable_compilation_cache
from qajax.runtime.memory import explaining_exhaustion
from qajax.storage.folder import write_metadata, write_recipe
from qajax.storage.manifests import RUN_MANIFEST, write_manifest
from qajax.tasks.reporting import Evaluation
from qajax.training.devices import training_rows
from qajax.training.loop import fit
from qajax.training.record import TrainRecord
from qajax.training.saving import best_step, restore

log = logging.getLogger(__name__)

_PACKAGES = ("qajax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "tokenizers", "numpy")
_LENGTH_KEYS = ("windows.max_length", "corpus.sequence_length", "sentences.max_length")


@dataclass(frozen=True)
class Run:
    """A finished training run, as `train` returns it: its folder and its results."""

    folder: Path
    """The run's folder. For a run in a bucket, it is the URL as a string."""
    metrics: dict[str, Any]
    """The best checkpoint's metrics on `data.eval`. It is empty if the recipe has no `data.eval`."""
    result: dict[str, Any] = field(repr=False)
    """The whole of `result.json`."""


def train(config: Recipe | PathLike, out: PathLike, *, init: Model | None = None, overwrite: bool = False) -> Run:
    """Trains a recipe into the folder `out`, and returns the finished `Run`.

    `config` is a `Recipe`, a shipped recipe's name or a YAML file. Training starts from `init` if given, and otherwise
    from the recipe's model. The same call again resumes an unfinished run, and returns a finished one as it is, unless
    `overwrite` is set. After `jax.distributed.initialize`, every process makes the call, and one host keeps the
    folder.
    """
    started = time.monotonic()
    asked = settled = load_config(config)
    folder = open_store(out)
    enable_compilation_cache()
    if not hosts.is_single_process():
        log.info(elect_leader(folder))
        disable_unshared_cache()
        # Only the leader can read the folder, but every host must go on with the values that the run began with.
        settled = load_config(asked, hosts.by_leader(lambda: _settled_keys(folder, asked, init, overwrite)))
    if overwrite or not hosts.by_leader((folder / run_folder.RESULT).is_file):
        hosts.by_leader(folder.check_permission)
    plan = hosts.on_all_hosts(lambda: prepare(settled, folder if hosts.is_leader() else None, init, overwrite))
    if not hosts.is_single_process():
        hosts.require_same(plan.host_invariants())
    if not overwrite and hosts.by_leader((folder / run_folder.RESULT).is_file):
        log.info(f"{folder} is already finished.")
        hosts.by_leader(folder.tidy)
        return _finished(folder)

    with ExitStack() as lock, explaining_exhaustion(_memory_remedies(plan)):
        # Owning a run in a bucket stops the process that has it, so every check comes first. With several hosts, only
        # a checkpoint may fail, since the others would not hear of an error in the leader's log.
        owning = folder.own(interrupts=hosts.is_single_process()) if hosts.is_leader() else nullcontext(folder)
        folder = hosts.on_all_hosts(lambda: lock.enter_context(owning))
        hosts.by_leader(lambda: _begin(plan, folder, asked, overwrite))
        log.info(describe(plan.summary))

        config = plan.model.config
        training = config.train.model_copy(update={"micro_batch_size": config.micro_batch_size})
        if plan.before_training:
            plan.before_training(folder)
        record = fit(
            plan.task, plan.model.params, training, config.optimizer, config.seed, folder, plan.task.workload()
        )
        result = {
            **_evaluate_best_checkpoint(plan, folder, record),
            **plan.summary,
            "symptoms": record.symptoms,
            "training_seconds": record.seconds,
            "compile_seconds": record.compile_seconds,
            "command_seconds": time.monotonic() - started,
            "versions": {"python": platform.python_version(), **_versions()},
        }
        hosts.by_leader(lambda: write_manifest(folder / run_folder.RESULT, result))
        return _finished(folder)


def elect_leader(folder: Store) -> str:
    """Makes the host that holds the run lead it, and returns a line for the log. A restart may renumber the hosts."""
    progress = hosts.on_all_hosts(lambda: run_folder.progress_in(folder))
    claims = hosts.elect_leader([progress, url_of(folder.address) or ""])
    # Hosts that name one bucket hold one run, even if its last owner moved it on between their looks.
    holders = {url or name: progress for name, (progress, url) in claims if progress}
    if len(set(map(tuple, holders.values()))) > 1:
        states = [
            f"{name} has {'a finished run' if done else f'step {step}'}" for name, (step, done) in holders.items()
        ]
        raise QajaxError(
            f"{folder}: holds different runs on several hosts: {first_few(states)}. Move all but one away."
        )
    return f"{claims[0][0]} leads, and {'holds' if holders else 'starts'} the run in {folder.full_name()}."


def prepare(config: Recipe, out: PathLike | Store | None, init: Model | None, overwrite: bool) -> Plan:
    """Returns the plan for a run, after checking it against any run that is already in `out`. It writes nothing."""
    if folder := open_store(out) if out else None:
        run_folder.check_sources_are_elsewhere(folder, config, init)
    return make_plan(config, init, folder if folder and run_folder.can_resume(folder, overwrite) else None)


def _settled_keys(folder: Store, config: Recipe, init: Model | None, overwrite: bool) -> dict[str, Any]:
    return settled_keys(folder, config, init) if run_folder.can_resume(folder, overwrite) else {}


def _begin(plan: Plan, folder: Store, asked: Recipe, overwrite: bool) -> None:
    """Writes a new run's description into `folder`, or checks a resumed run again and updates its recipe."""
    folder.check_writable(probe=True)
    if overwrite:
        run_folder.clear(folder)
    elif run_folder.can_resume(folder, overwrite):
        # The checks are repeated under the lock, since another process may have begun a run here in the meantime.
        run_folder.check_same_run(folder, plan.model.config, plan.start_fingerprints, plan.summary["data"])
        write_recipe(folder, plan.model.config)
        return
    manifest = {
        "requested_revision": asked.revision,
        "open_limits": open_limits(asked),
        **plan.start_fingerprints,
        "data": plan.summary["data"],
    }
    write_metadata(folder, plan.model, RUN_MANIFEST, manifest, plan.task.training_paragraphs())


def _memory_remedies(plan: Plan) -> str:
    """Returns the advice to show if this run exhausts its memory."""
    config = plan.model.config
    usual = config.micro_batch_size or training_rows(max(plan.summary["batches"]["bucket_lengths"]))
    rows = min(usual, -(-config.train.batch_size // jax.device_count()))
    free = [f"train.micro_batch_size={rows // 2}"] * (rows > 1) + ["train.remat=true"] * (not config.train.remat)
    length = next(key for key in _LENGTH_KEYS if not covers(config.model.unused_keys, key))
    remedies = [f"Run it again with {' or '.join(free)}, which leaves the batch as it is."] * bool(free)
    return " ".join([*remedies, f"A lower {length} or a smaller model needs less, in a new run."])


def _evaluate_best_checkpoint(plan: Plan, folder: Store, last: TrainRecord) -> dict[str, Any]:
    step, data = best_step(folder), plan.summary["data"].get("eval")
    trees, record = restore(folder, step, {"params": plan.model.params})
    holdout, evaluation = record["validation"], Evaluation({}, [])
    if data:
        log.info(f"Scoring step {step}, the run's result, on {data['source']}.")
        evaluation = plan.task.evaluate(trees["params"], holdout)
    if evaluation.rows:
        hosts.by_leader(lambda: (folder / run_folder.PREDICTIONS).write_json_lines(evaluation.rows))
    result = {
        "metrics": evaluation.metrics,
        "best_step": step,
        "threshold": holdout.get("threshold"),
        "holdout": holdout,
    }
    if last.start:
        metrics = evaluation.metrics
        if data and step:
            log.info(f"Scoring the starting model on {data['source']}.")
            metrics = plan.task.evaluate(plan.model.params, last.start).metrics
        result |= {"start": {"holdout": last.start, "metrics": metrics}, "last_holdout": last.validation}
    if step == 0:
        log.warning("Training made the model clearly worse on the holdout, so the run keeps the starting model.")
    return result | ({"pseudo_values": evaluation.pseudo_values} if evaluation.pseudo_values else {})


def _versions() -> dict[str, str | None]:
    versions: dict[str, str | None] = {}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # A checkout that runs through train.py need not be installed.
            versions[package] = None
    return versions


def _finished(folder: Store) -> Run:
    result = hosts.by_leader(lambda: read_json((folder / run_folder.RESULT).read()))
    return Run(folder.address, result["metrics"], result)
