"""The `qajax generate` command, which continues a text with a language model."""

from typing import Annotated

import typer

import qajax
from qajax.cli import options, printing


def generate(
    model: options.ModelArgument,
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The text to continue. It may be empty.")],
    max_tokens: Annotated[int, typer.Option(min=1, metavar="N", help="Stop after this many new tokens.")] = 50,
    temperature: Annotated[float, typer.Option(min=0, help="Lower is safer; 0 takes the likeliest token.")] = 1.0,
    top_k: Annotated[int, typer.Option(min=0, metavar="K", help="Draw from the K likeliest; 0 means all.")] = 40,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same text.")] = 0,
    checkpoint: options.Checkpoint = "best",
    as_json: options.Json = False,
) -> None:
    """Continue a text with a language model."""
    continuation = qajax.LanguageModel.load(model, checkpoint).generate(
        prompt, max_tokens=max_tokens, temperature=temperature, top_k=top_k or None, seed=seed
    )
    text = prompt + continuation
    printing.show({"prompt": prompt, "continuation": continuation, "text": text}, text.replace("\r\n", "\n"), as_json)
