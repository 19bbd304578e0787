"""The commands for users' own annotations and documents. Each imports what it needs when it runs."""

import logging
import sys
from dataclasses import asdict
from typing import Annotated, Any, Literal

import typer

import qajax
from qajax.cli import printing
from qajax.cli.options import (
    Checkpoint,
    DataArgument,
    Json,
    ModelArgument,
    Overwrite,
    PrecisionOption,
    SkipBad,
    Threshold,
    check_outputs,
)
from qajax.errors import QajaxError
from qajax.files import local_path
from qajax.outputs import write_json

log = logging.getLogger(__name__)

app = typer.Typer()

Passages = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many passages to read: 3, or as calibrated.")
]


@app.command()
def check(
    data: DataArgument,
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
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Validate and repair a data file, without loading a model. It exits with 0 if every row can be used."""
    from qajax.data.qa.sources import read_all, settle_faults
    from qajax.data.qa.splits import split_by_document
    from qajax.data.qa.squad import in_squad_layout
    from qajax.inference import check as checking

    if (split is None) != (out is None) or not (split is None or 0 < split < 1):
        raise QajaxError("--split takes a fraction above 0 and below 1, and goes with --out DIR.")
    parts = [local_path(out) / name for name in ("train.json", "holdout.json")] if out is not None else []
    whole = [local_path(write)] if write is not None else []
    check_outputs(whole + parts, [data, *(against or [])], overwrite)

    questions = read_all(data, for_training=True)
    report = checking.contents(questions)
    if as_json and questions.faults and not (skip_bad and questions.questions):
        printing.show(report, "", as_json)
    settle_faults(questions, skip_bad, limit=sys.maxsize)
    if against:
        others = [read_all(other) for other in against]
        for other in others:
            settle_faults(other, skip_bad)
        report["shared"] = [checking.overlap(questions, other) for other in others]
    if model is not None:
        report["losses"] = checking.losses(questions, model)
    outputs = [questions] * len(whole) + (list(split_by_document(questions, split)) if split else [])
    for path, part in zip(whole + parts, outputs, strict=True):
        write_json(path, in_squad_layout(part))
        log.info(f"Wrote {len(part.questions):,} questions to {path}.")
    printing.show(report, printing.check_summary(report), as_json)


@app.command()
def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Text, Markdown, HTML or PDF; or folders.")],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Unless given, deepset/roberta-base-squad2.")
    ] = None,
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="Also list the best K spans.")] = None,
    passages: Passages = None,
    threshold: Threshold = None,
    checkpoint: Checkpoint = "best",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Answer a question from files and folders, or decline."""
    from qajax.inference.reader import DEFAULT_MODEL

    collection = qajax.Reader.index([local_path(path) for path in paths])
    name = DEFAULT_MODEL if model is None else model
    reader = qajax.Reader.load(name, checkpoint, threshold=threshold, precision=precision)
    answer = reader.ask(question, collection, passages=passages, top_k=top_k)
    if reader.model.calibrations and not answer.calibrated:
        log.warning(
            f"{name} was calibrated at another --level or for other --passages, so its promise does not hold here."
        )
    printing.show(asdict(answer), printing.answer_text(asdict(answer), lists_candidates=bool(top_k)), as_json)


@app.command()
def calibrate(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The new export's folder.")],
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Answer only so much that this share is right, as in 0.9.")
    ] = None,
    level: Annotated[
        Literal["paragraph", "document"], typer.Option(help="For a given paragraph, or for `ask` over documents.")
    ] = "paragraph",
    min_f1: Annotated[
        float | None, typer.Option(metavar="F", help="Count an answer as right from this F1 up, not only if exact.")
    ] = None,
    by: Annotated[
        Literal["paragraph", "article"], typer.Option(help="What the bound takes to be independent.")
    ] = "paragraph",
    passages: Passages = None,
    absent: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Ask this share without their own article: 0.5 unless set.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use a fixed sample of N questions.")] = None,
    checkpoint: Checkpoint = "best",
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Make a model's confidence a probability. It is fitted on held-out DATA, and exported with the model."""
    from qajax.data.qa.sources import read_questions
    from qajax.data.qa.splits import sample
    from qajax.storage.export import check_destination
    from qajax.storage.loading import load_trained

    of_documents: dict[str, Any] = {k: v for k, v in (("passages", passages), ("absent", absent)) if v is not None}
    if of_documents and level != "document":
        raise QajaxError("--passages and --absent are for --level document.")
    check_destination(out, overwrite)
    questions = sample(read_questions(data, skip_bad).require_labels(), limit, seed=0)
    calibrated = qajax.calibrate(
        load_trained(model, checkpoint),
        questions,
        precision=precision,
        level=level,
        min_f1=min_f1,
        by=by,
        **of_documents,
    )
    qajax.export(calibrated, out, overwrite=overwrite)
    fitted = calibrated.calibrations[level]
    printing.show(fitted.model_dump(), "\n".join(fitted.describe()), as_json)
    log.info(f"\nWrote {out}. For its plots: qajax report {out}")
