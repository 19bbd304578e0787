"""The one way in for question data: a file in any layout, a Hub data set, or the shipped sample."""

import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from qajax.data.hub import hub_rows
from qajax.data.layouts import rows_in
from qajax.data.questions import QuestionSet
from qajax.data.rows import Row, collect
from qajax.data.tables import PARQUET_MAGIC, find_header, parquet_rows, table_rows
from qajax.errors import QajaxError, fault_list, first_few
from qajax.files import PathLike, decode, json_fault, parse_json, read_bytes

log = logging.getLogger(__name__)

_SAMPLES = {f"sample:{split}": Path(__file__).parent / "sample" / f"{split}.json" for split in ("train", "dev")}
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_questions(source: PathLike, skip_bad: bool = False) -> QuestionSet:
    """Repairs are logged. Faulty rows are one error, or with `skip_bad` one warning."""
    data = read_all(source)
    settle_faults(data, skip_bad)
    for kind, ids in data.repairs.items():
        log.warning(f"{data.source}: repaired {len(ids):,} of {len(data.questions):,}: {kind} ({first_few(ids)}).")
    return data


def settle_faults(data: QuestionSet, skip_bad: bool, limit: int = 50) -> None:
    if data.faults and not (skip_bad and data.questions):
        raise QajaxError(fault_list(data.source, data.faults, limit))
    if not data.questions:
        raise QajaxError(f"{data.source}: holds no questions.")
    if blank := [question.id for question in data.questions if not question.context.strip()]:
        log.warning(
            f"{data.source}: questions with a blank context, which are always declined: {len(blank):,} "
            f"({first_few(blank)}). In a sheet with merged cells, repeat the context on each row."
        )
    if data.faults:
        log.warning(fault_list(f"{data.source}: skipped {len(data.faults):,}", data.faults, limit))


def read_all(source: PathLike) -> QuestionSet:
    """With its faults and repairs on record, and nothing said of them. The content tells the layout, not the name."""
    name = str(source)
    if name.startswith("hf:"):
        return collect(name, hub_rows(name))
    if name.startswith("sample:") and name not in _SAMPLES:
        raise QajaxError(f"{name}: the shipped sample has two parts, {' and '.join(_SAMPLES)}.")
    content = read_bytes(_SAMPLES.get(name, source))
    if content.startswith(PARQUET_MAGIC):
        return collect(name, parquet_rows(content, name))
    if content.startswith(_WORKBOOK_MAGIC):
        raise QajaxError(f"{name}: is a workbook or a zip file. Save the sheet as CSV UTF-8, or unzip it.")
    return _read_text(decode(content, name), name)


def _read_text(text: str, name: str) -> QuestionSet:
    if not text.strip():
        raise QajaxError(f"{name}: the file is empty.")
    not_json = None
    if text.lstrip().startswith(("{", "[")):
        try:
            document = parse_json(text)
        except ValueError as error:
            not_json = json_fault(name, error)
        else:
            keys = document.items() if isinstance(document, dict) else ()
            version = next((str(value) for key, value in keys if key.casefold() == "version"), "")
            return collect(name, rows_in(document, Row("")), version)
        # Only real line ends count: a context may hold U+2028, where `splitlines` would cut too.
        lines = list(io.StringIO(text, newline=None))
        if _are_json_lines(lines):
            return collect(name, _json_lines(lines))
    if header := find_header(text, name):
        return collect(name, table_rows(text, header, name))
    raise not_json or QajaxError(
        f"{name}: is neither JSON nor a table with a header. A table needs columns named question and context, "
        f"but the first line is {text.strip().splitlines()[0][:200]!r}."
    )


def _are_json_lines(lines: list[str]) -> bool:
    filled = [line.strip() for line in lines if line.strip()]
    whole = sum(line.startswith("{") and line.endswith("}") for line in filled)
    return len(filled) > 1 and filled[0].startswith("{") and len(filled[0]) > 1 and 2 * whole >= len(filled)


def _json_lines(lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        if line := line.strip("\ufeff \t\n"):
            try:
                record = parse_json(line)
            except json.JSONDecodeError as error:
                yield Row(f"line {number}, column {error.colno}", fault=error.msg)
            except ValueError as error:
                yield Row(f"line {number}", fault=str(error))
            else:
                yield from rows_in(record, Row(f"line {number}"), depth=1)
