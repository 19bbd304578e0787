"""The `qajax eval` and `qajax score` commands, which score a model, and a predictions file or a table."""

import logging
from typing import Annotated

import typer

import qajax
from qajax.cli import options, printing
from qajax.cli.metric_tables import cells_table, curve_table, metrics_table
from qajax.errors import QajaxError
from qajax.files.reading import local_path

log = logging.getLogger(__name__)


def evaluate(
    model: options.ModelArgument,
    data: options.DataArgument,
    threshold: options.Threshold = None,
    others: options.With = None,
    checkpoint: options.Checkpoint = "best",
    precision: options.PrecisionOption = "auto",
    fast: options.Fast = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Score a fixed sample of N questions.")] = None,
    paragraphs: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Read the best 1 to K paragraphs of each question's article."),
    ] = None,
    beside: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="With --paragraphs: another model to compare.")
    ] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="With --paragraphs: draw the curves.")] = None,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled data.

    A reader gets the official SQuAD metrics, on paragraphs or whole articles. A GPT gets the metrics of its task.
    """
    from qajax.data.qa.sources import read_questions
    from qajax.data.qa.splits import sample
    from qajax.inference.curve_plot import check_plot_format, plot_curves
    from qajax.storage.peek import task_of

    if (task := task_of(model)) != "span_qa":
        options.refuse_reader_options(
            model,
            {
                "--with": others or None,
                "--threshold": threshold,
                "--paragraphs": paragraphs,
                "--beside": beside or None,
                "--plot": plot,
                "--fast": fast or None,
            },
        )
        if task == "language_model":
            metrics = qajax.LanguageModel.load(model, checkpoint, precision=precision).evaluate(data, limit=limit)
        else:
            classifier = qajax.Classifier.load(model, checkpoint, precision=precision)
            metrics = classifier.evaluate(data, limit=limit, skip_bad=skip_bad)
        printing.show(metrics, metrics_table(metrics), as_json)
        return
    if (beside or plot is not None) and not paragraphs:
        raise QajaxError("--beside and --plot are for document-level curves, so they need --paragraphs.")
    if plot is not None:
        check_plot_format(local_path(plot))
        options.check_outputs([local_path(plot)], [data], overwrite)
    questions = sample(read_questions(data, skip_bad).require_labels(), limit, seed=0)
    members = [model, *(others or [])]
    first = " with ".join(members)
    sources = {first: members} | {name: [name] for name in beside or []}
    readers = {
        name: qajax.Reader.load(source, checkpoint, threshold=threshold, precision=precision, fast=fast)
        for name, source in sources.items()
    }
    if not paragraphs:
        metrics = readers[first].evaluate(questions)
        printing.show(metrics, metrics_table(metrics), as_json)
        return
    curves = {name: reader.evaluate_documents(questions, paragraphs) for name, reader in readers.items()}
    printing.show({**curves[first][-1], "curves": curves}, curve_table(curves), as_json)
    if plot is not None:
        plot_curves(curves, local_path(plot))
        log.info(f"Wrote {plot}.")


def score(
    data: options.DataArgument,
    predictions: Annotated[
        str,
        typer.Argument(
            metavar="PREDICTIONS", help="Answers by id, rows of id and prediction_text, or a table from extract."
        ),
    ],
    fields: Annotated[
        str | None, typer.Option(metavar="FILE", help="For a table: the fields to score, if not all of its own.")
    ] = None,
    na_probs: Annotated[
        str | None, typer.Option(metavar="FILE", help="No-answer scores by id. Adds the best_* figures.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Scores above this count as abstentions. The official default is 1.")
    ] = None,
    skip_bad: options.SkipBad = False,
    as_json: options.Json = False,
) -> None:
    """Score predictions as the official scripts do, or a table."""
    from qajax.extraction.labels.sources import is_table_file
    from qajax.extraction.scoring import score_table
    from qajax.inference.score_files import score_files

    if fields is not None or is_table_file(predictions) or is_table_file(data):
        if na_probs is not None or threshold is not None:
            raise QajaxError("--na-probs and --threshold are for a predictions file, not for a table from extract.")
        scores = score_table(data, predictions, fields, skip_bad=skip_bad)
        printing.show(scores, cells_table(scores), as_json)
        return
    metrics = score_files(data, predictions, na_probs, threshold, skip_bad)
    printing.show(metrics, metrics_table(metrics), as_json)
