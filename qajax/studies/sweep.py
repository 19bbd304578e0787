"""Runs a study: every variant with every seed, each in a run folder of its own."""

import gc
import logging
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from qajax.errors import QajaxError, StoreError, TakenOverError, first_few, first_line
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.recipe import Recipe, load_config
from qajax.runs import run_folder
from qajax.runs.resolve import old_defaults, settled_keys
from qajax.runs.run import prepare, train
from qajax.runs.start import completed_from_start, load_data
from qajax.runs.teacher import teacher_fingerprint, teacher_of
from qajax.storage.manifests import RUN_MANIFEST, has_manifest, read_manifest, write_manifest
from qajax.storage.report_files import remove_report
from qajax.studies.comparison import compare
from qajax.studies.records import STUDY_MANIFEST, error_file, run_path
from qajax.studies.study import StudyManifest, read_study, variant_recipes
from qajax.studies.summary import Comparison

log = logging.getLogger(__name__)

_MISTAKES = (QajaxError, StoreError)


class Job(NamedTuple):
    variant: str
    config: Recipe
    folder: Store

    @property
    def label(self) -> str:
        return f"{self.variant}, seed {self.config.seed}"


@dataclass(frozen=True)
class Sweep:
    """A checked study that is ready to run. `jobs` has only the runs of this shard."""

    folder: Store
    outline: StudyManifest
    jobs: list[Job]
    overwrite: bool

    def run(self) -> dict[str, Exception]:
        """Trains every unfinished job, and returns the exceptions of those that failed, by label.

        A failure does not stop the other jobs. If every job fails with the same `QajaxError`, that error is raised.
        """
        if self.overwrite and (self.folder / STUDY_MANIFEST).is_file():
            self._clear()
        write_manifest(self.folder / STUDY_MANIFEST, self.outline.model_dump(mode="json"))
        failures: dict[str, Exception] = {}
        for number, job in enumerate(self.jobs, start=1):
            error_file(job.folder).delete()  # Another shard may have finished the run since it failed here.
            if (job.folder / run_folder.RESULT).is_file():
                log.info(f"Run {number} of {len(self.jobs)}: {job.label}, is already finished.")
                job.folder.tidy()
                continue
            log.info(f"\nRun {number} of {len(self.jobs)}: {job.label}.")
            try:
                train(job.config, job.folder.address)
            except TakenOverError:
                raise  # Going on would take the next run from the process that is to replace this one.
            except Exception as error:  # Running out of memory, or a fault in a user's module, is a failed run too.
                is_explained = isinstance(error, QajaxError)
                cause = str(error) if is_explained else f"{type(error).__name__}: {first_line(error)}"
                log.warning(f"{job.label} failed: {cause}")
                error_file(job.folder).write_text(f"{cause}\n" + ("" if is_explained else traceback.format_exc()))
                traceback.clear_frames(error.__traceback__)  # The frames would keep the run's arrays alive.
                failures[job.label] = error
            # No run reuses another's compiled functions in memory, and a long study would accumulate them all.
            jax.clear_caches()
            gc.collect()

        errors = list(failures.values())
        if len(errors) == len(self.jobs) and all(type(e) in _MISTAKES and e.args == errors[0].args for e in errors):
            raise errors[0]  # This is one mistake in the input, such as a missing file, and not a study's result.
        return failures

    def check_inputs(self) -> None:
        """Loads each variant's data and model as its runs would, and writes nothing."""
        for job in {job.variant: job for job in self.jobs}.values():
            try:
                prepare(job.config, job.folder, None, self.overwrite)
            except QajaxError as error:
                raise QajaxError(f"variant {job.variant}: {error}") from None
            for other in self.jobs if self.overwrite else ():
                run_folder.check_sources_are_elsewhere(other.folder, job.config, None)

    def _clear(self) -> None:
        """Clears all of the jobs' old runs at once, so that an interrupted sweep never compares old runs with new."""
        self.check_inputs()  # This comes first, so that a mistyped file name cannot delete a study's runs.
        remove_report(self.folder)
        for job in (job for job in self.jobs if (job.folder / RUN_MANIFEST).is_file()):
            with job.folder.own() as owned:
                run_folder.clear(owned)


def plan_sweep(
    study: PathLike,
    out: PathLike,
    overrides: Mapping[str, Any] | None = None,
    seeds: Sequence[int] | None = None,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Sweep:
    """Returns the sweep to run, after checking each recipe against any run already in its folder. Writes nothing."""
    parsed, folder = read_study(study, seeds), open_store(out)
    recipes = variant_recipes(parsed, str(study), overrides or {})
    # The jobs are ordered by seed, so that an interrupted study has complete pairs to compare.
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
    has_manifest(folder, STUDY_MANIFEST, "study")
    for variant, recipe in recipes.items():
        if recipe.data.holdout is None and recipe.data.eval is None:
            raise QajaxError(
                f"{study}, variant {variant}: has neither data.eval nor data.holdout, so it gets no score."
            )
    begun = [job.folder for job in jobs if run_folder.can_resume(job.folder, overwrite)]
    # Runs are comparable only with the same defaults, so new ones take those of the release that began the study.
    old = min(filter(None, (read_manifest(each / RUN_MANIFEST)["old_defaults"] for each in begun)), default=None)
    jobs = [job._replace(config=load_config(job.config, old_defaults(old, job.config))) for job in jobs]
    _check_against_runs([job for job in jobs if job.folder in begun])
    inside = {folder / variant / name for variant in folder.list() for name in (folder / variant).list()}
    if strays := [each for each in inside - {job.folder for job in jobs} if (each / RUN_MANIFEST).is_file()]:
        log.warning(
            f"{folder}: runs outside this study are kept, but not compared: {first_few(sorted(map(str, strays)))}."
        )
    # Shards are contiguous. Round-robin could put a variant alone on one machine, and confound it with that machine.
    own = jobs[index * len(jobs) // count : (index + 1) * len(jobs) // count]
    return Sweep(folder, parsed.outline(), own, overwrite)


def _check_against_runs(jobs: Sequence[Job]) -> None:
    """Refuses jobs whose folders hold runs with another recipe, start, teacher or data. Shared inputs are read once."""
    summaries: dict[Any, dict[str, Any]] = {}
    starts: dict[Any, dict[str, Any]] = {}
    for job in jobs:
        config = completed_from_start(load_config(job.config, settled_keys(job.folder, job.config, None)))
        run_folder.check_same_recipe(job.folder, config, is_loaded=False)
        names = (
            config.model.pretrained,
            config.distill.teacher,
            config.model.type,
            config.loss.type,
            config.optimizer.type,
        )
        if names not in starts:
            starts[names] = run_folder.start_fingerprints(config, None) | teacher_fingerprint(teacher_of(config))
        run_folder.check_same_start(job.folder, config, starts[names])
        if (read_as := (config.data, config.corpus, config.sentences, config.distill)) not in summaries:
            summaries[read_as] = load_data(config)[1].summary()
        run_folder.check_same_data(job.folder, summaries[read_as])


def sweep(
    study: PathLike,
    out: PathLike,
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: Sequence[int] | None = None,
    shard: tuple[int, int] = (0, 1),
    overwrite: bool = False,
) -> Comparison:
    """Trains every variant of a study with every seed into the folder `out`, and returns their `Comparison`.

    `study` is a shipped study's name or a YAML file. `overrides` maps dotted recipe keys to values for all variants,
    and `seeds` replaces the study's own. `shard=(i, n)` takes the i-th of n equal shares of the runs, counted from 0.

    The same call again does only what is left. A failed run is listed in the comparison and not raised, unless every
    run fails with the same `QajaxError`.
    """
    planned = plan_sweep(study, out, overrides, seeds, shard, overwrite)
    planned.run()
    return compare(out)
