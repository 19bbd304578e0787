"""The commands. Each imports what it needs when it runs, so that `--help` and `score` never load JAX."""

import logging
from dataclasses import asdict
from typing import Annotated, Literal

import typer

import qajax
from qajax.cli import ablations, gpt, own_data, printing
from qajax.cli.options import (
    Checkpoint,
    DataArgument,
    Json,
    ModelArgument,
    Overrides,
    Overwrite,
    PrecisionOption,
    SkipBad,
    Threshold,
    check_outputs,
)
from qajax.errors import QajaxError
from qajax.files import local_path
from qajax.outputs import write_json
from qajax.runtime.memory import keep_freed_memory
from qajax.runtime.signals import exiting_on_sigterm
from qajax.terminal import columns, console

log = logging.getLogger(__name__)

app = typer.Typer(
    help="Extractive question answering that knows when not to answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"qajax {qajax.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    keep_freed_memory()


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file or a shipped recipe's name.")],
    overrides: Overrides = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="The run folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and print the plan.")] = False,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Join the other processes of a TPU pod or a Slurm job.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join other processes by hand: where process 0 listens.")
    ] = None,
    processes: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many there are.")] = None,
    process_id: Annotated[int | None, typer.Option(min=0, metavar="I", help="Which this is, from 0.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a recipe. The same command again resumes the run."""
    if out is None and not dry_run:
        raise QajaxError("--out DIR is required: it names the run folder.")

    from qajax.config import parse_overrides
    from qajax.runs.plan import describe
    from qajax.runs.run import prepare
    from qajax.runtime import hosts
    from qajax.runtime.hardware import divide_cpu

    config = qajax.load_config(recipe, parse_overrides(overrides or []))
    divide_cpu(config.model.cpu_devices)
    if dry_run or out is None:
        plan = prepare(config, local_path(out) if out else None, None, overwrite)
        printing.show(plan.summary, describe(plan.summary), as_json)
        return
    if distributed or (coordinator, processes, process_id) != (None, None, None):
        printing.reserve_standard_output()
        with exiting_on_sigterm():  # On leaving, it takes SIGTERM back from JAX, which would only make a note of it.
            hosts.join(coordinator, processes, process_id)
        console.quiet = not hosts.is_leader()
    with printing.hint_on_interrupt(overwrite):
        run = qajax.train(config, out, overwrite=overwrite)
    if hosts.is_leader():
        printing.show(run.result, printing.run_summary(run.result, run.folder), as_json)


@app.command("eval")
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    threshold: Threshold = None,
    checkpoint: Checkpoint = "best",
    precision: PrecisionOption = "auto",
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Score a fixed sample of N questions.")] = None,
    paragraphs: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Read the best 1 to K paragraphs of each question's article."),
    ] = None,
    beside: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="With --paragraphs: another model to compare.")
    ] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="With --paragraphs: draw the curves.")] = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data.

    A reader gets the official SQuAD metrics, on paragraphs or whole articles. A GPT gets its task's.
    """
    from qajax.data.qa.sources import read_questions
    from qajax.data.qa.splits import sample
    from qajax.inference.curve_plot import check_plot_format, plot_curves
    from qajax.storage.manifests import is_gpt

    if is_gpt(model):
        gpt.refuse(
            model, {"--threshold": threshold, "--paragraphs": paragraphs, "--beside": beside or None, "--plot": plot}
        )
        metrics = gpt.evaluate(model, data, checkpoint, precision, limit, skip_bad)
        printing.show(metrics, printing.metrics_table(metrics), as_json)
        return
    if (beside or plot is not None) and not paragraphs:
        raise QajaxError("--beside and --plot are for document-level curves, so they need --paragraphs.")
    if plot is not None:
        check_plot_format(local_path(plot))
        check_outputs([local_path(plot)], [data], overwrite)
    questions = sample(read_questions(data, skip_bad).require_labels(), limit, seed=0)
    names = [model, *(beside or [])]
    readers = {name: qajax.Reader.load(name, checkpoint, threshold=threshold, precision=precision) for name in names}
    if not paragraphs:
        metrics = readers[model].evaluate(questions)
        printing.show(metrics, printing.metrics_table(metrics), as_json)
        return
    curves = {name: reader.evaluate_documents(questions, paragraphs) for name, reader in readers.items()}
    printing.show({**curves[model][-1], "curves": curves}, printing.curve_table(curves), as_json)
    if plot is not None:
        plot_curves(curves, local_path(plot))
        log.info(f"Wrote {plot}.")


@app.command()
def predict(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="Answers by id, in the official format.")],
    na_probs: Annotated[str | None, typer.Option(metavar="FILE", help="Also write no-answer scores.")] = None,
    n_best: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the best spans.")] = None,
    confidences: Annotated[str | None, typer.Option(metavar="FILE", help="Also write confidences.")] = None,
    threshold: Threshold = None,
    checkpoint: Checkpoint = "best",
    precision: PrecisionOption = "auto",
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Answer every question in DATA, labelled or not. A fine-tuned GPT labels every example."""
    from qajax.data.qa.sources import read_questions
    from qajax.storage.manifests import is_gpt

    outputs = [local_path(name) for name in (out, na_probs, n_best, confidences) if name is not None]
    check_outputs(outputs, [data], overwrite)
    if is_gpt(model):
        gpt.refuse(model, {"--threshold": threshold, "--na-probs": na_probs, "--n-best": n_best})
        gpt.predict(model, data, out, confidences, checkpoint, precision, skip_bad)
        return
    questions = read_questions(data, skip_bad)
    answers = qajax.Reader.load(model, checkpoint, threshold=threshold, precision=precision).predict(questions)

    check_outputs(outputs, [data], overwrite)  # Another command may have written them while the model was reading.
    write_json(local_path(out), {key: answer.answer or "" for key, answer in answers.items()})
    if na_probs:
        write_json(local_path(na_probs), {key: answer.no_answer_score for key, answer in answers.items()})
    if n_best:
        spans = {key: [asdict(span) for span in answer.candidates] for key, answer in answers.items()}
        write_json(local_path(n_best), spans)
    if confidences:
        rated = {key: {"confidence": each.confidence, "calibrated": each.calibrated} for key, each in answers.items()}
        write_json(local_path(confidences), rated)
    declined = sum(answer.answer is None for answer in answers.values())
    log.info(f"Wrote {out}: {len(answers) - declined:,} questions answered, {declined:,} declined.")


@app.command()
def score(
    data: DataArgument,
    predictions: Annotated[
        str, typer.Argument(metavar="PREDICTIONS", help="Answers by id, or rows of id and prediction_text.")
    ],
    na_probs: Annotated[
        str | None, typer.Option(metavar="FILE", help="No-answer scores by id. Adds the best_* figures.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Scores above this count as abstentions. The official default is 1.")
    ] = None,
    skip_bad: SkipBad = False,
    as_json: Json = False,
) -> None:
    """Score a predictions file as the official scripts do."""
    from qajax.inference.score_files import score_files

    metrics = score_files(data, predictions, na_probs, threshold, skip_bad)
    printing.show(metrics, printing.metrics_table(metrics), as_json)


@app.command()
def export(
    model: ModelArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The export's folder.")],
    export_format: Annotated[
        Literal["orbax", "hf"], typer.Option("--format", help="For qajax and Orbax, or for transformers.")
    ] = "orbax",
    checkpoint: Checkpoint = "best",
    overwrite: Overwrite = False,
) -> None:
    """Write a model that needs nothing outside its folder."""
    folder = qajax.export(model, out, checkpoint=checkpoint, overwrite=overwrite, format=export_format)
    log.info(f"Exported {model} to {folder} ({export_format}).")


@app.command()
def recipes() -> None:
    """List the shipped recipes and studies."""
    from qajax.recipe import shipped_recipes, shipped_studies
    from qajax.studies.study import read_study

    rows = [(name, "recipe", qajax.load_config(path).description) for name, path in shipped_recipes().items()]
    print(columns(rows + [(name, "study", read_study(path).description) for name, path in shipped_studies().items()]))


app.add_typer(own_data.app)
app.add_typer(ablations.app)
app.add_typer(gpt.app)
