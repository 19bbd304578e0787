"""The `qajax ask` command, which answers a question, or a file of them, from files and folders."""

import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import asdict
from functools import partial
from itertools import chain
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import options, printing
from qajax.cli.answer_files import AnswerFile
from qajax.cli.answer_origins import origin_of
from qajax.cli.answer_text import Row, answer_text, listed_text
from qajax.cli.standard_input import NAME, read_standard_input
from qajax.errors import QajaxError, quoted
from qajax.files.reading import local_path, read_bytes, unpacked
from qajax.runtime.memory import without_cycle_collection
from qajax.terminal.progress import on_progress

log = logging.getLogger(__name__)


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
    per_document: Annotated[bool, typer.Option("--per-document", help="Give an answer for each document.")] = False,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Write the answers: .jsonl, .json or .csv.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Unless given, deepset/roberta-base-squad2.")
    ] = None,
    ranker: options.RankerOption = "auto",
    top_k: Annotated[int | None, typer.Option(min=1, metavar="K", help="Also list K different answers.")] = None,
    passages: options.Passages = None,
    threshold: options.Threshold = None,
    others: options.With = None,
    checkpoint: options.Checkpoint = "best",
    precision: options.PrecisionOption = "auto",
    fast: options.Fast = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Answer a question from files and folders, or decline."""
    paths = arguments[1:] if questions is None else arguments
    if not paths:
        raise QajaxError("Give a question, and then at least one file or folder to read.")
    if [questions, *paths].count("-") > 1:
        raise QajaxError("Standard input (-) can be read only once.")
    sources = [each for each in (questions, *paths) if each not in (None, "-")]
    file = None if out is None else AnswerFile(local_path(out))
    if file:
        options.check_outputs([file.path], sources, overwrite)

    with ExitStack() as stack:
        with without_cycle_collection():
            from qajax.inference.predictors import computing_dtype
            from qajax.inference.question_lengths import refuse_long_questions
            from qajax.inference.reader import DEFAULT_MODEL

            listed, places = ([("1", arguments[0])], None) if questions is None else _read_questions(questions)
            own_files = [str(each) for each in (questions, out, file and file.unfinished) if each is not None]
            collection = _read_collection(paths, own_files)
            if file:
                stack.enter_context(file.locked())
                options.check_outputs([file.path], sources, overwrite)  # Another command may have written it meanwhile.
            name = DEFAULT_MODEL if model is None else model
            reader = qajax.Reader.load(
                [name, *(others or [])], checkpoint, ranker=ranker, threshold=threshold, precision=precision, fast=fast
            )
        texts = [text for _, text in listed]
        if questions is not None:  # The reader refuses them too, but cannot say where they are in the file.
            refuse_long_questions(reader.model, texts, NAME if questions == "-" else questions, places)

        asked = listed * (len(collection.documents) + len(collection.unreadable) if per_document else 1)
        is_single, has_warned = questions is None and not per_document, False
        rows: list[Row] = []
        write = rows.append
        if file:
            flags = {"--passages": passages, "--top-k": top_k, "--threshold": threshold}
            dtype, apart = computing_dtype(reader.model, precision), "given" if per_document else None
            origin = origin_of(listed, collection, reader, flags | {"--precision": dtype, "--per-document": apart})
            write, rows = stack.enter_context(file.appending(origin, asked, overwrite)), file.rows

        def keep(answer: "qajax.Answer") -> Row:
            nonlocal has_warned
            if reader.model.calibrations and answer.candidates and not (answer.calibrated or has_warned):
                has_warned = True
                log.warning(
                    f"{name} was calibrated at another --level, or for other --passages or another --ranker, so its "
                    "promise does not hold here."
                )
            write(row := _row(*asked[len(rows)], answer, top_k))
            return row

        if is_single:
            answer = reader.ask(texts[0], collection, passages=passages, top_k=top_k)
            row = rows[0] if rows else keep(answer)
        else:
            answers = reader.ask_each(
                texts, collection, passages=passages, top_k=top_k, per_document=per_document, start=len(rows)
            )
            stack.enter_context(closing(answers))
            as_text = partial(listed_text, names_document=per_document, names_question=questions is not None)
            _show_each(chain([*rows], map(keep, answers)), as_text, as_json, is_quiet=bool(file) and not as_json)
        if file:
            options.check_outputs([file.path], sources, overwrite)  # Another program may have written it meanwhile.
            file.finish()

    if file:
        declined = sum(row["answer"] is None for row in rows)
        log.info(f"Wrote {out}: {len(rows) - declined:,} answered, {declined:,} declined.")
    if is_single:
        printing.show(asdict(answer), answer_text(row), as_json)


def _show_each(rows: Iterable[Row], as_text: Callable[[Row], str], as_json: bool, is_quiet: bool) -> None:
    """Waits for each row in turn, and prints it unless `is_quiet`."""
    # On a terminal the answers show the progress, and a bar would draw over them.
    hiding_bars = on_progress(None) if sys.stdout.isatty() and not is_quiet else nullcontext()
    with hiding_bars, printing.showing_each("answers", as_json) as show:
        for row in rows:
            if not is_quiet:
                show(row, as_text(row))


def _read_questions(file: str) -> tuple[list[tuple[str, str]], list[str]]:
    """Returns each question's id and text, and their places in the file. A question without an id gets its number."""
    from qajax.data.qa.question_lists import questions_in

    listed = (
        questions_in(unpacked(read_standard_input(), NAME), NAME)
        if file == "-"
        else questions_in(read_bytes(file), file)
    )
    places = [f"{each.place}, id {quoted(each.id)}" if each.id else each.place for each in listed]
    return [(each.id or str(number), each.text) for number, each in enumerate(listed, start=1)], places


def _read_collection(paths: Sequence[str], own_files: Sequence[str]) -> Any:
    """Returns the documents, without the questions or earlier answers in `own_files`, which may lie among them."""
    from qajax.documents.reading import document_from_bytes
    from qajax.retrieval.folders import read_documents

    piped = [document_from_bytes(read_standard_input(), NAME)] if "-" in paths else []
    return read_documents([path for path in paths if path != "-"], except_for=own_files, also=piped)


def _row(given: str, question: str, answer: "qajax.Answer", top_k: int | None) -> Row:
    fields = {name: value for name, value in asdict(answer).items() if top_k or name != "candidates"}
    return {"id": given, "question": question, **fields}
