"""The `qajax check` command, which validates, repairs and splits a data file."""

import logging
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import typer

from qajax.cli import options, printing
from qajax.data.qa.questions import SKIPPING, QuestionSet
from qajax.errors import QajaxError, first_few
from qajax.files.reading import local_path
from qajax.files.writing import write_json

log = logging.getLogger(__name__)


_LOSSES = {
    "unreachable_answers": "Answers that no window holds",
    "unrecoverable_answers": "Answers that cannot be recovered from the tokenizer's tokens",
    "shortened_questions": "Questions that are shortened",
}


def check(
    data: options.DataArgument,
    fields: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read DATA as labels of documents for these fields.")
    ] = None,
    write: Annotated[str | None, typer.Option(metavar="FILE", help="Save the repaired data as SQuAD JSON.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Add the answers lost to its tokenizer or windows.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="DATA", help="Report the contexts that this shares with it.")
    ] = None,
    split: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="Hold out this share of the documents. Needs --out.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="For --split's train.json and holdout.json.")] = None,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Validate and repair a data file, without loading a model. It exits with 0 if no row is faulty."""
    from qajax.data.qa.sources import report_faults
    from qajax.data.qa.splits import split_by_document
    from qajax.data.qa.squad import in_squad_layout
    from qajax.inference import check as checking

    if (split is None) != (out is None) or not (split is None or 0 < split < 1):
        raise QajaxError("--split takes a fraction above 0 and below 1, and goes with --out DIR.")
    parts = [local_path(out) / name for name in ("train.json", "holdout.json")] if out is not None else []
    whole = [local_path(write)] if write is not None else []
    options.check_outputs(whole + parts, [data, *(against or []), *filter(None, [fields])], overwrite)

    questions = _read(data, fields, skip_bad, for_training=True)
    report = checking.contents(questions)
    report["doubts"] = {key: place for key, (place, _) in questions.doubts.items()}
    if as_json and questions.faults and not (skip_bad and questions.questions):
        printing.show(report, "", as_json)
    report_faults(questions, skip_bad, limit=sys.maxsize)
    for doubt in questions.doubts_about(question for question in questions.questions if question.answers is None):
        log.warning(f"{questions.source}: {doubt} {SKIPPING}")
    if against:
        others = [_read(other, fields, skip_bad) for other in against]
        for other in others:
            report_faults(other, skip_bad)
        report["shared"] = [checking.overlap(questions, other) for other in others]
    if model is not None:
        report["losses"] = checking.lost_to_tokenization(questions, model)
    outputs = [questions] * len(whole) + (list(split_by_document(questions, split)) if split else [])
    for path, part in zip(whole + parts, outputs, strict=True):
        write_json(path, in_squad_layout(part))
        log.info(f"Wrote {len(part.questions):,} questions to {path}.")
    printing.show(report, _summary(report), as_json)


def _read(source: str, fields: str | None, skip_bad: bool, for_training: bool = False) -> QuestionSet:
    from qajax.data.qa.sources import read_all
    from qajax.runs.labels import labelled_questions, read_without_fields

    if fields is not None:
        return labelled_questions(source, fields, skip_bad)
    return read_without_fields(source, partial(read_all, for_training=for_training), "--fields FILE")


def _summary(report: Mapping[str, Any]) -> str:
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
