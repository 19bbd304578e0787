"""The `qajax learn` command, which learns a table's fields from corrections."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import options, printing
from qajax.extraction.labelled import FEWEST_DOCUMENTS
from qajax.terminal.text import columns

log = logging.getLogger(__name__)

_SCORES = {"precision": "precision", "recall": "recall", "f1": "F1"}


def learn(
    labels: Annotated[
        str, typer.Argument(metavar="LABELS", help="A corrected table, rows of paths with quotes, or a data set.")
    ],
    fields: Annotated[str, typer.Option(metavar="FILE", help="A table with each field's name and question.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to give to `extract --model`.")],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="The reader. Unless given, as for `ask`.")
    ] = None,
    precision: options.ReviewPrecision = None,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn a table's fields from corrections or labels."""
    chosen: dict[str, Any] = {} if model is None else {"model": model}
    report = qajax.learn(
        labels, fields, out, precision=precision, skip_bad=skip_bad, overwrite=overwrite, **chosen
    ).report
    printing.show(report, _report_text(report), as_json)
    log.info(f"Wrote {out}. Give it to qajax extract as --model.")


def _report_text(report: Mapping[str, Any]) -> str:
    fields = report["fields"]
    rows = [
        ["", "labelled", "with the", "learned", "", "", "untrained", "", "", ""],
        ["field", "documents", "field", *_SCORES.values(), *_SCORES.values(), "keeps"],
    ]
    for name, each in fields.items():
        scores = [(each[way] or {}).get(key) for way in ("learned", "untrained") for key in _SCORES]
        figures = ["-" if score is None else f"{score:.0f}" for score in scores]
        rows.append([name, f"{each['documents']:,}", f"{each['present']:,}", *figures, each["keeps"]])
    notes = ["Each document was scored by what was learned without it."]
    if sampled := [each["untrained"]["documents"] for each in fields.values() if _is_sampled(each)]:
        notes.append(f"Where learning led clearly, the untrained figures are from {min(sampled)} of the documents.")
    if not all(each["learned"] for each in fields.values()):
        notes.append(f"A field is learned only if {FEWEST_DOCUMENTS} labelled documents have it.")
    if (sure := report.get("no_review")) and sure["share"]:
        notes.append(
            f"At a precision of {sure['promised']:g}%, {sure['share']:.0f}% of these cells need no review, and "
            f"{sure['precision']:.1f}% of those are right."
        )
    return "\n".join([columns(rows, numeric=range(1, 9)), "", *notes])


def _is_sampled(scores: Mapping[str, Any]) -> bool:
    return bool(scores["untrained"]) and scores["untrained"]["documents"] < scores["documents"]
