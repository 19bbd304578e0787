"""Reads a list of questions that have no contexts: one to a line, or in any table or layout that data sets have."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from qajax.data.formats.cells import as_text
from qajax.data.formats.columns import located, plain_name
from qajax.data.formats.records import records_in
from qajax.data.formats.tables import PARQUET_MAGIC, Header, Record, first_header
from qajax.data.qa.parsing.field_names import known_keys
from qajax.data.qa.parsing.layouts import rows_in
from qajax.data.qa.parsing.rows import QuestionRow
from qajax.errors import QajaxError, fault_list
from qajax.files.reading import HEAD_BYTES, ZIP_MAGIC, decode_text, is_binary, parse_json, suffix_of, wrapped_json_fault

_STRUCTURED, _TABLES, _JSON_LINES = (".json", ".xls", ".xlsx", ".parquet"), (".csv", ".tsv"), (".jsonl", ".ndjson")
_JSON = re.compile(r"""\s*(\{\s*["'}]|\[\s*["'{\[\]])""")
_MARKUP = re.compile(r"\s*(\{\\rtf|<[!?]|<html)", re.IGNORECASE)


class ListedQuestion(NamedTuple):
    id: str | None
    """The id that the file gives the question, if any."""
    text: str
    place: str
    """Where the question stands in the file, such as "line 3"."""


def questions_in(content: bytes, name: str) -> list[ListedQuestion]:
    """Returns the questions in a file's unpacked `content`, in order. All faulty rows are reported in one error."""
    questions, faults = [], []
    for row in _rows(_records(content, name)):
        text, place = row.fields and row.fields.get("question"), located(row.place)
        if row.fault or (row.fields and not (isinstance(text, str) and text.strip())):
            faults.append(f"{place}: {row.fault or 'the question is missing, empty or not text'}.")
        elif row.fields:
            questions.append(ListedQuestion(as_text(row.fields.get("id")) or None, " ".join(str(text).split()), place))
    if faults:
        raise QajaxError(fault_list(name, faults))
    if not questions:
        raise QajaxError(f"{name}: holds no questions.")
    return questions


def _records(content: bytes, name: str) -> list[Record]:
    suffix, find_header = suffix_of(name), partial(first_header, _as_header)
    if suffix not in _STRUCTURED and not content.startswith((PARQUET_MAGIC, ZIP_MAGIC)):
        if is_binary(content[:HEAD_BYTES]) or _MARKUP.match(text := decode_text(content, name)):
            raise QajaxError(f"{name}: is a binary file or markup. Save the questions as text, one to a line.")
        header = find_header(text, name)
        is_table = header is not None and (suffix in _TABLES or _heads_a_table(header, text))
        # A table that starts with a single word has a header, which names no question.
        is_table |= suffix in _TABLES and bool(re.match(r'\s*"?\w+"?\s*[\r\n]', text))
        if not (_JSON.match(text) or wrapped_json_fault(name, text) or is_table):
            numbered = enumerate(io.StringIO(text, newline=None), start=1)
            lines = [
                Record(f"line {number}", asked) for number, line in numbered if (asked := line.strip("\ufeff \t\n"))
            ]
            if suffix in (*_TABLES, *_JSON_LINES):
                return [_unquoted(line, is_json=suffix in _JSON_LINES) for line in lines]
            return lines[1:] if header and lines[0].place == f"line {header.line}" else lines
    return list(records_in(content, name, find_header, "question"))


def _heads_a_table(header: Header, text: str) -> bool:
    """Says whether a text file is a table. Further down, "Define index, query" is a question and no header."""
    is_first = not "".join(islice(io.StringIO(text, newline=""), header.line - 1)).strip()
    return len(header.names) > 1 and (is_first or header.delimiter in "|\t")


def _unquoted(line: Record, is_json: bool) -> Record:
    """Returns a line that is one JSON string, or the one cell of a table that has no header, as that text."""
    try:
        cells = [parse_json(line.value)] if is_json else next(csv.reader([line.value], strict=True))
    except (ValueError, csv.Error) as error:
        return Record(line.place, fault=getattr(error, "msg", str(error)))
    if len(cells) > 1 or (not is_json and re.search("[;\t]", line.value) and line.value[0] != '"'):
        return Record(line.place, fault='it has several cells, so the table needs a header with a column "question"')
    return Record(line.place, cells[0])


def _rows(records: list[Record]) -> Iterator[QuestionRow]:
    for place, value, fault in records:
        row = QuestionRow(place, fault=fault)
        if isinstance(value, list):
            value = [{"question": each} if isinstance(each, str) else each for each in value]
        yield from (
            [row] if fault else rows_in({"question": value} if isinstance(value, str) else value, row, bool(place))
        )


def _as_header(line: Header) -> Header | None:
    """Returns the line as a header if it names a question column. "Which, question or answer, is it?" does not."""
    # A sheet of nothing but questions is often headed in the plural.
    names = ["question" if plain_name(each) == "questions" else each for each in line.names]
    if not any("question" in known_keys((each,)) for each in names) or any("?" in each for each in line.names):
        return None
    columns = known_keys(tuple(names))
    # With one column there is nothing to split, so a comma in a question needs no quotes.
    delimiter = line.delimiter if len(names) > 1 else "\0"
    return line._replace(delimiter=delimiter, names=names, needed=[columns["question"]], id_column=columns.get("id"))
