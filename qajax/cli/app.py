"""Registers the commands, and the options that they all share.

Each command imports what it needs when it runs, so that `--help`, `check` and `score` never load JAX.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

import qajax
from qajax.cli.commands import (
    ask,
    calibrate,
    check,
    evaluate,
    export,
    extract,
    generate,
    learn,
    params,
    predict,
    review,
    serve,
    sweep,
    text,
    train,
)
from qajax.plugins.registry import import_plugin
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


def _import_plugins(names: list[str] | None) -> None:
    for name in names or ():
        import_plugin(name)


Plugins = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILE|MODULE", help="Import Python code that registers your own module, objective or optimizer."
    ),
]


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    plugin: Plugins = None,
) -> None:
    keep_freed_memory()
    _import_plugins(plugin)


def _add(command: Callable[..., None], name: str | None = None, hidden: bool = False) -> None:
    """Registers a command, with `--plugin` added to the options that Typer finds in its signature."""

    @wraps(command)
    def run(plugin: list[str] | None = None, **arguments: Any) -> None:
        _import_plugins(plugin)
        command(**arguments)

    signature = inspect.signature(command)
    option = inspect.Parameter("plugin", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Plugins)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), option])  # type: ignore[attr-defined]
    app.command(name, hidden=hidden)(run)


_add(train.train)
_add(evaluate.evaluate, "eval")
_add(predict.predict)
_add(evaluate.score)
_add(export.export)
_add(train.recipes)
_add(check.check)
_add(ask.ask)
_add(extract.extract)
_add(review.review)
_add(review.relearn, hidden=True)
_add(learn.learn)
_add(text.text)
_add(serve.serve)
_add(calibrate.calibrate)
_add(params.params)
_add(sweep.sweep)
_add(sweep.report)
_add(generate.generate)
