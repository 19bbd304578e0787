"""Lays out a model's scores as tables for the terminal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from qajax.metrics.names import METRICS, Metric
from qajax.terminal.text import columns

_CELL_SCORES = {
    "cell_precision": ("cell", "precision"),
    "cell_recall": ("cell", "recall"),
    "cell_f1": ("cell", "F1"),
    "clause_f1": ("clause", "F1"),
    "no_review_share": ("need no", "review"),
    "no_review_precision": ("of those", "right"),
    "aupr": ("", "AUPR"),
    "precision_at_80_recall": ("precision at", "80% recall"),
}
_CELL_NOTES = {
    "missing_documents": "Labelled documents that the table lacks",
    "missing_cells": "Labelled cells that the table lacks, which count as empty",
    "unreadable_cells": "Unreadable cells, which count as empty",
    "reviewed_cells": "Cells that a person has reviewed, which count as needing no review",
    "corrected_cells": "Cells that a person has corrected, which are scored as corrected",
}


def metrics_table(metrics: Mapping[str, Any]) -> str:
    return _gpt_table(metrics) if "metric" in metrics else _squad_table(metrics)


def _gpt_table(metrics: Mapping[str, Any]) -> str:
    notes = {metrics["metric"]: _interval_note(METRICS[metrics["metric"]], metrics["interval"])}
    rows = [
        (METRICS[key].label, METRICS[key].spelled(value), notes.get(key, ""))
        for key, value in metrics.items()
        if key in METRICS
    ]
    if "perplexity" in metrics:
        caveat = "" if metrics["lossless"] else "this tokenizer loses text, so bits per byte flatter it"
        rows += [
            ("perplexity", f"{metrics['perplexity']:.2f}", "per token"),
            ("tokens", f"{metrics['tokens']:,}", caveat),
        ]
    for key, label in (("chance_accuracy", "guessing"), ("majority_accuracy", "always the commonest")):
        rows += [(label, f"{metrics[key]:.4f}", "baseline accuracy")] if key in metrics else []
    rows += [("examples", f"{metrics['total']:,}", "")] if "total" in metrics else []
    return columns(rows, numeric=(1,))


def _interval_note(metric: Metric, interval: Sequence[float] | None) -> str:
    # A stored interval may have no width, or leave the metric's range.
    if not interval or math.isclose(*interval, abs_tol=1e-10):
        return "too little data or variation for an interval"
    return f"95% interval {metric.spelled_interval(max(interval[0], metric.lowest), min(interval[1], metric.highest))}"


def _squad_table(metrics: Mapping[str, Any]) -> str:
    def row(label: str, exact: float, f1: float, total: int, note: str = "") -> tuple[str, ...]:
        return label, f"{exact:.2f}", f"{f1:.2f}", f"{total:,}", note

    total, note = metrics["total"], ""
    if "threshold" in metrics:
        note = "never abstaining" if metrics["threshold"] is None else f"at threshold {metrics['threshold']:.2f}"
    rows = [("", "EM", "F1", "questions", ""), row("all", metrics["exact"], metrics["f1"], total, note)]
    if "HasAns_total" in metrics and "NoAns_total" in metrics:
        for label, prefix in (("  answerable", "HasAns_"), ("  unanswerable", "NoAns_")):
            rows.append(row(label, *(metrics[prefix + name] for name in ("exact", "f1", "total"))))
    if "character_f1" in metrics:
        rows.append(("character_f1", "", f"{metrics['character_f1']:.2f}", f"{total:,}", "for text without spaces"))
    if "best_f1" in metrics:
        note = f"threshold {metrics['best_f1_thresh']:.2f}, tuned on this very data"
        rows.append(row("best_exact, best_f1", metrics["best_exact"], metrics["best_f1"], total, note))
    if baseline := metrics.get("always_abstain_f1"):
        rows.append(row("always abstaining", baseline, baseline, total, "baseline"))
    return columns(rows, numeric=(1, 2, 3))


def curve_table(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> str:
    header = ["paragraphs", "own one read", *(f"{name}: EM / F1" for name in curves)]
    rows = [
        [
            str(points[0]["paragraphs"]),
            f"{points[0]['own_paragraph_read']:.1f}%",
            *(f"{point['exact']:.2f} / {point['f1']:.2f}" for point in points),
        ]
        for points in zip(*curves.values(), strict=True)
    ]
    return columns([header, *rows], numeric=range(len(header)))


def cells_table(scores: Mapping[str, Any]) -> str:
    """Lays out the scores of a table from `extract`, for each field and in all."""
    header = list(zip(("", "field"), ("", "cells"), *_CELL_SCORES.values(), strict=True))
    rows = [
        (name, f"{each['cells']:,}", *("-" if each[key] is None else f"{each[key]:.1f}" for key in _CELL_SCORES))
        for name, each in (*scores["fields"].items(), ("all", scores))
    ]
    notes = [f"{note}: {scores[key]:,}." for key, note in _CELL_NOTES.items() if scores[key]]
    return "\n".join([columns([*header, *rows], numeric=range(1, len(header[0]))), *notes])
