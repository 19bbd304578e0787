"""The `qajax serve` command, which answers questions and extracts fields over HTTP."""

import importlib.util
import logging
import os
import re
from pathlib import Path
from typing import Annotated

import typer

import qajax
from qajax.cli import options
from qajax.errors import QajaxError
from qajax.files.reading import located
from qajax.runtime.signals import deferring_stops

log = logging.getLogger(__name__)

_TOKEN_VARIABLE = "QAJAX_TOKEN"


def require_server(command: str) -> None:
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise QajaxError(f"qajax {command} needs FastAPI, uvicorn and prometheus-client: pip install 'qajax[serve]'")


def serve(
    model: options.ModelArgument,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Files and folders for /ask and /extract.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="H", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any free port.")] = 8000,
    token: Annotated[
        str | None, typer.Option(help=f"Require this bearer token. {_TOKEN_VARIABLE} does so without showing in ps.")
    ] = None,
    max_queue: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Requests in progress at once.")] = 64,
    passages: options.Passages = None,
    ranker: options.RankerOption = "auto",
    threshold: options.Threshold = None,
    others: options.With = None,
    checkpoint: options.Checkpoint = "best",
    precision: options.PrecisionOption = "auto",
    fast: options.Fast = False,
) -> None:
    """Answer questions and extract fields over HTTP."""
    require_server("serve")
    # An empty token is an error, because it usually comes from a variable that was meant to be set.
    token = os.environ.get(_TOKEN_VARIABLE) if token is None else token
    if token is not None and not re.fullmatch("[!-~]+", token := token.strip()):
        raise QajaxError(
            f"The token (--token or {_TOKEN_VARIABLE}) must be printable ASCII, with no spaces, and not empty."
        )
    from qajax.extraction.extractor import Extractor
    from qajax.server import listening
    from qajax.server.service import Service

    # The address is tried before the slow work, but not held during it, since a client would wait with no reply.
    listening.listen(host, port).close()
    documents = qajax.Reader.index([Path(located(path)) for path in paths]) if paths else None
    reader_options = {
        "checkpoint": checkpoint,
        "threshold": threshold,
        "precision": precision,
        "ranker": ranker,
        "fast": fast,
    }
    extractor = Extractor.load([model, *others] if others else model, reader_options=reader_options)
    service = Service(extractor, documents, passages)
    with listening.listen(host, port) as listener, deferring_stops() as stop:
        listening.serve(service, listener, token, max_queue, lambda: stop.signal is not None)
    log.info("Stopped.")
