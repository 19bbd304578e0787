"""`generate`, and what `eval` and `predict` do with a GPT. Each imports what it needs when it runs."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import printing
from qajax.cli.options import Checkpoint, Json, ModelArgument, PrecisionOption
from qajax.errors import QajaxError
from qajax.files import local_path
from qajax.outputs import write_json

log = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def generate(
    model: ModelArgument,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The text to continue. It may be empty.")],
    max_tokens: Annotated[int, typer.Option(min=1, metavar="N", help="Stop after this many new tokens.")] = 50,
    temperature: Annotated[float, typer.Option(min=0, help="Lower is safer; 0 takes the likeliest token.")] = 1.0,
    top_k: Annotated[int, typer.Option(min=0, metavar="K", help="Draw from the K likeliest; 0 means all.")] = 40,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same text.")] = 0,
    checkpoint: Checkpoint = "best",
    as_json: Json = False,
) -> None:
    """Continue a text with a language model."""
    continuation = qajax.LanguageModel.load(model, checkpoint).generate(
        prompt, max_tokens=max_tokens, temperature=temperature, top_k=top_k or None, seed=seed
    )
    text = prompt + continuation
    printing.show({"prompt": prompt, "continuation": continuation, "text": text}, text.replace("\r\n", "\n"), as_json)


def refuse(model: str, options: Mapping[str, Any]) -> None:
    for flag, value in options.items():
        if value is not None:
            raise QajaxError(f"{flag} is for question answering, and {model} is a GPT.")


def evaluate(
    model: str, data: str, checkpoint: str, precision: PrecisionOption, limit: int | None, skip_bad: bool
) -> dict[str, Any]:
    loaded = qajax.load(model, checkpoint)
    if loaded.config.gpt.task == "language_model":
        return qajax.LanguageModel(loaded, precision=precision).evaluate(data, limit=limit)
    return qajax.Classifier(loaded, precision=precision).evaluate(data, limit=limit, skip_bad=skip_bad)


def predict(
    model: str,
    data: str,
    out: str,
    confidences: str | None,
    checkpoint: str,
    precision: PrecisionOption,
    skip_bad: bool,
) -> None:
    classifier = qajax.Classifier.load(model, checkpoint, precision=precision)
    if confidences and classifier.model.config.gpt.regression:
        raise QajaxError(f"--confidences: {model} predicts scores, which have none.")
    predictions = classifier.predict(data, skip_bad=skip_bad)
    write_json(local_path(out), {key: each.label for key, each in predictions.items()})
    if confidences:
        rated = {key: {"confidence": each.confidence, "calibrated": False} for key, each in predictions.items()}
        write_json(local_path(confidences), rated)
    log.info(f"Wrote {out}: {len(predictions):,} predictions.")
