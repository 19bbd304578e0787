"""The `qajax export` command, which writes a model as a self-contained folder."""

import logging
from typing import Annotated, Literal

import typer

import qajax
from qajax.cli.options import Checkpoint, ModelArgument, Overwrite, With

log = logging.getLogger(__name__)


def export(
    model: ModelArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The export's folder.")],
    export_format: Annotated[
        Literal["orbax", "hf"], typer.Option("--format", help="For qajax and Orbax, or for transformers.")
    ] = "orbax",
    others: With = None,
    checkpoint: Checkpoint = "best",
    overwrite: Overwrite = False,
) -> None:
    """Write a model that needs nothing outside its folder."""
    from qajax.storage.manifests import is_learned

    models = [model, *(others or [])]
    if is_learned(model) and not others and (export_format, checkpoint) == ("orbax", "best"):
        folder = qajax.Extractor.load(model).export(out, overwrite=overwrite)
    else:
        folder = qajax.export(models, out, checkpoint=checkpoint, overwrite=overwrite, format=export_format)
    log.info(f"Exported {' with '.join(models)} to {folder} ({export_format}).")
