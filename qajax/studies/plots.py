"""Draws a report's plots as SVG. Each variant is a line at its mean over seeds, in a band from lowest to highest."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from qajax.config import covers, flatten
from qajax.errors import first_few
from qajax.metrics.calibration import reliability, risk_coverage
from qajax.metrics.names import METRICS
from qajax.recipe import Recipe
from qajax.studies.breakdown import f1_at
from qajax.studies.records import Records, RunRecord
from qajax.terminal.text import printable

Line = Iterable[tuple[float, float]]
Lines = Mapping[str, Sequence[Line]]

# This is Okabe and Ito's palette, whose colours colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_FEW_POINTS = 20
# These recipe sections and keys decide what the training loss measures.
_OBJECTIVE_SECTIONS = ("loss", "distill")
_OBJECTIVE_KEYS = (*_OBJECTIVE_SECTIONS, "model.type", "model.mode", "model.no_answer", "model.lm_weight")


class Plot(NamedTuple):
    title: str
    svg: bytes
    note: str = ""


def plots(records: Records) -> list[Plot]:
    """Returns the plots for these runs, leaving out any that has no data."""

    def curves(points: Callable[[RunRecord], Line]) -> dict[str, list[list[tuple[float, float]]]]:
        return {name: [list(points(run)) for run in runs.values()] for name, runs in records.runs.items()}

    thresholds, metric = _thresholds(records), METRICS[records.metric]
    losses = curves(lambda run: ((row["step"], row["loss"]) for row in run.rows("train")))
    holdout = curves(lambda run: ((row["step"], metric.sign * row["score"]) for row in run.rows("holdout")))
    by_threshold = curves(
        lambda run: zip(thresholds, f1_at(run.predictions, thresholds), strict=True) if _abstains(run) else ()
    )
    stored = curves(
        lambda run: [(run.result["threshold"], run.result["metrics"]["f1"])] if run.result and _abstains(run) else ()
    )
    reliable, risky = (curves(partial(_by_confidence, measure)) for measure in (reliability, risk_coverage))
    tuning = "At the threshold tuned at that step." if records.metric == "f1" else ""
    wanted: list[tuple[str, Any, str, str, Any, str]] = [
        ("Training loss", losses, "Step", "Loss", {}, _loss_warning(records)),
        (f"Holdout {metric.label}", holdout, "Step", metric.title, {}, tuning),
        (
            "F1 against the threshold",
            by_threshold,
            "Abstain above this no-answer score",
            "F1",
            stored,
            "On the evaluation data. Each cross is a run's own threshold, tuned on the holdout.",
        ),
    ]
    return [
        Plot(title, _draw(lines, x_label, y_label, crosses), note)
        for title, lines, x_label, y_label, crosses, note in wanted
        if any(map(any, lines.values()))
    ] + confidence_plots(reliable, risky, "On the evaluation data. The confidence is the model's own, uncalibrated.")


def confidence_plots(reliable: Lines, risky: Lines, note: str) -> list[Plot]:
    """Returns the reliability and risk-coverage plots, or nothing if there are no confidences to draw."""
    if not any(map(any, reliable.values())):
        return []
    # Bins of equal count have different edges for each seed, so a variant's seeds are averaged bin by bin.
    # A variant with nothing to draw keeps its entry, since colours are assigned in order.
    means = {
        name: [np.array(kept).mean(axis=0).tolist()] if (kept := [*filter(None, runs)]) else []
        for name, runs in reliable.items()
    }
    return [
        Plot(
            "Reliability",
            _draw(means, "Confidence in the best span", "Share that is right", {}, is_square=True),
            f"{note} Ten bins of equal count; a true probability lies on the diagonal.",
        ),
        Plot(
            "Risk against coverage",
            _draw(risky, "Share of questions answered, surest first", "Share of answers that are wrong", {}),
            note,
        ),
    ]


def _loss_warning(records: Records) -> str:
    """Returns a warning if the runs that have a loss to draw were trained with different objectives."""
    # A run that was saved before a section existed has that section's defaults.
    defaults = Recipe().model_dump(mode="json", include=set(_OBJECTIVE_SECTIONS))
    runs = [run for each in records.runs.values() for run in each.values() if run.rows("train")]
    recipes = [flatten(defaults | run.recipe) for run in runs]
    keys = sorted({key for recipe in recipes for key in recipe if covers(_OBJECTIVE_KEYS, key)})
    differing = [key for key in keys if any(recipe.get(key) != recipes[0].get(key) for recipe in recipes)]
    if not differing:
        return ""
    return f"These losses are not comparable: the variants' objectives differ in {first_few(differing)}."


def _by_confidence(measure: Callable[[np.ndarray, np.ndarray], Line], run: RunRecord) -> Line:
    rows = [row for row in run.predictions if "confidence" in row]
    is_right = np.array([bool(row["golds"] and row["best_span_exact"]) for row in rows])
    return measure(np.array([row["confidence"] for row in rows]), is_right) if rows else ()


def _abstains(run: RunRecord) -> bool:
    return bool(run.predictions and run.result and run.result["threshold"] is not None)


def _thresholds(records: Records) -> np.ndarray:
    runs = [run for each in records.runs.values() for run in each.values() if _abstains(run)]
    scores = [row["no_answer_score"] for run in runs for row in run.predictions if row["best_span"]]
    low, high = np.percentile(scores or [0], [0.5, 99.5])
    return np.linspace(low - 1, high + 1, 200)


def _draw(lines: Lines, x_label: str, y_label: str, crosses: Lines, is_square: bool = False) -> bytes:
    # Matplotlib takes a second to import. Without pyplot it needs no display and keeps no global state.
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(5.4, 3.6 + 0.1 * len(lines)), layout="constrained")
    axes, drawn = figure.subplots(), {}
    styles = cycle((colour, dashes) for dashes in ("-", "--", ":") for colour in _COLOURS)
    for (name, runs), (colour, dashes) in zip(lines.items(), styles, strict=False):
        at = defaultdict(list)
        for x, y in (point for run in runs for point in run):
            at[x].append(y)
        if not at:
            continue
        xs = sorted(at)
        low, mean, high = (np.array([reduce(at[x]) for x in xs]) for reduce in (np.min, np.mean, np.max))
        (drawn[name],) = axes.plot(
            xs, mean, color=colour, linestyle=dashes, marker="o" if len(xs) < _FEW_POINTS else ""
        )
        if len(xs) > 1:
            axes.fill_between(xs, low, high, color=colour, alpha=0.18, linewidth=0)
        else:
            axes.vlines(xs, low, high, color=colour, alpha=0.3, linewidth=8)
        for x, y in (point for run in crosses.get(name, ()) for point in run):
            axes.plot(x, y, color=colour, marker="x")
    axes.set(xlabel=x_label, ylabel=y_label)
    if is_square:
        axes.plot([0, 1], [0, 1], color="#8a949e", linewidth=1, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=x_label == "Step"))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    legend = figure.legend(drawn.values(), map(printable, drawn), loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A run's name is a path, and may hold dollar signs.
    svg = io.BytesIO()
    # Text stays text, so that the browser's fonts cover any script. A fixed salt makes the bytes repeatable.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "qajax"}):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return svg.getvalue()
