"""The `qajax review` command, which serves a page to check and correct a table, and the one that its Learn runs."""

import _thread
import json
import os
import signal
import sys
import threading
from typing import Annotated, Any

import typer

from qajax.cli.commands.serve import require_server
from qajax.files.reading import existing, local_path
from qajax.runtime.signals import deferring_stops
from qajax.terminal.progress import on_progress

_Table = Annotated[str, typer.Argument(metavar="TABLE", help="A table from `extract`: .xlsx, .csv or .jsonl.")]
_Model = Annotated[
    str | None,
    typer.Option("--model", metavar="MODEL", help="The reader for Learn, if you gave one to `extract`."),
]


def review(
    context: typer.Context,
    table: _Table,
    model: _Model = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any free port.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Check and correct a table in the browser."""
    require_server("review")
    from qajax.extraction.tables.files import TableFile
    from qajax.server.review.hosting import host

    file = TableFile(existing(local_path(table)))
    plugins = [f"--plugin={name}" for each in (context.find_root(), context) for name in each.params["plugin"] or ()]
    # With -P, a file in the working directory cannot take the place of a module.
    learning = [sys.executable, "-P", "-m", "qajax", *plugins, "relearn", str(file.path.absolute())]
    learning += [] if model is None else [f"--model={model}"]
    # A request waits this long for each of its turns while another thread writes a large table.
    sys.setswitchinterval(0.001)
    with deferring_stops() as stop:
        host(file, port, learning, not no_browser, lambda: stop.signal is not None)


def relearn(
    table: _Table, model: _Model = None, replace_any: Annotated[bool, typer.Option("--replace-any")] = False
) -> None:
    """Learn from a table's reviews and refill it, for the page of `review`, until the standard input ends."""
    from qajax.extraction.reviewing.relearn import OtherModelError, relearn
    from qajax.extraction.tables.files import TableFile, learned_folder

    def tell(**news: Any) -> None:
        print(json.dumps(news), flush=True)

    def stop_with_the_page() -> None:
        os.read(0, 1)
        _thread.interrupt_main(signal.SIGTERM)

    threading.Thread(target=stop_with_the_page, daemon=True).start()
    file = TableFile(table)
    try:
        with on_progress(lambda now: tell(progress={"stage": now.stage, "done": now.done, "total": now.total})):
            tell(report=relearn(file, model, replace_any), folder=str(learned_folder(file.path)))
    except OtherModelError as error:
        tell(others=str(error))
