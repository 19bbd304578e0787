"""Defines `Comparison`, the result of comparing variants, and describes it in sentences and tables."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from qajax.files.spreadsheets import Number
from qajax.metrics.names import METRICS, Metric
from qajax.metrics.paired import Difference
from qajax.studies import change_tables
from qajax.studies.changes import Changes
from qajax.studies.tables import Table, as_plain_text, number
from qajax.terminal.text import printable


@dataclass(frozen=True)
class HoldoutComparison:
    """A variant's difference from the baseline at one holdout evaluation."""

    step: int
    baseline_step: int
    difference: Difference
    """The difference in holdout score, with an interval that covers only the variation between seeds."""


@dataclass(frozen=True)
class Variant:
    """One variant's results over its seeds."""

    scores: dict[int, float]
    """The metric by seed. These scores and the means cover every finished run, collapsed or not."""
    mean: float | None
    exact: float | None
    best_f1: float | None
    published: float | None
    """The score that the paper reports, if the study gives one."""
    difference: Difference | None
    """The paired difference from the baseline. It is None unless their runs share a seed and their questions."""
    evaluations: list[HoldoutComparison]
    training_seconds: float | None
    reached_target: int
    """The number of runs that reached the target score on the holdout."""
    seconds_to_target: float | None
    steps_to_target: float | None
    collapsed: dict[int, list[str]]
    """The signs of collapse, by seed, for the runs that show any."""
    missing: dict[int, str]
    """The reason why each unfinished run has no result, by seed."""
    changes: Changes | None = None
    """The questions that it fixed and broke against the baseline.

    It is None unless their runs share a seed and their `data.eval`, and their answers are either right or wrong.
    """


@dataclass(frozen=True)
class Comparison:
    """The scores of several variants and their differences from a baseline, as `compare` and `sweep` return them.

    Print it for tables and verdicts. `variants` has each variant's figures, by name.
    """

    variants: dict[str, Variant]
    baseline: str
    split: str
    """The data that the scores are measured on: "eval", or "holdout" if any run has no `data.eval`."""
    target_f1: float | None
    """The holdout score that runs are timed to. It is in the units of `metric`, even if that is not F1."""
    metric: str = "f1"

    @property
    def verdicts(self) -> dict[str, str]:
        """A conclusion in words for each variant but the baseline: better, worse, or not distinguishable from it."""
        return {name: _verdict(self, name) for name in self.variants if name != self.baseline}

    def to_json(self) -> dict[str, Any]:
        """Returns the comparison and its verdicts as a dict that `json.dumps` accepts."""
        return asdict(self) | {"verdicts": self.verdicts}

    def __str__(self) -> str:
        parts = [*map(as_plain_text, tables(self)), "\n".join([*self.verdicts.values(), *flags(self), *unlisted(self)])]
        return printable("\n\n".join(filter(None, parts)))


def flags(comparison: Comparison) -> list[str]:
    """Returns a line for each run that collapsed or did not finish."""
    lines = []
    for name, variant in comparison.variants.items():
        lines += [f"{name}, seed {seed}, collapsed: {' Also, '.join(why)}" for seed, why in variant.collapsed.items()]
        lines += [f"{name}, seed {seed}: {why.removesuffix('.')}." for seed, why in variant.missing.items()]
    return lines


def unlisted(comparison: Comparison) -> list[str]:
    """Returns a line that says why variants with a difference from the baseline have no list of changes, if any."""
    metric = METRICS[comparison.metric]
    names = [name for name, each in comparison.variants.items() if each.difference and not each.changes]
    if not names:
        return []
    if not metric.marks_answers:
        return [f"Nothing is listed as fixed or broken, since {metric.label} marks no prediction right or wrong."]
    return [f"Nothing is listed as fixed or broken by {', '.join(names)}: that needs the same data.eval in both runs."]


def tables(comparison: Comparison) -> list[Table]:
    found = (scores(comparison), change_counts(comparison), _times(comparison), _progress(comparison))
    return [table for table in found if table.rows]


def change_counts(comparison: Comparison) -> Table:
    changes = {name: each.changes for name, each in comparison.variants.items() if each.changes}
    return change_tables.counts(changes, comparison.baseline, _noun(comparison))


def change_listings(comparison: Comparison) -> list[Table]:
    return [
        table
        for name, each in comparison.variants.items()
        if each.changes
        for table in change_tables.listings(name, each.changes, comparison.baseline, _noun(comparison))
    ]


def scores(comparison: Comparison) -> Table:
    metric = METRICS[comparison.metric]
    form = f"{{:.{metric.digits}f}}"
    seeds = list(dict.fromkeys(seed for each in comparison.variants.values() for seed in each.scores | each.missing))
    rows = [
        {
            "variant": name,
            **{f"seed {seed}": number(each.scores.get(seed), form) for seed in seeds},
            f"mean {metric.label}": number(each.mean, form),
            **_interval(each.difference, metric),
            "detectable": _detectable(each.difference, metric),
            "EM": number(each.exact),
            "best_f1": number(each.best_f1),
            f"paper's {metric.label}": number(each.published, f"{{:.{metric.digits - 1}f}}"),
            "collapsed": f"{len(each.collapsed)} of {len(each.scores)}" if each.collapsed else "",
        }
        for name, each in comparison.variants.items()
    ]
    has_threshold = comparison.metric == "f1"
    if comparison.split == "eval":
        title = f"{metric.title} on the evaluation data" + has_threshold * ", at the threshold tuned on the holdout"
    else:
        title = f"{metric.title} on the holdout, which also chose the checkpoint" + has_threshold * " and the threshold"
    notes = ["best_f1 is tuned on the evaluation data itself."] if any(row["best_f1"] for row in rows) else []
    if any(row["detectable"] for row in rows):
        notes.append(
            f"Differences from {comparison.baseline} are paired by seed. Each has a 95% interval, not corrected for "
            "the number of variants. A true effect of the detectable size would be found four times in five."
        )
    return Table.of(title, rows, " ".join(notes))


def _times(comparison: Comparison) -> Table:
    rows = [
        {
            "variant": name,
            "training time": _duration(each.training_seconds),
            "seeds at target": f"{each.reached_target} of {len(each.scores)}",
            "time to target": _duration(each.seconds_to_target),
            "steps to target": number(each.steps_to_target, "{:.0f}"),
        }
        for name, each in comparison.variants.items()
        if each.scores
    ]
    metric, level = METRICS[comparison.metric], comparison.target_f1
    target = "" if level is None else f", and time to a holdout {metric.label} of {metric.spelled(level)}"
    note = "Means over seeds, without compilation and scoring."
    return Table.of(f"Training time{target}", rows, note)


def _progress(comparison: Comparison) -> Table:
    rows = [
        {
            "variant": name,
            "step": number(each.step, "{}"),
            "baseline's step": number(each.baseline_step if each.baseline_step != each.step else None, "{}"),
            **_interval(each.difference, METRICS[comparison.metric]),
        }
        for name, variant in comparison.variants.items()
        for each in variant.evaluations
    ]
    title = f"Holdout {METRICS[comparison.metric].label} against {comparison.baseline} at each evaluation"
    return Table.of(title, rows, "These intervals cover seeds alone, and not the choice of data.")


def _noun(comparison: Comparison) -> str:
    return "questions" if comparison.metric == "f1" else "examples"


def _interval(difference: Difference | None, metric: Metric) -> dict[str, str]:
    values = (difference.mean, difference.low, difference.high) if difference else (None, None, None)
    form = f"{{:+.{metric.resolving(*values[1:]).digits}f}}"
    cells = {key: number(value, form) for key, value in zip(("difference", "95% low", "95% high"), values, strict=True)}
    if difference and difference.low is None:
        return cells | {"no interval": "one seed" if difference.seeds == 1 else "no variation"}
    return cells | {"no interval": ""}


def _detectable(difference: Difference | None, metric: Metric) -> str:
    if difference is None or difference.low is None:
        return ""
    if difference.detectable is None:
        return "nothing"
    return Number(metric.resolving(0, difference.detectable).spelled(difference.detectable))


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else Number(timedelta(seconds=round(seconds)))


def _power(detectable: float | None, metric: Metric) -> str:
    if detectable is None:
        return "This study is too small to detect an effect of any size."
    rough = metric._replace(digits=metric.digits - 1).resolving(0, detectable)
    return f"This study could detect an effect of about {rough.spelled(detectable)}."


def _verdict(comparison: Comparison, name: str) -> str:
    baseline, metric = comparison.baseline, METRICS[comparison.metric]
    variant, other = comparison.variants[name], comparison.variants[baseline]
    found = variant.difference
    if found is None:
        if variant.scores.keys() & other.scores.keys():
            data = "questions" if comparison.metric == "f1" else "data"
            return f"{name} cannot be compared with {baseline}: they were scored on different {data}."
        return f"{name} cannot be compared with {baseline} yet: no seed has finished for both."
    precise = metric.resolving(found.low, found.high)
    mean = f"{precise.spelled(found.mean, signed=True)} {metric.label}"
    if found.low is None or found.high is None:
        why = (
            "one seed cannot tell them apart. An interval needs at least two."
            if found.seeds == 1
            else f"no interval can be estimated, because the difference did not vary over the {found.seeds} seeds."
        )
        text = f"{name} differs from {baseline} by {mean}, but {why}"
    else:
        over = f"{found.seeds} seeds" + (f" and {found.articles:,} {found.unit}" if found.articles > 1 else " alone")
        interval = f"95% interval {metric.spelled_interval(found.low, found.high, signed=True)}, over {over}"
        if found.low <= 0 <= found.high:
            text = f"The data cannot tell {name} and {baseline} apart: the difference is {mean} ({interval}). "
            if all(score == other.scores.get(seed, score) for seed, score in variant.scores.items()):
                text += "They scored the same throughout, but might not on other data. "
            text += _power(found.detectable, metric)
        else:
            side = "better" if metric.sign * found.mean > 0 else "worse"
            size = f"{precise.spelled(abs(found.mean))} {metric.label}"
            text = f"{name} is {side} than {baseline} by {size} ({interval})."
    collapsed, missing = len(variant.collapsed) + len(other.collapsed), len(variant.missing) + len(other.missing)
    text += f" Of their runs, {collapsed} collapsed, and still count." if collapsed else ""
    return text + (f" Of their runs, {missing} did not finish, and are left out." if missing else "")
