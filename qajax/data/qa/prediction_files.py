"""Reads predictions or no-answer scores from a file: one JSON object keyed by question id, or a row per question."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from qajax.data.formats.cells import as_text
from qajax.data.formats.columns import located, plain_name
from qajax.data.formats.records import records_in
from qajax.data.formats.tables import Header, Record, first_header
from qajax.errors import QajaxError, fault_list, first_few, quoted
from qajax.files.reading import PathLike, read_bytes

_IDS = ("id", "qid", "questionid", "qasid")


class Column(NamedTuple):
    """A column to read from a predictions file: its names, its allowed types, and those types in words for errors."""

    names: tuple[str, ...]
    """The accepted names of the column. The first is the name that Hugging Face's SQuAD metrics use."""
    types: tuple[type, ...]
    expected: str


ANSWERS = Column(("prediction_text", "prediction", "predicted_answer"), (str,), 'a string ("" abstains)')
SCORES = Column(("no_answer_probability", "no_answer_score", "na_prob"), (int, float), "a number")


def read_by_id(path: PathLike, column: Column) -> dict[str, Any]:
    """Returns the column's value for each question id."""

    def as_header(line: Header) -> Header | None:
        needed = [_key(line.names, names) for names in (_IDS, column.names)]
        return None if None in needed else line._replace(needed=needed, id_column=needed[0])

    find_header = partial(first_header, as_header)
    records = list(records_in(read_bytes(path), str(path), find_header, f"id and {column.names[0]}"))
    match records:
        case [Record("", dict(values))] if not (_key(values, _IDS) and _key(values, column.names)):
            pass
        case [Record("", list(rows))] if not any(isinstance(row, dict) for row in rows):
            raise QajaxError(
                f"{path}: expected one JSON object that maps each question id to {column.expected}, "
                f'or a list of objects with "id" and "{column.names[0]}".'
            )
        case [Record("", list(rows))]:
            values = _by_id(path, (Record(f"[{index}]", row) for index, row in enumerate(rows)), column)
        case _:
            values = _by_id(path, records, column)
    if wrong := [quoted(key) for key, value in values.items() if type(value) not in column.types]:
        raise QajaxError(f"{path}: each question id must map to {column.expected}, unlike {first_few(wrong)}.")
    return values


def _by_id(path: PathLike, records: Iterable[Record], column: Column) -> dict[str, Any]:
    values, places, faults = {}, dict[str, str](), []
    for place, row, fault in records:
        place = located(place)
        id_key, value_key = (_key(row if isinstance(row, dict) else (), names) for names in (_IDS, column.names))
        if fault:
            faults.append(f"{place}: {fault}.")
        elif not id_key or not value_key or not (key := as_text(row[id_key])):
            faults.append(f'{place}: expected an object with "id" and "{column.names[0]}", not {quoted(row)}.')
        elif key in places:
            faults.append(f"{located(place, key)}: duplicate id: {places[key]} has the same one.")
        else:
            values[key], places[key] = row[value_key], place
            if float in column.types and isinstance(values[key], str):
                with suppress(ValueError):  # Every cell of a table is text.
                    values[key] = float(values[key])
    if faults:
        raise QajaxError(fault_list(str(path), faults))
    return values


def _key(keys: Iterable[str], names: Iterable[str]) -> Any:
    """Returns the key that matches the earliest of `names`, ignoring case and punctuation, or None."""
    spelled = {plain_name(key): key for key in keys}
    return next((spelled[name] for name in map(plain_name, names) if name in spelled), None)
