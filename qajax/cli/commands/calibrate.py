"""The `qajax calibrate` command, which fits a model's confidence and writes a new export."""

import logging
from typing import Annotated, Any, Literal

import typer

import qajax
from qajax.cli import options, printing
from qajax.errors import QajaxError

log = logging.getLogger(__name__)


def calibrate(
    model: options.ModelArgument,
    data: options.DataArgument,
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
    ] = "article",
    trained_on: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="For an export from elsewhere: its run, data, or none.")
    ] = None,
    passages: options.Passages = None,
    ranker: options.RankerOption = "auto",
    absent: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Ask this share without their own article: 0.5 unless set.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Use a fixed sample of N questions.")] = None,
    others: options.With = None,
    checkpoint: options.Checkpoint = "best",
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Make a model's confidence a probability. It is fitted on held-out DATA, and exported with the model."""
    from qajax.data.qa.sources import read_questions
    from qajax.data.qa.splits import sample
    from qajax.storage.export import check_destination
    from qajax.storage.loading import load_trained

    given = {"passages": passages, "absent": absent, "ranker": None if ranker == "auto" else ranker}
    of_documents: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if of_documents and level != "document":
        raise QajaxError("--passages, --ranker and --absent are for --level document.")
    check_destination(out, overwrite)
    questions = sample(read_questions(data, skip_bad).require_labels(), limit, seed=0)
    calibrated = qajax.calibrate(
        load_trained([model, *(others or [])], checkpoint),
        questions,
        precision=precision,
        level=level,
        min_f1=min_f1,
        by=by,
        trained_on=trained_on,
        **of_documents,
    )
    qajax.export(calibrated, out, overwrite=overwrite)
    fitted = calibrated.calibrations[level]
    printing.show(fitted.model_dump(), "\n".join(fitted.describe()), as_json)
    log.info(f"\nWrote {out}. For its plots: qajax report {out}")
