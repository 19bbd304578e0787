"""Reads labelled sentences from the columns that a recipe names, in any file format that question data may have."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal
from xml.etree import ElementTree

from pydantic import Field

from qajax.config import Config, Names
from qajax.data.formats.cells import as_text, by_item, is_missing, parsed_cell
from qajax.data.formats.columns import RowError, ambiguity, located, plain_name
from qajax.data.formats.in_memory import DataSource, open_table, source_name
from qajax.data.formats.records import records_in
from qajax.data.formats.tables import Header, Record, possible_headers
from qajax.data.sentences.examples import Example, ExampleSet
from qajax.errors import QajaxError, first_few, quoted
from qajax.files.reading import decode_text, encoding_of, read_bytes

_ID_COLUMNS = ("id", "idx", "index")
_COPA = re.compile(r"\s*(<[?!][^>]*>\s*)*<copa-corpus")


class SentencesConfig(Config):
    texts: Names = Field(default=("text",), min_length=1)
    """The columns that hold the input texts, in order."""
    options: Names = ()
    """For `multiple_choice`: a column for each option, or one column that holds a list."""
    label: str = "label"
    """The column to predict."""
    header: Names = ()
    """The column names of a file that has no header."""
    max_length: int | None = Field(default=None, ge=8)
    """The longest sequence, in tokens. Unset, the decoder's `max_positions`."""
    metric: Literal["accuracy", "matthews", "macro_f1", "pearson", "spearman"] | None = None
    """Picks the best checkpoint. Unset, `accuracy`; for a regression `pearson`, whose alternative is `spearman`."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return *self.texts, *self.options


def read_examples(source: DataSource, config: SentencesConfig, *, needs_labels: bool, skip_bad: bool) -> ExampleSet:
    name, class_names = source_name(source), {}
    if (table := open_table(source)) is not None:
        records, class_names = table.records(), table.class_names()
    elif _COPA.match((content := read_bytes(name))[:1000].decode(encoding_of(content), "ignore").lstrip("\ufeff")):
        records = _copa_records(decode_text(content, name), name)
    else:
        find_header = partial(_find_header, config=config, needs_labels=needs_labels)
        records = records_in(content, name, find_header, " and ".join(config.inputs))

    rows = [row for record in records for row in _rows_in(record, config)]
    _check_columns(name, [row.value for row in rows if isinstance(row.value, dict)], config, needs_labels)
    examples, faults = [], []
    for number, row in enumerate(rows, start=1):
        try:
            examples.append(_example(row, number, config, class_names))
        except RowError as fault:
            faults.append(f"{located(row.place)}: {fault}.")
    if len({example.id for example in examples}) < len(examples):  # An id column may have duplicates.
        examples = [example._replace(id=str(number)) for number, example in enumerate(examples, start=1)]
    return ExampleSet(name, examples).without_faults(faults, skip_bad)


def _column(keys: Iterable[Any], name: str) -> Any:
    """Returns the key that equals `name`, or else the one that differs only in case and punctuation, or None."""
    keys = list(keys)
    matches = [key for key in keys if key == name] or [key for key in keys if plain_name(key) == plain_name(name)]
    if len(matches) > 1:
        raise ambiguity(matches[0], matches[1], f"column {quoted(name)}")
    return matches[0] if matches else None


def _find_header(text: str, name: str, config: SentencesConfig, needs_labels: bool) -> Header | None:
    """Returns the first line that names the columns as a header, or else one made from `sentences.header`, or None."""

    def with_needed(header: Header) -> Header:
        try:
            columns = [_column(header.names, each) for each in (*config.inputs, config.label)]
        except RowError as fault:
            raise QajaxError(f"{name}, line {header.line}: {fault}.") from None
        return header._replace(needed=[column for column in columns if column is not None])

    inputs, wanted = {*map(plain_name, config.inputs)}, {*map(plain_name, (*config.inputs, config.label))}
    headers = [(header, {*map(plain_name, header.names)}) for header in possible_headers(text)]
    # A line that names only some of the columns is still the header, and `_check_columns` reports the missing ones.
    tests = (
        lambda names: wanted <= names,
        lambda names: inputs <= names and not needs_labels,
        lambda names: wanted & names and len(names) > 1,
    )
    for test in tests[:2] if config.header else tests:
        if found := next((header for header, names in headers if test(names)), None):
            return with_needed(found)
    telling = inputs if config.header else wanted  # Without a header, the first row's text may be the word "label".
    if found := next((header for header, names in headers if header.line == 1 and telling & names), None):
        return with_needed(found)
    if not {*config.inputs} <= {*config.header}:
        return None
    first = next(line for line in io.StringIO(text, newline=None) if line.strip())
    delimiter = "\t" if "\t" in first else max(",;|", key=lambda each: len(next(csv.reader([first], delimiter=each))))
    return with_needed(Header(0, delimiter, list(config.header), is_spaced=False))


def _copa_records(text: str, name: str) -> Iterator[Record]:
    """Yields the items of COPA's original XML file, under the field names that SuperGLUE uses."""
    if "<!ENTITY" in text:
        raise QajaxError(f"{name}: declares XML entities, which are never expanded.")
    try:
        items = ElementTree.fromstring(text.lstrip()).iter("item")
    except ElementTree.ParseError as error:
        raise QajaxError(f"{name}: not valid XML: {error}.") from None
    for number, item in enumerate(items, start=1):
        fields = {ours: item.findtext(tag) for ours, tag in (("premise", "p"), ("choice1", "a1"), ("choice2", "a2"))}
        right = item.get("most-plausible-alternative")
        fields |= {"id": item.get("id"), "question": item.get("asks-for"), "label": right and f"choice{right}"}
        yield Record(f"item {number}", fields)


def _rows_in(record: Record, config: SentencesConfig) -> Iterator[Record]:
    """Yields the rows in a record, which is itself a row unless it holds a whole JSON file.

    Such a file is a list of rows, perhaps under a key, or a table saved by column.
    """
    value = record.value
    if not record.place and isinstance(value, dict):
        first = next((cells for key, cells in value.items() if plain_name(key) == plain_name(config.texts[0])), None)
        lists = [each for each in value.values() if isinstance(each, list)]
        if isinstance(first, dict):
            value = [{key: cells.get(row) for key, cells in value.items() if isinstance(cells, dict)} for row in first]
        elif isinstance(first, list):
            value = by_item(value)
        elif first is None and len(lists) == 1:
            value = lists[0]
    if not record.place and isinstance(value, list):
        yield from (Record(f"[{index}]", row) for index, row in enumerate(value))
    else:
        yield record


def _check_columns(name: str, rows: Sequence[Mapping[Any, Any]], config: SentencesConfig, needs_labels: bool) -> None:
    """Raises an error if no row has a required column, so that the mistake is reported once and not for each row."""
    present = dict.fromkeys(key for row in rows for key in row)
    named = {"texts": config.texts, "options": config.options, "label": (config.label,) if needs_labels else ()}
    for key, columns in named.items():
        for column in columns:
            if rows and plain_name(column) not in map(plain_name, present):
                raise QajaxError(
                    f"{name}: has no column {quoted(column)}, which sentences.{key} names. "
                    f"Its columns are {first_few([*map(quoted, present)], limit=12) or 'none'}."
                )


def _example(row: Record, number: int, config: SentencesConfig, class_names: Mapping[str, Sequence[str]]) -> Example:
    if row.fault or not isinstance(row.value, dict):
        raise RowError(row.fault or "is not an object")

    def cell(name: str) -> Any:
        return row.value.get(_column(row.value, name))

    def text(name: str, value: Any) -> str:
        if not (found := (as_text(value) or "").strip()):
            raise RowError(f"{quoted(name)} is missing, empty or not text")
        return found

    options = [(name, cell(name)) for name in config.options]
    if len(options) == 1:
        listed = parsed_cell(options[0][1])
        if not isinstance(listed, list) or len(listed) < 2:
            raise RowError(f"{quoted(config.options[0])} is not a list of two or more options")
        options = [(config.options[0], each) for each in listed]
    given_id = next((found for name in _ID_COLUMNS if (found := (as_text(cell(name)) or "").strip())), str(number))
    return Example(
        given_id,
        row.place,
        tuple(text(name, cell(name)) for name in config.texts),
        tuple(text(*option) for option in options),
        _spellings(cell(config.label), class_names.get(_column(row.value, config.label))),
    )


def _spellings(label: Any, class_names: Sequence[str] | None) -> tuple[str, ...]:
    """Returns a label as text: its name and number if the Hub names the classes, and nothing if it is missing."""
    if is_missing(label):
        return ()
    if class_names:  # The Hub marks an unlabelled row with -1.
        return (class_names[label], str(label)) if 0 <= label < len(class_names) else ()
    spelled = str(label).lower() if isinstance(label, bool) else as_text(label)
    if spelled is None:
        raise RowError("the label is neither text nor a number")
    # A spreadsheet turns the class 1 into 1.0.
    return (re.sub(r"^(-?\d+)\.0+$", r"\1", spelled.strip()),) if spelled.strip() else ()
