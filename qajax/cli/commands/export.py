"""The `qajax export` command, which writes a model as a self-contained folder."""

import logging
from typing import Annotated, Literal

import typer

import qajax
from qajax.cli.options import Checkpoint, ModelArgument, Overwrite, RankerOption, With

log = logging.getLogger(__name__)


def export(
    model: ModelArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The export's folder.")],
    export_format: Annotated[
        Literal["orbax", "onnx", "hf"] | None,
        typer.Option("--format", help="For qajax and Orbax (the default), ONNX Runtime, or transformers."),
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="ONNX with its weights in 8 bits.")] = False,
    fast: Annotated[bool, typer.Option("--fast", help="ONNX in the quickest way that keeps the quality.")] = False,
    small: Annotated[
        str | None, typer.Option(metavar="MODEL", help="With --fast: a small reader, to answer what it is sure of.")
    ] = None,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="DATA", help="For ONNX: training questions to check on, and to fit --small."),
    ] = None,
    ranker: RankerOption = "auto",
    others: With = None,
    checkpoint: Checkpoint = "best",
    overwrite: Overwrite = False,
) -> None:
    """Write a model that needs nothing outside its folder."""
    from qajax.storage.loading import has_onnx
    from qajax.storage.manifests import is_learned

    models = [model, *(others or [])]
    is_plain = not (others or small or data) and (checkpoint, ranker) == ("best", "auto")
    if is_learned(model) and is_plain and export_format != "hf":
        from qajax.extraction.extractor import learned_with_another_reader

        if int8 or fast:
            raise learned_with_another_reader(model)
        folder = qajax.Extractor.load(model).export(out, overwrite=overwrite, format=export_format)
    else:
        folder = qajax.export(
            models,
            out,
            checkpoint=checkpoint,
            overwrite=overwrite,
            format=export_format,
            int8=int8,
            fast=fast,
            small=small,
            data=data,
            ranker=ranker,
        )
    written = "onnx" if has_onnx([folder, f"{folder}/reader"]) else export_format or "orbax"
    log.info(f"Exported {' with '.join(models)} to {folder} ({written}).")
