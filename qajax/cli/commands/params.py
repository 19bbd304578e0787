"""The `qajax params` command, which lists a model's parameters."""

import re
from typing import Annotated

import typer

import qajax
from qajax.cli import options, printing
from qajax.files.reading import local_path
from qajax.terminal.text import columns


def params(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved or pretrained model, or a recipe.")],
    patterns: Annotated[
        list[str] | None, typer.Argument(metavar="[PATTERN]...", help="Only these, as in '*/ffn_output/*'.")
    ] = None,
    checkpoint: options.Checkpoint = "best",
    as_json: options.Json = False,
) -> None:
    """List a model's parameter paths, with their shapes and counts."""
    from qajax.params import by_path, select
    from qajax.recipe import shipped_recipes

    is_recipe = model.endswith((".yaml", ".yml")) or (model in shipped_recipes() and not local_path(model).exists())
    leaves = by_path(qajax.load(qajax.load_config(model) if is_recipe else model, checkpoint).params)
    chosen = select(leaves, patterns or ["*"], model)
    # Numbers are padded with zeros, so that block 2 sorts before block 10.
    chosen.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(9), path))
    listed = {path: {"shape": list(leaves[path].shape), "count": int(leaves[path].size)} for path in chosen}
    total = sum(int(leaves[path].size) for path in chosen)
    rows = [(path, " x ".join(map(str, leaves[path].shape)), f"{leaves[path].size:,}") for path in chosen]
    text = columns([("path", "shape", "count"), *rows, ("total", "", f"{total:,}")], numeric=(2,))
    printing.show({"params": listed, "total": total}, text, as_json)
