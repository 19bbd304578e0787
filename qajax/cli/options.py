"""The arguments and options that several commands take."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qajax.errors import QajaxError
from qajax.files.reading import real_name
from qajax.files.writing import check_writable

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A run folder, an export, a Hugging Face folder or a Hub name.")
]
With = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="MODEL", help="Another model, to make an ensemble. May be repeated."),
]
DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="JSON, JSON Lines, CSV, TSV, Markdown, .xlsx or Parquet, or hf:NAME[:CONFIG]:SPLIT[@REVISION].",
    ),
]
Checkpoint = Annotated[str, typer.Option(metavar="best|latest|STEP", help="Which of a run's checkpoints.")]
Threshold = Annotated[
    float | None,
    typer.Option(help="Abstain above this no-answer score instead of the model's own; inf never abstains."),
]
PrecisionOption = Annotated[
    Literal["auto", "bfloat16", "float32"], typer.Option(help="auto: bf16 where the hardware has it.")
]
Fast = Annotated[
    bool, typer.Option("--fast", help="On a CPU, run the model as `export --fast` writes it. It is cached.")
]
ReviewPrecision = Annotated[
    float | None,
    typer.Option(metavar="P", help="The share, such as 0.9, of the cells needing no review that must be right."),
]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out faulty rows with a warning.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Passages = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The most passages to read: 3, or as calibrated.")
]
RankerOption = Annotated[
    str,
    typer.Option(metavar="MODEL|none", help="The cross-encoder that reranks passages. auto: a small one, for English."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=3.")]


def check_outputs(paths: Sequence[Path], sources: Sequence[str], overwrite: bool) -> None:
    """Checks that each output path is writable, differs from the inputs and other outputs, and may be replaced."""
    taken = {Path(real_name(data)) for data in sources if not data.startswith("hf:")}
    for path in paths:
        if path.resolve() in taken:
            raise QajaxError(f"{path}: is named twice. The data and each output need a file of their own.")
        taken.add(path.resolve())
        if path.exists() and not path.is_file():
            raise QajaxError(f"{path}: is not a regular file.")
        if path.exists() and not overwrite:
            raise QajaxError(f"{path}: already exists. Pass --overwrite to replace it.")
        check_writable(path)


def refuse_reader_options(model: str, options: Mapping[str, Any]) -> None:
    """Raises an error if any of these reader-only options was given. It is called when `model` is a GPT."""
    for flag, value in options.items():
        if value is not None:
            raise QajaxError(f"{flag} is for question answering, and {model} is a GPT.")
