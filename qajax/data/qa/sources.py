"""Reads questions from any source: a file in any layout, a Hub data set, rows from Python, or the shipped sample."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from qajax.data.formats.columns import plain_name
from qajax.data.formats.in_memory import DataSource, open_table, source_name
from qajax.data.formats.records import records_in
from qajax.data.formats.tables import Header, Record, first_header
from qajax.data.qa.parsing.field_names import known_keys
from qajax.data.qa.parsing.layouts import rows_in, with_contexts_settled
from qajax.data.qa.parsing.rows import QuestionRow, collect
from qajax.data.qa.parsing.tool_labels import with_tasks_read
from qajax.data.qa.questions import QuestionSet
from qajax.errors import QajaxError, fault_list, first_few
from qajax.files.reading import read_bytes
from qajax.runtime.memory import without_cycle_collection

log = logging.getLogger(__name__)

_SAMPLES = {f"sample:{split}": Path(__file__).parents[1] / "sample" / f"{split}.json" for split in ("train", "dev")}


def read_questions(source: DataSource, skip_bad: bool = False, *, for_training: bool = False) -> QuestionSet:
    """Reads a source's questions, and logs the repairs that they needed.

    Faulty rows raise one error, or with `skip_bad` are dropped with one warning. An invalid label is not an error until
    `require_labels` is called. `for_training` makes it a fault at once, and likewise a label whose answers include no
    span.
    """
    data = replace(read_all(source, for_training), skip_bad=skip_bad)
    report_faults(data, skip_bad)
    for kind, ids in data.repairs.items():
        log.warning(f"{data.source}: repaired {len(ids):,} of {len(data.questions):,}: {kind} ({first_few(ids)}).")
    return data


def report_faults(data: QuestionSet, skip_bad: bool, limit: int = 50) -> None:
    """Raises an error if `data` has faulty rows or no questions. With `skip_bad`, faulty rows are only a warning.

    Blank contexts get a warning too. A message lists at most `limit` faults.
    """
    if data.faults and not (skip_bad and data.questions):
        raise QajaxError(fault_list(data.source, data.faults, limit))
    if not data.questions:
        raise QajaxError(f"{data.source}: holds no questions.")
    if blank := [question.id for question in data.questions if not question.context.strip()]:
        log.warning(
            f"{data.source}: questions with a blank context, which are always declined: {len(blank):,} "
            f"({first_few(blank)}). In a sheet with merged cells, repeat the context on each row."
        )
    for doubt in data.doubts_about(question for question in data.questions if question.answers is not None):
        log.warning(f"{data.source}: {doubt}")
    if data.faults:
        log.warning(fault_list(f"{data.source}: skipped {len(data.faults):,}", data.faults, limit))


@without_cycle_collection()
def read_all(source: DataSource, for_training: bool = False) -> QuestionSet:
    """Reads a source's questions, and records faults and repairs in the result without raising or logging them."""
    name = source_name(source)
    if (table := open_table(source)) is not None:
        records = table.records()
    elif name.startswith("sample:") and name not in _SAMPLES:
        raise QajaxError(f"{name}: the shipped sample has two parts, {' and '.join(_SAMPLES)}.")
    else:
        find_header = partial(first_header, _as_header)
        records = records_in(read_bytes(_SAMPLES.get(name, name)), name, find_header, "question and context")
    match records:
        case [Record("", dict(document))]:
            version = next((str(value) for key, value in document.items() if plain_name(key) == "version"), "")
        case _:
            version = ""
    return collect(name, with_tasks_read(with_contexts_settled(list(_rows(records)))), version, for_training)


def _rows(records: Iterable[Record]) -> Iterator[QuestionRow]:
    for place, value, fault in records:
        row = QuestionRow(place, fault=fault)
        yield from [row] if fault and value is None else rows_in(value, row, depth=1 if place else 0)


def _as_header(line: Header) -> Header | None:
    """Returns the line as a header if it names both a question column and a context column.

    Label Studio's table needs no question column, because its labels can be the questions.
    """
    fields = {field for each in line.names for field in known_keys((each,))}
    if not fields & {"context", "answer"}:  # A lone "text" maps to "answer".
        return None
    if "question" not in fields:
        return line._replace(needed=line.names) if "annotation_id" in line.names else None
    columns = known_keys(tuple(line.names))
    return line._replace(needed=columns.values(), id_column=columns.get("id")) if "context" in columns else None
