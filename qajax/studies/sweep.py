"""Running a study: every variant with every seed, each in a run folder of its own."""

import gc
import logging
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax

from qajax.errors import QajaxError, first_few, first_line
from qajax.experiment import run_folder
from qajax.experiment.run import prepare, train
from qajax.files import PathLike, local_path
from qajax.outputs import write_json, write_text
from qajax.recipe import Recipe, load_config
from qajax.saved.data import load_data
from qajax.saved.folder import holds
from qajax.saved.manifests import FORMAT_VERSION, RUN_MANIFEST
from qajax.studies.comparison import compare
from qajax.studies.records import STUDY_MANIFEST, error_file, run_path
from qajax.studies.study import Outline, read_study, variant_recipes
from qajax.studies.summary import Comparison

log = logging.getLogger(__name__)


class Job(NamedTuple):
    variant: str
    config: Recipe
    folder: Path

    @property
    def label(self) -> str:
        return f"{self.variant}, seed {self.config.seed}"


@dataclass(frozen=True)
class Sweep:
    folder: Path
    outline: Outline
    jobs: list[Job]
    overwrite: bool

    def run(self) -> dict[str, Exception]:
        """The failures, by job. One never stops the rest."""
        if self.overwrite:
            self._clear()
        outline = self.outline.model_dump(mode="json")
        write_json(self.folder / STUDY_MANIFEST, {"format_version": FORMAT_VERSION, **outline})
        failures: dict[str, Exception] = {}
        for number, job in enumerate(self.jobs, start=1):
            if (job.folder / run_folder.RESULT).is_file():
                log.info(f"Run {number} of {len(self.jobs)}: {job.label}, is already finished.")
                continue
            log.info(f"\nRun {number} of {len(self.jobs)}: {job.label}.")
            error_file(job.folder).unlink(missing_ok=True)
            try:
                train(job.config, job.folder)
            except Exception as error:  # Running out of memory, or a fault in a user's module, is a failed run too.
                is_explained = isinstance(error, QajaxError)
                cause = str(error) if is_explained else f"{type(error).__name__}: {first_line(error)}"
                log.warning(f"{job.label} failed: {cause}")
                write_text(error_file(job.folder), f"{cause}\n" + ("" if is_explained else traceback.format_exc()))
                traceback.clear_frames(error.__traceback__)  # They hold the run's arrays.
                failures[job.label] = error
            # No run shares a compiled function with the next in memory, and a long study would hoard them all.
            jax.clear_caches()
            gc.collect()

        errors = list(failures.values())
        if len(errors) == len(self.jobs) and all(type(e) is QajaxError and e.args == errors[0].args for e in errors):
            raise errors[0]  # One mistake, such as a missing file, and not a result.
        return failures

    def _clear(self) -> None:
        """All at once, so that a sweep that is cut short leaves no old run to be compared with a new one."""
        old = [job for job in self.jobs if (job.folder / RUN_MANIFEST).is_file()]
        if old:
            prepare(old[0].config, None, None, overwrite=True)  # A mistyped file name must not cost a study.
        for job in old:
            with run_folder.locked(job.folder):
                run_folder.clear(job.folder)


def plan_sweep(
    study: PathLike,
    out: PathLike,
    overrides: Mapping[str, Any] | None = None,
    seeds: Sequence[int] | None = None,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Sweep:
    """Checks every recipe, against any run that is already in its place, and writes nothing."""
    parsed, folder = read_study(study, seeds), local_path(out)
    recipes = variant_recipes(parsed, str(study), overrides or {})
    # Seed by seed, so that a study that is cut short has whole pairs.
    jobs = [
        Job(variant, load_config(recipe, {"seed": seed}), run_path(folder, variant, seed))
        for seed in parsed.seeds
        for variant, recipe in recipes.items()
    ]
    index, count = shard
    if not 0 <= index < count <= len(jobs):
        raise QajaxError(
            f"There is no shard {index}/{count} of {len(jobs)} runs. Shards count from 0, and each needs a run."
        )
    holds(folder, STUDY_MANIFEST, "study")
    summaries: dict[Any, dict[str, Any]] = {}
    for job in jobs:
        if run_folder.can_resume(job.folder, overwrite):
            run_folder.recipe_to_resume(job.folder, job.config, is_loaded=False)
            if (read_as := (job.config.data, job.config.corpus, job.config.sentences)) not in summaries:
                summaries[read_as] = load_data(job.config)[1].summary()
            run_folder.check_same_data(job.folder, summaries[read_as])
    if strays := {path.parent for path in folder.glob(f"*/*/{RUN_MANIFEST}")} - {job.folder for job in jobs}:
        log.warning(
            f"{folder}: runs outside this study are kept, but not compared: {first_few(sorted(map(str, strays)))}."
        )
    # In blocks. Dealt in turn, a variant could get a machine to itself, and the machine's quirks with it.
    own = jobs[index * len(jobs) // count : (index + 1) * len(jobs) // count]
    return Sweep(folder, parsed.outline(), own, overwrite)


def sweep(
    study: PathLike,
    out: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: Sequence[int] | None = None,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Comparison:
    """Runs a shipped study or a YAML file into `out`. The same call again does only what is left.

    `shard=(i, n)` takes the i-th of n equal shares of the runs, counted from 0.
    """
    planned = plan_sweep(study, out, overrides, seeds, shard, overwrite)
    planned.run()
    return compare(planned.folder)
