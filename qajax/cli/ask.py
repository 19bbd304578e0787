"""The `qajax ask` command, which answers a question, or a file of them, from files and folders."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import printing
from qajax.cli.answer_files import writer_for
from qajax.cli.options import (
    Checkpoint,
    Json,
    Overwrite,
    Passages,
    PrecisionOption,
    RankerOption,
    Threshold,
    With,
    check_outputs,
)
from qajax.cli.standard_input import NAME, read_standard_input
from qajax.errors import QajaxError
from qajax.files import local_path, read_bytes, unpacked
from qajax.runtime.memory import without_cycle_collection
from qajax.terminal import columns

log = logging.getLogger(__name__)

_DECLINED = "The documents do not answer this."


def ask(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[QUESTION] PATH...", help="The question, then documents or folders. - reads standard input."
        ),
    ],
    questions: Annotated[
        str | None, typer.Option(metavar="FILE", help="In place of QUESTION: one to a line, or a table or JSON.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Write the answers: .jsonl, .json or .csv.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Unless given, deepset/roberta-base-squad2.")
    ] = None,
    ranker: RankerOption = "auto",
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="Also list K different answers.")] = None,
    passages: Passages = None,
    threshold: Threshold = None,
    others: With = None,
    checkpoint: Checkpoint = "best",
    precision: PrecisionOption = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Answer a question from files and folders, or decline."""
    paths = arguments[1:] if questions is None else arguments
    if not paths:
        raise QajaxError("Give a question, and then at least one file or folder to read.")
    if [questions, *paths].count("-") > 1:
        raise QajaxError("Standard input (-) can be read only once.")
    sources = [each for each in (questions, *paths) if each not in (None, "-")]
    if out is not None:
        write = writer_for(target := local_path(out))
        check_outputs([target], sources, overwrite)

    with without_cycle_collection():
        from qajax.inference.reader import DEFAULT_MODEL

        listed = [(None, arguments[0])] if questions is None else _read_questions(questions)
        collection = _read_collection(paths, [each for each in (questions, out) if each is not None])
        name = DEFAULT_MODEL if model is None else model
        reader = qajax.Reader.load(
            [name, *(others or [])], checkpoint, ranker=ranker, threshold=threshold, precision=precision
        )
    answers = reader.ask([text for _, text in listed], collection, passages=passages, top_k=top_k)
    if reader.model.calibrations and not answers[0].calibrated:
        log.warning(
            f"{name} was calibrated at another --level, or for other --passages or another --ranker, so its promise "
            "does not hold here."
        )

    rows = [
        {"id": given or str(number), "question": text, **asdict(answer)}
        for number, ((given, text), answer) in enumerate(zip(listed, answers, strict=True), start=1)
    ]
    for row in () if top_k else rows:
        del row["candidates"]
    if out is not None:
        check_outputs([target], sources, overwrite)  # Another command may have written it meanwhile.
        write(target, rows)
        declined = sum(answer.answer is None for answer in answers)
        log.info(f"Wrote {out}: {len(answers) - declined:,} answered, {declined:,} declined.")
    if questions is None:
        printing.show(asdict(answers[0]), _answer_text(rows[0]), as_json)
    elif out is None or as_json:
        blocks = (f"{row['id']}. {row['question']}\n{_answer_text(row)}" for row in rows)
        printing.show({"answers": rows}, "\n\n".join(blocks), as_json)


def _read_questions(file: str) -> Sequence[tuple[str | None, str]]:
    from qajax.data.qa.question_lists import questions_in

    if file == "-":
        return questions_in(unpacked(read_standard_input(), NAME), NAME)
    return questions_in(read_bytes(file), file)


def _read_collection(paths: Sequence[str], own_files: Sequence[str]) -> Any:
    """Returns the documents, without the questions or earlier answers in `own_files`, which may lie among them."""
    from qajax.documents.extraction import document_from_bytes
    from qajax.documents.folders import read_documents

    piped = [document_from_bytes(read_standard_input(), NAME)] if "-" in paths else []
    return read_documents([path for path in paths if path != "-"], except_for=own_files, also=piped)


def _answer_text(answer: Mapping[str, Any]) -> str:
    def one_line(text: str) -> str:
        return " ".join(text.split())

    def place(span: Mapping[str, Any]) -> str:
        page = f", page {span['page']}" if span["page"] else ""
        return f"{span['source']}{page}, characters {span['start']} to {span['end']}"

    if answer["answer"] is None:
        lines = [_DECLINED]
    else:
        meaning = "the chance that it is right" if answer["calibrated"] else "uncalibrated, so not a probability"
        lines = [one_line(answer["answer"]), "", f"  {one_line(answer['sentence'])}", f"  {place(answer)}"]
        lines.append(f"  confidence {answer['confidence']:.2f} ({meaning})")
    if candidates := answer.get("candidates"):
        rows = [(f"{span['confidence']:.2f}", one_line(span["text"]), place(span)) for span in candidates]
        lines += ["", columns([("confidence", "answer", "place"), *rows], numeric=(0,))]
    return "\n".join(lines)
