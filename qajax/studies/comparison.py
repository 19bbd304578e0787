"""Compares a study's variants with its baseline, from their finished runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from qajax.errors import QajaxError, quoted
from qajax.files.reading import PathLike
from qajax.metrics.names import METRICS, Metric
from qajax.metrics.paired import Difference, paired_difference
from qajax.runs.run import Run
from qajax.studies.changes import find_changes
from qajax.studies.records import JsonObject, Records, RunRecord, read_folder, read_named_runs
from qajax.studies.summary import Comparison, HoldoutComparison, Variant


def compare(
    runs: PathLike | Mapping[str, Run | PathLike | Sequence[Run | PathLike]],
    *,
    baseline: str | None = None,
    target_f1: float | None = None,
) -> Comparison:
    """Returns a `Comparison` of variants with a baseline, in which runs are paired by seed.

    `runs` is a study's or a run's folder, or maps each variant's name to its runs, as `Run`s or folders. `baseline`
    defaults to the study's own, and otherwise to the first variant. `target_f1` is the holdout score that runs are
    timed to. It defaults to the study's own, and otherwise to the best score that all of the baseline's seeds reach.
    """
    return compare_records(
        read_named_runs(runs) if isinstance(runs, Mapping) else read_folder(runs), baseline, target_f1
    )


def compare_records(records: Records, baseline: str | None = None, target_f1: float | None = None) -> Comparison:
    outline, finished = records.outline, {name: records.finished(name) for name in records.runs}
    baseline = baseline or outline.baseline or next(iter(finished))
    if baseline not in finished:
        raise QajaxError(
            f"The baseline {quoted(baseline)} is not one of the variants, which are {', '.join(finished)}."
        )
    if target_f1 is not None and not 0 <= target_f1 <= 100:
        raise QajaxError(f"The target F1 must be from 0 to 100, not {target_f1}.")
    has_eval = all(_result(run)["metrics"] for runs in finished.values() for run in runs.values())
    measure = _Measure("eval" if has_eval else "holdout", records.metric)
    if target_f1 is None:
        target_f1 = outline.target_f1
    if target_f1 is None:  # The default is the best holdout score that all of the baseline's seeds reach.
        curves = [run.rows("holdout") for run in finished[baseline].values()]
        reached_by_all = min((max(row["score"] for row in rows) for rows in curves if rows), default=None)
        target_f1 = reached_by_all and measure.sign * reached_by_all

    variants = {}
    for name, runs in finished.items():
        others = {} if name == baseline else finished[baseline]
        by_seed = {seed: (run, others[seed]) for seed, run in runs.items() if seed in others}
        pairs = list(by_seed.values())
        results = [_result(run) for run in runs.values()]
        reached = [row for run in runs.values() if (row := _first_at(run, target_f1 and measure.sign * target_f1))]
        variants[name] = Variant(
            scores={seed: measure.score(run) for seed, run in runs.items()},
            mean=_mean(map(measure.score, runs.values())),
            exact=_mean(result["metrics"].get("exact") for result in results if has_eval),
            best_f1=_mean(result["metrics"].get("best_f1") for result in results if has_eval),
            published=outline.published.get(name),
            difference=measure.difference(pairs),
            evaluations=_evaluations(pairs, METRICS[measure.metric]),
            training_seconds=_mean(result["training_seconds"] - result.get("compile_seconds", 0) for result in results),
            reached_target=len(reached),
            seconds_to_target=_mean(row["seconds"] - row.get("compile_seconds", 0) for row in reached),
            steps_to_target=_mean(row["step"] for row in reached),
            collapsed={seed: found for seed, run in runs.items() if (found := _symptoms(_result(run)))},
            missing={seed: run.why_unfinished for seed, run in records.runs[name].items() if seed not in runs},
            changes=find_changes(by_seed) if _share_questions(pairs, "eval") else None,
        )
    return Comparison(variants, baseline, measure.split, target_f1, measure.metric)


@dataclass(frozen=True)
class _Measure:
    """The metric that runs are compared by, and its split: `data.eval` if every run has it, or else the holdout."""

    split: str
    metric: str

    @property
    def sign(self) -> int:
        return METRICS[self.metric].sign

    def score(self, run: RunRecord) -> float:
        if self.split == "eval":
            return _result(run)["metrics"][self.metric]
        if self.metric not in _result(run)["holdout"]:
            raise QajaxError(f"{run.folder}: was scored on no holdout, and not every run has data.eval to compare on.")
        scores = [row["score"] for row in run.rows("holdout") if row["step"] == _result(run)["best_step"]]
        return self.sign * scores[0] if scores else _result(run)["holdout"][self.metric]

    def difference(self, pairs: Sequence[tuple[RunRecord, RunRecord]]) -> Difference | None:
        if not _share_questions(pairs, self.split):
            return None
        span, count = METRICS[self.metric].span, _count(pairs[0][0], self.split)
        by_seed = [self.score(run) - self.score(other) for run, other in pairs]
        if self.split == "holdout":
            return _over_seeds(by_seed, span, count)
        if self.metric != "f1":
            values = [[_result(run)["pseudo_values"] for run in pair] for pair in pairs]
            if len({len(each) for pair in values for each in pair}) > 1:  # The runs differ in sequence length.
                return _over_seeds(by_seed, span, count)
            differences = np.array([np.subtract(*pair) for pair in values])
            found = paired_difference(differences, np.ones(differences.shape[1], int), span=span, count=count)
            return replace(found, unit="parts of the data")
        name, units = _units(pairs[0][0].predictions)
        numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
        unit_of = np.array([numbers[unit] for unit in units])
        totals = [np.bincount(unit_of, _f1_by_question(run) - _f1_by_question(other)) for run, other in pairs]
        return replace(paired_difference(np.array(totals), np.bincount(unit_of), span=span), unit=name)


def _units(rows: Sequence[JsonObject]) -> tuple[str, list[str]]:
    """Returns the name of the unit that the data was sampled in, and each question's own unit.

    Questions on one article are alike, so the article is the unit. With one title or none, the paragraph is, and with
    one paragraph, the question.
    """
    paragraphs = [str(row.get("context", row["id"])) for row in rows]
    articles = [row["title"] or paragraph for row, paragraph in zip(rows, paragraphs, strict=True)]
    if len(set(articles)) > 1 and articles != paragraphs:
        return "articles", articles
    return ("paragraphs", paragraphs) if len(set(paragraphs)) > 1 else ("questions", [row["id"] for row in rows])


def _evaluations(pairs: Sequence[tuple[RunRecord, RunRecord]], metric: Metric) -> list[HoldoutComparison]:
    """Returns the difference from the baseline at each holdout evaluation.

    Two runs with equally many evaluations are matched in order, since another batch size gives other step numbers.
    Otherwise they are matched by step.
    """
    if not _share_questions(pairs, "holdout"):
        return []
    differences: dict[tuple[int, int], list[float]] = {}
    for run, other in pairs:
        ours, theirs = run.rows("holdout"), other.rows("holdout")
        if len(ours) == len(theirs):
            matched = list(zip(ours, theirs, strict=True))
        else:
            matched = [(row, twin) for row in ours for twin in theirs if row["step"] == twin["step"]]
        for row, twin in matched:
            difference = metric.sign * (row["score"] - twin["score"])
            differences.setdefault((row["step"], twin["step"]), []).append(difference)
    count = _count(pairs[0][0], "holdout")
    return [
        HoldoutComparison(*steps, _over_seeds(each, metric.span, count)) for steps, each in sorted(differences.items())
    ]


def _symptoms(result: JsonObject) -> list[str]:
    """Returns the signs that a run collapsed: those that training recorded, and those that its final scores show."""
    found, metrics = list(result.get("symptoms", [])), result["metrics"]
    if result["best_step"] == 0:
        found.append("training made it worse on the holdout, so its scores are the starting model's.")
    if "always_abstain_f1" in metrics and metrics["f1"] <= metrics["always_abstain_f1"] + 1e-9 < 100:
        found.append("it scores no more than always abstaining would.")
    elif result["holdout"].get("HasAns_f1") == 0:
        found.append("it answers nothing on the holdout.")
    return found


def _share_questions(pairs: Sequence[tuple[RunRecord, RunRecord]], split: str) -> bool:
    hashes = {_result(run)["data"].get(split, {}).get("sha256") for pair in pairs for run in pair}
    return len(hashes) == 1 and None not in hashes


def _first_at(run: RunRecord, target: float | None) -> JsonObject | None:
    """Returns the run's first holdout row whose score reaches `target`, if there is one."""
    return next((row for row in run.rows("holdout") if target is not None and row["score"] >= target), None)


def _count(run: RunRecord, split: str) -> int | None:
    """Returns the number of questions or examples in a split. A corpus has neither."""
    data = _result(run)["data"][split]
    return data.get("questions", data.get("examples"))


def _over_seeds(differences: Sequence[float], span: float, count: int | None) -> Difference:
    return paired_difference(np.array(differences)[:, None], np.ones(1, int), span=span, count=count)


def _f1_by_question(run: RunRecord) -> np.ndarray:
    return 100 * np.array([row["f1"] for row in run.predictions])


def _result(run: RunRecord) -> dict[str, Any]:
    assert run.result, "only finished runs are compared"
    return run.result


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
