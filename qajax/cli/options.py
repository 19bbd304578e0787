"""The arguments and options that several commands take."""

from typing import Annotated, Literal

import typer

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A run folder, an export, a Hugging Face folder or a Hub name.")
]
Data = Annotated[
    str,
    typer.Argument(metavar="DATA", help="SQuAD JSON (plain or .gz), or hf:NAME[:CONFIG]:SPLIT[@REVISION]."),
]
Checkpoint = Annotated[str, typer.Option(metavar="best|latest|STEP", help="Which of a run's checkpoints.")]
Threshold = Annotated[
    float | None,
    typer.Option(help="Abstain above this no-answer score instead of the model's own; inf never abstains."),
]
Precision = Annotated[
    Literal["auto", "bfloat16", "float32"], typer.Option(help="auto: bf16 where the hardware has it.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already there.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=3.")]
