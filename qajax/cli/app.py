"""Registers the commands, and the options that they all share.

Each command imports what it needs when it runs, so that `--help`, `check` and `score` never load JAX.
"""

from typing import Annotated

import typer

import qajax
from qajax.cli import ask, calibrate, check, evaluate, export, generate, params, predict, serve, sweep, text, train
from qajax.runtime.memory import keep_freed_memory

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


app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(predict.predict)
app.command()(evaluate.score)
app.command()(export.export)
app.command()(train.recipes)
app.command()(check.check)
app.command()(ask.ask)
app.command()(text.text)
app.command()(serve.serve)
app.command()(calibrate.calibrate)
app.command()(params.params)
app.command()(sweep.sweep)
app.command()(sweep.report)
app.command()(generate.generate)
