"""Tells the layouts of labels apart, and reads any of them."""

import os

from qajax.data.formats.in_memory import DataSource, source_name
from qajax.data.formats.tables import Record
from qajax.data.qa.sources import read_questions
from qajax.errors import QajaxError
from qajax.extraction.fields import Field, Fields, read_fields
from qajax.extraction.labelled import Labelled
from qajax.extraction.labels.collector import Collector
from qajax.extraction.labels.corrected import HOW_TO_REVIEW, collect_table
from qajax.extraction.labels.data_sets import collect_questions
from qajax.extraction.labels.rows import HOW_TO_LABEL, collect_rows, rows_naming_files
from qajax.extraction.tables.files import format_of
from qajax.files.reading import is_file, read_bytes


def read_labels(source: DataSource, fields: Fields, skip_bad: bool = False) -> list[Labelled]:
    """Returns each labelled document with its reviewed cells, in the source's order.

    The source is a corrected table from `extract`, rows of a document's path with quotes, or a data set whose questions
    are those of the fields. All faults raise one error. With `skip_bad` their cells are left out, with a warning.
    """
    labels = Collector(source_name(source), read_fields(fields))
    if is_table_file(source):
        collect_table(source_name(source), labels)
        return labels.finish(skip_bad, HOW_TO_REVIEW)
    rows, not_rows = _rows(source, list(labels.fields))
    if rows is not None:
        collect_rows(rows, labels)
        return labels.finish(skip_bad, HOW_TO_LABEL)
    try:
        data = read_questions(source, skip_bad)
    except QajaxError as error:
        raise _neither(error, not_rows) from None
    collect_questions(data, labels)
    return labels.finish(skip_bad, "No question of a field is answered, or is unanswerable in all of an article.")


def names_documents(source: DataSource) -> bool:
    """Says whether a source labels documents that it names by their paths, as opposed to holding their texts."""
    return is_table_file(source) or bool(_rows(source, [])[0])


def is_table_file(source: DataSource) -> bool:
    """Says whether a source is a file that `extract` wrote, by its content."""
    name = source_name(source)
    return is_file(name) and format_of(read_bytes(name)) is not None


def _rows(source: DataSource, fields: list[Field]) -> tuple[list[Record] | None, QajaxError | None]:
    """Returns the rows that name documents' files, or None, and the error if the source has no header for them."""
    name = source_name(source)
    # A pipe can be read only once, so it is left for the reader of data sets.
    if name.startswith(("hf:", "sample:")) or (os.path.exists(name) and not os.path.isfile(name)):  # noqa: PTH110, PTH113
        return None, None
    try:
        return rows_naming_files(source, fields), None
    except QajaxError as error:
        return None, error


def _neither(not_data: QajaxError, not_rows: QajaxError | None) -> QajaxError:
    """Returns the error for a source that is no data set, and perhaps no table of paths either."""
    if not_rows is None or str(not_rows) == str(not_data) or "question and context" not in str(not_data):
        return not_data
    return QajaxError(
        f"{not_rows}\nLabels may also have a column of documents and one for each field, or questions and contexts."
    )
