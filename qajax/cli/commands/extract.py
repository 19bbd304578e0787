"""The `qajax extract` command, which fills a table from many documents."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import options, printing
from qajax.errors import shortened
from qajax.extraction.cells import Cell
from qajax.terminal.text import columns

_LONGEST_QUOTE = 80


def extract(
    fields: Annotated[str, typer.Argument(metavar="FIELDS", help="A table with each field's name and question.")],
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Documents or folders.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="The table to write or update: .xlsx, .csv or .jsonl.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="MODEL", help="A folder from `learn`, or a reader. Unless given, as for `ask`."
        ),
    ] = None,
    precision: options.ReviewPrecision = None,
    fast: options.Fast = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Read every unreviewed cell again, or replace a file that is no table.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Fill a table with quotes from many documents."""
    chosen: dict[str, Any] = {} if model is None else {"model": model}
    cells = qajax.extract(fields, paths, out=out, precision=precision, overwrite=overwrite, fast=fast, **chosen)
    if as_json:
        printing.show({"cells": [asdict(cell) for cell in cells]}, "", as_json)
    elif out is None:
        print(_table_text(cells))


def _table_text(cells: Sequence[Cell]) -> str:
    """Returns a line for each quote, since a column for each field would not fit a terminal."""
    from qajax.extraction.tables.spellings import page_of

    rows, source = [["source", "field", "quote", "page", "confidence", "review"]], None
    for cell in cells:
        quotes = [(value.text, page_of(value), value.confidence) for value in cell.values]
        without = f"[{cell.status}] {cell.cause or ''}", None, cell.confidence
        for index, (text, page, confidence) in enumerate(quotes or [without]):
            rows.append(
                [
                    "" if cell.source == source else str(cell.source),
                    "" if index else cell.field,
                    shortened(" ".join(text.split()), _LONGEST_QUOTE),
                    str(page or ""),
                    "" if confidence is None else f"{confidence:.2f}",
                    "needed" if cell.needs_review and not index else "",
                ]
            )
            source = cell.source
    return columns(rows, numeric=(3, 4))
