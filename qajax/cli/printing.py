"""Results as text for standard output."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qajax.terminal import columns, printable

log = logging.getLogger(__name__)


def show(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, indent=2, allow_nan=False) if as_json else printable(text))


@contextmanager
def hint_on_interrupt(overwrite: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        again = "The same command, without --overwrite," if overwrite else "The same command"
        log.info(f"Interrupted. {again} resumes from the latest checkpoint.")
        raise


def metrics_table(metrics: Mapping[str, Any]) -> str:
    def row(label: str, exact: float, f1: float, total: int, note: str = "") -> tuple[str, ...]:
        return label, f"{exact:.2f}", f"{f1:.2f}", f"{total:,}", note

    total, note = metrics["total"], ""
    if "threshold" in metrics:
        note = "never abstaining" if metrics["threshold"] is None else f"at threshold {metrics['threshold']:.2f}"
    rows = [("", "EM", "F1", "questions", ""), row("all", metrics["exact"], metrics["f1"], total, note)]
    if "HasAns_total" in metrics and "NoAns_total" in metrics:
        for label, prefix in (("  answerable", "HasAns_"), ("  unanswerable", "NoAns_")):
            rows.append(row(label, *(metrics[prefix + name] for name in ("exact", "f1", "total"))))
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


def run_summary(result: Mapping[str, Any], folder: Path) -> str:
    threshold = result["threshold"]
    abstains = "never abstains" if threshold is None else f"abstains above {threshold:.2f}"
    if "answerability_weight" in result["holdout"]:
        abstains += f", with an answerability weight of {result['holdout']['answerability_weight']:g}"
    text = f"{folder}: the best checkpoint is step {result['best_step']:,}. Tuned on the holdout, it {abstains}."
    if result["metrics"]:
        text += f"\n\nOn {result['data']['eval']['source']}:\n{metrics_table(result['metrics'])}"
    return text
