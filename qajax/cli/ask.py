"""The `qajax ask` command, which answers a question from files and folders."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import printing
from qajax.cli.options import (
    Checkpoint,
    Json,
    Passages,
    PrecisionOption,
    Threshold,
)
from qajax.files import local_path
from qajax.runtime.memory import without_cycle_collection
from qajax.terminal import columns

log = logging.getLogger(__name__)


@without_cycle_collection()
def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Text, Markdown, HTML or PDF; or folders.")],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Unless given, deepset/roberta-base-squad2.")
    ] = None,
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="Also list the best K spans.")] = None,
    passages: Passages = None,
    threshold: Threshold = None,
    checkpoint: Checkpoint = "best",
    precision: PrecisionOption = "auto",
    as_json: Json = False,
) -> None:
    """Answer a question from files and folders, or decline."""
    from qajax.inference.reader import DEFAULT_MODEL

    collection = qajax.Reader.index([local_path(path) for path in paths])
    name = DEFAULT_MODEL if model is None else model
    reader = qajax.Reader.load(name, checkpoint, threshold=threshold, precision=precision)
    answer = reader.ask(question, collection, passages=passages, top_k=top_k)
    if reader.model.calibrations and not answer.calibrated:
        log.warning(
            f"{name} was calibrated at another --level or for other --passages, so its promise does not hold here."
        )
    printing.show(asdict(answer), _answer_text(asdict(answer), lists_candidates=bool(top_k)), as_json)


def _answer_text(answer: Mapping[str, Any], lists_candidates: bool) -> str:
    def one_line(text: str) -> str:
        return " ".join(text.split())

    def place(span: Mapping[str, Any]) -> str:
        page = f", page {span['page']}" if span["page"] else ""
        return f"{span['source']}{page}, characters {span['start']} to {span['end']}"

    if answer["answer"] is None:
        lines = ["The documents do not answer this."]
    else:
        meaning = "the chance that it is right" if answer["calibrated"] else "uncalibrated, so not a probability"
        lines = [one_line(answer["answer"]), "", f"  {one_line(answer['sentence'])}", f"  {place(answer)}"]
        lines.append(f"  confidence {answer['confidence']:.2f} ({meaning})")
    if lists_candidates and answer["candidates"]:
        rows = [(f"{span['score']:.2f}", one_line(span["text"]), place(span)) for span in answer["candidates"]]
        lines += ["", columns([("score", "span", "place"), *rows], numeric=(0,))]
    return "\n".join(lines)
