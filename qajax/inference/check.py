"""Computes what `qajax check` reports on a data file. It loads no weights and no JAX."""

from collections.abc import Iterable
from typing import Any

from qajax.config import validate
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.same_text import comparable
from qajax.data.tokenizers.subwords import TOKENIZER_FILE, read_subwords
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.data.tokenizers.vocabulary import VOCABULARY_FILES, read_vocabulary
from qajax.errors import QajaxError
from qajax.files.store import open_store
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.metrics import squad
from qajax.storage.manifests import is_onnx, is_run_or_export
from qajax.storage.onnx_folders import open_onnx_reader
from qajax.storage.peek import peek, task_in


def contents(data: QuestionSet) -> dict[str, Any]:
    """Returns the counts of a data set's questions, paragraphs and documents, with its repairs and faults."""
    questions = data.questions
    return {
        "source": data.source,
        "questions": len(questions),
        "answerable": sum(question.is_answerable for question in questions),
        "unanswerable": sum(question.is_unanswerable for question in questions),
        "unlabelled": sum(question.answers is None for question in questions),
        "paragraphs": _distinct(question.context for question in questions),
        "documents": _distinct(question.article or question.context for question in questions),
        "repaired": len({key for ids in data.repairs.values() for key in ids}),
        "repairs": data.repairs,
        "faults": data.faults,
    }


def _distinct(texts: Iterable[str]) -> int:
    return len(set(map(comparable, set(texts))))


def overlap(data: QuestionSet, other: QuestionSet) -> dict[str, Any]:
    """Returns the number of contexts that `data` shares with `other`, and the ids of its questions on them."""
    theirs = set(map(comparable, other.contexts()))
    shared = {context for context in data.contexts() if comparable(context) in theirs}
    ids = [question.id for question in data.questions if question.context in shared]
    return {"source": other.source, "contexts": _distinct(shared), "questions": ids}


def lost_to_tokenization(data: QuestionSet, model: str) -> dict[str, list[str]]:
    """Returns the ids of the questions that the model's tokenizer and windows shorten, or whose first answer they lose.

    An answer is lost if no window holds it, or if the text of its tokens is not an exact match.
    """
    windows = cut_windows(data.questions, *_reading_of(model))
    inexact: dict[str, None] = {}
    for index, first, _, offset, answer in windows.windows:
        if answer:
            question, tokens = data.questions[index], windows.contexts[index]
            text = question.context[tokens.starts[first + answer[0] - offset] : tokens.ends[first + answer[1] - offset]]
            if not squad.score_answer(text, question.golds).exact:
                inexact[question.id] = None
    return {
        "unreachable_answers": list(windows.unreachable),
        "unrecoverable_answers": list(inexact),
        "shortened_questions": list(windows.shortened),
    }


def _reading_of(model: str) -> tuple[Tokenizer, WindowConfig]:
    """Returns a reader's tokenizer and windows. It cannot ask the model's kind, because the kinds import JAX."""
    if is_onnx(open_store(model)):
        graph = open_onnx_reader(open_store(model))
        return graph.tokenizer, graph.settings.windows
    folder, settings = peek(model)
    if task_in(settings) != "span_qa":
        raise QajaxError(f"{model}: is a gpt model, which does not answer questions.")
    tokenizer: Tokenizer
    if not is_run_or_export(folder):
        tokenizer = read_tokenizer(folder.read(), model)
    elif (folder / VOCABULARY_FILES[0]).is_file():
        tokenizer = read_vocabulary(folder.read(*VOCABULARY_FILES))
    else:
        tokenizer = read_subwords(folder.read(TOKENIZER_FILE))
    return tokenizer, validate(WindowConfig, settings.get("windows", {}), model)
