"""Reads records from a file in any supported format, without interpreting their fields."""

import io
import json
from collections.abc import Iterable, Iterator

from qajax.data.formats.markdown_tables import is_markdown, markdown_records
from qajax.data.formats.tables import PARQUET_MAGIC, HeaderFinder, Record, parquet_records, table_records
from qajax.data.formats.workbooks import workbook_records
from qajax.errors import QajaxError, quoted
from qajax.files.reading import OLD_OFFICE_MAGIC, ZIP_MAGIC, decode_text, json_fault, parse_json, wrapped_json_fault


def records_in(content: bytes, name: str, find_header: HeaderFinder, wanted_columns: str) -> Iterable[Record]:
    """Returns the records in a file's bytes. The format is detected from the content, never from `name`.

    A file that is one JSON value gives one record, whose `place` is empty. `wanted_columns` is used only in messages.
    """
    if content.startswith(PARQUET_MAGIC):
        return parquet_records(content, name)
    if content.startswith(ZIP_MAGIC):
        return workbook_records(content, name, find_header, wanted_columns)
    if content.startswith(OLD_OFFICE_MAGIC):
        raise QajaxError(f"{name}: is an .xls workbook, or one with a password. Save it as .xlsx without one.")
    text, not_json = decode_text(content, name), None
    if not text.strip():
        raise QajaxError(f"{name}: the file is empty.")
    if text.lstrip().startswith(("{", "[")):
        try:
            return [Record("", parse_json(text))]
        except ValueError as error:
            not_json = json_fault(name, error)
        # Only real line ends count: a cell may hold U+2028, where `splitlines` would cut too.
        lines = list(io.StringIO(text, newline=None))
        if _are_json_lines(lines):
            return _json_lines(lines)
    if header := find_header(text, name):
        return markdown_records(text, header) if is_markdown(text, header) else table_records(text, header)
    if fault := wrapped_json_fault(name, text) or not_json:
        raise fault
    raise QajaxError(
        f"{name}: is neither JSON nor a table with a header. A table needs columns named {wanted_columns}, "
        f"but the first line is {quoted(text.strip().splitlines()[0])}."
    )


def _are_json_lines(lines: list[str]) -> bool:
    filled = [line.strip() for line in lines if line.strip()]
    whole = sum(line.startswith("{") and line.endswith("}") for line in filled)
    return len(filled) > 1 and filled[0].startswith("{") and len(filled[0]) > 1 and 2 * whole >= len(filled)


def _json_lines(lines: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, start=1):
        if line := line.strip("\ufeff \t\n"):
            try:
                yield Record(f"line {number}", parse_json(line))
            except json.JSONDecodeError as error:
                yield Record(f"line {number}, column {error.colno}", fault=error.msg)
            except ValueError as error:
                yield Record(f"line {number}", fault=str(error))
