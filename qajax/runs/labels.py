"""Reads a run's questions, either as they are or from labels of documents. It imports no JAX."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_all, read_questions
from qajax.data.splits import DataConfig
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.fields import read_fields
from qajax.extraction.labels import as_questions, names_documents, read_labels
from qajax.extraction.labels.collector import Collector
from qajax.extraction.labels.rows import FILE_NAME

log = logging.getLogger(__name__)


def read_source(config: DataConfig, source: str, for_training: bool) -> QuestionSet:
    """Reads one of a recipe's data sources, as labels of documents if the recipe has `data.fields`."""
    read = partial(read_questions, skip_bad=config.skip_bad, for_training=for_training)
    if config.fields is None:
        return read_without_fields(source, read, "data.fields=FILE")
    # Scoring a data set of other questions shows what the model has forgotten.
    if not for_training and _asks_other_questions(source, config.fields):
        return read(source)
    return labelled_questions(source, config.fields, config.skip_bad)


def labelled_questions(source: str, fields_file: str, skip_bad: bool) -> QuestionSet:
    """Returns a question on a whole document for each cell of the labels that a reader can learn from."""
    fields = read_fields(fields_file)
    labelled = read_labels(source, fields, skip_bad)
    unquoted, has_quotes = Counter[str](), set()
    for document, cells in labelled:
        for name, spans in cells.items():
            if spans == ((0, len(document.text)),):
                unquoted[name] += 1
            elif spans:
                has_quotes.add(name)
    # With only its absent cells, a field would teach the reader that it is never there.
    dropped = [name for name in unquoted if name not in has_quotes]
    data = as_questions(labelled, [field for field in fields if field.name not in dropped], source)
    if not data.questions:
        raise QajaxError(f"{source}: says only which fields are present, and a reader learns from quotes. Add some.")
    if unquoted:
        whole = f" So are the fields that have no quote at all: {first_few([*map(quoted, dropped)])}." * bool(dropped)
        log.warning(f"{source}: {unquoted.total():,} cells say yes without a quote, and are left out.{whole}")
    return data


def read_without_fields(source: str, read: Callable[[str], QuestionSet], option: str) -> QuestionSet:
    """Returns `read(source)`, but refuses labels that name their documents, and says to add `option`."""
    try:
        data = read(source)
    except QajaxError:
        _check_needs_no_fields(source, option)
        raise
    if not _holds_its_texts(data):
        _check_needs_no_fields(source, option)
    return data


def _asks_other_questions(source: str, fields_file: str) -> bool:
    labels, data = Collector(source, read_fields(fields_file)), _data_set(source)
    return data is not None and not any(map(labels.fields_called, {question.text for question in data.questions}))


def _check_needs_no_fields(source: str, option: str) -> None:
    # A data set can have a column of file names too.
    if _data_set(source) is None and names_documents(source):
        raise QajaxError(
            f"{source}: labels the fields of documents that it names. Add {option}, with the file that gives each "
            "field's name and question."
        ) from None


def _data_set(source: str) -> QuestionSet | None:
    """Returns the questions of a source that holds their contexts, and None for any other source."""
    with suppress(QajaxError):
        if _holds_its_texts(data := read_all(source)):
            return data
    return None


def _holds_its_texts(data: QuestionSet) -> bool:
    """Says whether most of the answers are spans of their contexts. A column of paths can pass for contexts."""
    answered = len(data.faults) + sum(question.is_answerable for question in data.questions)
    if not answered:  # Without answers, only the contexts themselves can tell.
        return 2 * sum(bool(FILE_NAME.fullmatch(question.context)) for question in data.questions) < len(data.questions)
    return 2 * sum(bool(question.answers) for question in data.questions) > answered
