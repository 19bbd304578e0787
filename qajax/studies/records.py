"""Reads the results, logs and predictions that runs and studies left on disk. It loads no model."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

from qajax.config import read_yaml, validate, without_keys
from qajax.errors import QajaxError
from qajax.files.reading import PathLike, read_json, read_text
from qajax.files.store import Store, open_store
from qajax.metrics import names
from qajax.runs.run import Run
from qajax.runs.run_folder import PREDICTIONS, RESULT
from qajax.storage.manifests import RECIPE_FILE, RUN_MANIFEST, read_manifest
from qajax.storage.migrate import LIFTED_KEYS
from qajax.studies.study import StudyManifest
from qajax.training.metric_log import METRICS_FILE, read_rows

STUDY_MANIFEST = "study.json"

JsonObject = dict[str, Any]

_RESULT_KEYS = {"metrics", "holdout", "data", "best_step", "training_seconds", "hardware"}
_PREDICTION_KEYS = {"id", "title", "question", "golds", "answer", "best_span", "best_span_f1", "no_answer_score", "f1"}
_EXAMPLE_KEYS = {"id", "texts", "gold", "prediction"}


def run_path(study: Store, variant: str, seed: int) -> Store:
    return study / variant / f"seed-{seed}"


def error_file(run: Store) -> Store:
    """Returns the file of a failed run's error message. It is beside the run's folder, which may never be created."""
    return open_store(f"{run}.error.txt")


@dataclass(frozen=True)
class RunRecord:
    """The result and the metric log of one run, finished or not."""

    folder: Store
    result: JsonObject | None
    """The contents of `result.json`, or None until the run has finished."""
    log: list[JsonObject]

    def rows(self, split: str) -> list[JsonObject]:
        return [row for row in self.log if row["split"] == split]

    @property
    def metric(self) -> str | None:
        """The name of the metric that the run is judged by, or None until the run has been scored."""
        if self.result:
            return self.result.get("metric", "f1")
        return next((row.get("metric", "f1") for row in self.rows("holdout")), None)

    @cached_property
    def predictions(self) -> list[JsonObject]:
        """A finished reader's rows of `predictions.jsonl`. It is empty for other models, or without `data.eval`."""
        if not self.result or not self.result["metrics"] or self.metric != "f1":
            return []
        return self._read_predictions(_PREDICTION_KEYS)

    @cached_property
    def marked_rows(self) -> list[JsonObject]:
        """The predictions that are right or wrong, with a reader's keys `id`, `question`, `golds`, `answer` and `f1`.

        It is empty for a regression or a language model, or without `data.eval`.
        """
        if self.metric == "f1" or not self.result or not self.result["metrics"]:
            return self.predictions
        if not names.METRICS[self.result["metric"]].marks_answers:
            return []
        return [_as_question(row) for row in self._read_predictions(_EXAMPLE_KEYS)]

    @cached_property
    def recipe(self) -> JsonObject:
        """The run's recipe as plain values, since validating it would need a user's own model registered."""
        path = self.folder / RECIPE_FILE
        return read_yaml(path.read()) if path.is_file() else {}

    def _read_predictions(self, keys: Collection[str]) -> list[JsonObject]:
        assert self.result, "only a finished run has predictions"
        path, rows = self.folder / PREDICTIONS, []
        for number, line in enumerate(read_text(path.read()).splitlines(), start=1):
            try:
                rows.append(_with_keys(json.loads(line), keys, f"{path}, line {number}"))
            except ValueError:
                raise QajaxError(f"{path}, line {number}: is damaged: it is not valid JSON.") from None
        if len(rows) != (total := self.result["metrics"]["total"]):
            raise QajaxError(f"{path}: has {len(rows):,} lines, but {RESULT} counts {total:,} questions.")
        return rows

    @property
    def why_unfinished(self) -> str:
        if (error := error_file(self.folder)).is_file():
            return "failed: " + " ".join(read_text(error.read()).partition("\nTraceback")[0].split())
        return f"unfinished, at step {self.log[-1]['step']:,}" if self.log else "not run yet"


@dataclass(frozen=True)
class Records:
    """The runs of a study or a comparison."""

    name: str
    runs: dict[str, dict[int, RunRecord]]
    """The runs by variant name, and then by seed."""
    outline: StudyManifest = field(default_factory=StudyManifest)

    @cached_property
    def metric(self) -> str:
        found = sorted({run.metric for runs in self.runs.values() for run in runs.values() if run.metric}) or ["f1"]
        if len(found) > 1 or found[0] not in names.METRICS:
            raise QajaxError(f"{self.name}: runs judged by {' and by '.join(found)} cannot be compared.")
        return found[0]

    def finished(self, variant: str) -> dict[int, RunRecord]:
        return {seed: run for seed, run in self.runs[variant].items() if run.result}


def read_folder(source: PathLike) -> Records:
    """Reads a study's folder, or a run's folder as a study with one variant."""
    folder = open_store(source)
    name = PurePath(folder.full_name()).name
    if (folder / RUN_MANIFEST).is_file():
        return Records(name, {name: _by_seed(name, [folder])})
    if not (folder / STUDY_MANIFEST).is_file():
        cause = f"holds no {STUDY_MANIFEST} and no {RUN_MANIFEST}" if folder.exists() else "no such folder"
        raise QajaxError(f"{source}: {cause}, so it is neither a study nor a run.")
    manifest = read_manifest(folder / STUDY_MANIFEST)
    outline = validate(StudyManifest, without_keys(manifest, LIFTED_KEYS), str(folder / STUDY_MANIFEST))
    if not outline.variants:
        raise QajaxError(f"{folder / STUDY_MANIFEST}: lists no variants.")
    runs = {
        each: {seed: _read_run(run_path(folder, each, seed)) for seed in outline.seeds} for each in outline.variants
    }
    return Records(name, runs, outline)


def read_named_runs(runs: Mapping[str, Run | PathLike | Sequence[Run | PathLike]]) -> Records:
    if not runs:
        raise QajaxError("There are no runs to compare.")
    folders = {}
    for name, given in runs.items():
        listed = [given] if isinstance(given, Run | str | os.PathLike) else given
        folders[name] = [open_store(run.folder if isinstance(run, Run) else run) for run in listed]
    return Records("comparison", {str(name): _by_seed(name, each) for name, each in folders.items()})


def _by_seed(variant: str, folders: Sequence[Store]) -> dict[int, RunRecord]:
    runs: dict[int, RunRecord] = {}
    for folder in folders:
        if not (folder / RUN_MANIFEST).is_file():
            raise QajaxError(f"{folder}: is not a run folder.")
        # The file is read as plain YAML, since validating it as a recipe would need a user's own model registered.
        seed = _with_keys(read_yaml((folder / RECIPE_FILE).read()), {"seed"}, str(folder / RECIPE_FILE))["seed"]
        if seed in runs:
            raise QajaxError(f"{variant}: {runs[seed].folder} and {folder} both have seed {seed}. Runs pair by seed.")
        runs[seed] = _read_run(folder)
    return runs


def _read_run(folder: Store) -> RunRecord:
    if (folder / RUN_MANIFEST).is_file():
        read_manifest(folder / RUN_MANIFEST)
    path = folder / RESULT
    result = _with_keys(read_json(path.read()), _RESULT_KEYS, str(path)) if path.is_file() else None
    return RunRecord(folder, result, list(read_rows(folder / METRICS_FILE)))


def _as_question(row: JsonObject) -> JsonObject:
    def spelled(label: str | int) -> str:
        return row["options"][label] if "options" in row and isinstance(label, int) else str(label)

    # A choice that has a name, such as "B", means nothing without the options.
    options = row.get("options", []) if isinstance(row["gold"], str) else []
    return {
        "id": row["id"],
        "question": " / ".join([*row["texts"], *options]),
        "golds": [spelled(row["gold"])],
        "answer": spelled(row["prediction"]),
        "f1": float(row["gold"] == row["prediction"]),
    }


def _with_keys(value: Any, keys: Collection[str], place: str) -> JsonObject:
    if missing := sorted(set(keys) - set(value if isinstance(value, dict) else ())):
        raise QajaxError(f"{place}: is damaged: it has no {missing[0]!r}.")
    return value
