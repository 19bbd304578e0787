"""Results as text for standard output."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qajax.errors import first_few
from qajax.metrics.names import METRICS
from qajax.terminal import columns, printable

log = logging.getLogger(__name__)

_LOSSES = {
    "unreachable_answers": "Answers that no window holds",
    "unrecoverable_answers": "Answers that cannot be recovered from the tokenizer's tokens",
    "shortened_questions": "Questions that are shortened",
}


def show(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, indent=2, allow_nan=False) if as_json else printable(text))


def reserve_standard_output() -> None:
    """For Python alone. The library that connects CPU hosts prints there, which would spoil `--json`."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)


@contextmanager
def hint_on_interrupt(overwrite: bool) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        again = "The same command, without --overwrite," if overwrite else "The same command"
        log.info(f"Interrupted. {again} resumes from the latest checkpoint.")
        raise


def metrics_table(metrics: Mapping[str, Any]) -> str:
    return _gpt_table(metrics) if "metric" in metrics else _squad_table(metrics)


def _gpt_table(metrics: Mapping[str, Any]) -> str:
    main, interval = metrics["metric"], metrics["interval"]
    notes = {main: "95% interval {:.4f} to {:.4f}".format(*interval) if interval else ""}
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


def run_summary(result: Mapping[str, Any], folder: Path) -> str:
    step, holdout, start = result["best_step"], result["holdout"], result.get("start")
    is_scored = any(key in holdout for key in METRICS)
    if step == 0:
        text = f"{folder}: training made the model worse, so the starting model is kept."
    elif is_scored:
        text = f"{folder}: the best checkpoint is step {step:,}."
    else:
        text = f"{folder}: with no holdout to choose by, the result is the last checkpoint, step {step:,}."
    if "threshold" in holdout:
        text += f" It {_abstaining(holdout, start['holdout'] if start else None)}."
    elif is_scored:
        found = [f"{METRICS[key].label} {METRICS[key].spelled(holdout[key])}" for key in METRICS if key in holdout]
        found += [f"perplexity {holdout['perplexity']:.2f}"] if "perplexity" in holdout else []
        text += f" On the holdout, which chose it: {', '.join(found)}."
    if start and (is_scored or result["metrics"]):
        text += f"\n\n{_beside_the_start(result)}"
    if result["metrics"]:
        text += f"\n\nOn {result['data']['eval']['source']}:\n{metrics_table(result['metrics'])}"
    return text


def _abstaining(holdout: Mapping[str, Any], start: Mapping[str, Any] | None) -> str:
    if holdout["threshold"] is None:
        return "never abstains"
    text = f"abstains above {holdout['threshold']:.2f}"
    if "answerability_weight" in holdout:
        text += f", with an answerability weight of {holdout['answerability_weight']:g}"
    if start and start["threshold"] == holdout["threshold"]:
        return f"{text}, as the starting model did"
    return f"{text}, as tuned on the holdout" if holdout["threshold"] else text


def _beside_the_start(result: Mapping[str, Any]) -> str:
    """Returns a table of F1 before and after training. Where the start was kept, the last step shows why."""
    start, is_kept = result["start"], result["best_step"] == 0
    after = result["last_holdout"] if is_kept else result["holdout"]
    rows = [("F1 on", "questions", "start", f"step {after['step']:,}")]
    for name, old, new in (
        ("the holdout", start["holdout"], after),
        ("data.eval", start["metrics"], result["metrics"]),
    ):
        if "f1" not in old or (is_kept and name == "data.eval"):
            continue
        rows.append((name, f"{old['total']:,}", f"{old['f1']:.2f}", f"{new['f1']:.2f}"))
        for label, key in (("  answerable", "HasAns_f1"), ("  unanswerable", "NoAns_f1")):
            if {"HasAns_f1", "NoAns_f1"} <= old.keys():
                rows.append((label, "", f"{old[key]:.2f}", f"{new[key]:.2f}"))
    return columns(rows, numeric=(1, 2, 3))


def check_summary(report: Mapping[str, Any]) -> str:
    kinds = ", ".join(
        f"{report[kind]:,} {kind}" for kind in ("answerable", "unanswerable", "unlabelled") if report[kind]
    )
    lines = [
        f"{report['source']}: {report['questions']:,} questions ({kinds}) on {report['paragraphs']:,} paragraphs "
        f"from {report['documents']:,} documents.",
        f"Repaired: {report['repaired']:,}",
        *(f"  {kind}: {_counted(ids)}" for kind, ids in report["repairs"].items()),
    ]
    if report["faults"]:
        lines.append(f"Skipped: {len(report['faults']):,}")
    for other in report.get("shared", ()):
        asked = f", under these questions: {_counted(other['questions'])}" if other["contexts"] else ""
        lines.append(f"Contexts shared with {other['source']}: {other['contexts']:,}{asked}")
    lines += [f"{_LOSSES[kind]}: {_counted(ids)}" for kind, ids in report.get("losses", {}).items()]
    return "\n".join(lines)


def _counted(ids: Sequence[str]) -> str:
    return f"{len(ids):,} ({first_few(ids)})" if ids else "0"


def answer_text(answer: Mapping[str, Any], lists_candidates: bool) -> str:
    def one_line(text: str) -> str:
        return " ".join(text.split())

    def place(span: Mapping[str, Any]) -> str:
        page = f", page {span['page']}" if span["page"] else ""
        return f"{span['source']}{page}, characters {span['start']} to {span['end']}"

    if answer["answer"] is None:
        lines = ["The documents do not answer this."]
    else:
        meaning = "the chance that it is right" if answer["calibrated"] else "uncalibrated, so not a probability"
        lines = [one_line(answer["answer"]), "", f"  {one_line(answer['sentence'])}", f"  {place(answer)}"]
        lines.append(f"  confidence {answer['confidence']:.2f} ({meaning})")
    if lists_candidates and answer["candidates"]:
        rows = [(f"{span['score']:.2f}", one_line(span["text"]), place(span)) for span in answer["candidates"]]
        lines += ["", columns([("score", "span", "place"), *rows], numeric=(0,))]
    return "\n".join(lines)
