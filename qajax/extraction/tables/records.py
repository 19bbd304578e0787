"""Turns an `Entry` into JSON and back. Every format records its cells in this way."""

import base64
import hashlib
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, get_args

from qajax.data.formats.cells import as_flag, as_text
from qajax.errors import QajaxError, quoted
from qajax.extraction.cells import Cell, Status, Value
from qajax.extraction.fields import Field
from qajax.extraction.tables.entries import EditError, Entry, said, typed_value
from qajax.files.reading import size_limit

PACKED = "qajax1:"
"""The start of each piece of a packed record, which names its format and keeps it from being taken for a number."""

_FORMAT = 1
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PIECE = 32_000  # An Excel cell holds 32,767 characters.


def record_of(entry: Entry, folder: Path) -> dict[str, Any]:
    """Returns the cell's own keys and its field's, and under "qajax" what a rerun needs. `folder` holds the table."""
    cell, extracted = _plain(entry.cell), _plain(entry.extracted)
    own = {
        "format": _FORMAT,
        "path": _spelled_from(folder, entry.path) if entry.path else None,
        "version": entry.version,
        "method": entry.method,
        "changed_to": entry.changed_to,
        "reworded_to": entry.reworded_to,
        "checksum": _checksum(entry.cell),
        "extracted": {
            key: value for key, value in extracted.items() if key in ("status", "values") or value != cell[key]
        },
    }
    field = {key: value for key, value in vars(entry.field).items() if key != "name"}
    return {**cell, **field, **({} if entry.method is None else {"qajax": own})}


def _plain(cell: Cell) -> dict[str, Any]:
    """Returns what `dataclasses.asdict` would, whose copying took most of the time that writing a table takes."""
    return vars(cell) | {key: [*map(vars, getattr(cell, key))] for key in ("values", "candidates")}


def entry_of(record: Mapping[str, Any], folder: Path, is_file: Callable[[Path], bool] = os.path.isfile) -> Entry:
    """Returns the entry in a record, with whatever a person or a program has changed since it was written."""
    own = record.get("qajax")
    try:
        name = record["field"]
        field = Field(name, record.get("question") or name, record.get("type"), record.get("several"))
        cell = _cell(record, field)
        if own is None:
            path = _found(cell.source or "", cell.source or "", folder, is_file)
            return Entry(cell=cell, extracted=cell, field=field, path=path)
        if own["format"] > _FORMAT:
            raise EditError("a later version of qajax wrote it. Upgrade qajax")
        entry = Entry(
            cell=cell,
            extracted=replace(_cell({**record, **own["extracted"]}, field), reviewed=False),
            field=field,
            path=_found(own["path"], cell.source or "", folder, is_file) if own["path"] else None,
            version=own["version"],
            method=own["method"],
            changed_to=own["changed_to"],
            reworded_to=own["reworded_to"],
        )
        is_edited = own["checksum"] != _checksum(cell)
    except QajaxError as error:
        raise EditError(str(error).removesuffix(".")) from None
    except KeyError as error:
        raise EditError(f"the key {error} is missing") from None
    except (TypeError, ValueError):
        raise EditError('what stands under "qajax" is damaged') from None
    if is_edited:
        return _as_edited(entry)
    if not cell.reviewed:
        return entry if entry.typed is None and not entry.is_outdated else entry.withdrawn()
    return entry if entry.is_outdated and cell.needs_review else entry.confirmed()


def _as_edited(entry: Entry) -> Entry:
    """Makes a cell's status, values and offsets agree again, since a person rarely changes all of them."""
    cell, before = entry.cell, entry.extracted
    if cell.status != "found" and said(cell)[1:] == said(before)[1:]:
        return entry.corrected(())
    values = []
    for value in cell.values:
        # Offsets that do not fit the text only say where to look for it, and the old text's date is not the new one's.
        old = next((each for each in before.values if (each.start, each.end) == (value.start, value.end)), None)
        is_stale = old is not None and old.text != value.text
        fits = value.span and len(range(*value.span)) == len(value.text) and not is_stale
        typed = typed_value(value.text, entry.field)
        is_new = all(each.text != value.text for each in before.values)
        is_outdated = is_new and (typed.value is not None or any(each.value == value.value for each in before.values))
        stated = typed.value if value.value is None or is_outdated else value.value
        values.append(replace(value if fits else replace(typed, start=value.start), value=stated))
    is_present = entry.field.type == "presence" and cell.status == "found" and before.status != "found"
    return entry.corrected(values, is_present)


def _checksum(cell: Cell) -> str:
    return hashlib.sha256(json.dumps(said(cell)).encode()).hexdigest()[:12]


def _cell(record: Mapping[str, Any], field: Field) -> Cell:
    values, candidates = (_values(record.get(key), field) for key in ("values", "candidates"))
    status = record.get("status", "found" if values else "absent")
    if status not in get_args(Status):
        raise EditError(f'"status" must be one of {", ".join(get_args(Status))}, not {quoted(status)}')
    if not (source := as_text(record["source"])):
        raise EditError(f'"source" must name a document, not {quoted(record["source"])}')
    return Cell(
        source=source,
        field=field.name,
        status=status,
        values=values,
        confidence=_number(record, "confidence"),
        calibrated=_flag(record, "calibrated", False),
        needs_review=_flag(record, "needs_review", True),
        reviewed=_flag(record, "reviewed", False),
        cause=as_text(record.get("cause")),
        candidates=candidates,
    )


def _values(listed: Any, field: Field) -> tuple[Value, ...]:
    if not isinstance(listed, list | tuple | None):
        raise EditError(f"the values must be a list, not {quoted(listed)}")
    values = []
    for each in listed or ():
        given = each if isinstance(each, dict) else {"text": each}
        if (text := as_text(given.get("text"))) is None:
            raise EditError(f'each value needs a "text", which {quoted(each)} lacks')
        start, end, page = (_count(given, key) for key in ("start", "end", "page"))
        confidence, stated = _number(given, "confidence"), given.get("value")
        if not isinstance(stated, str):
            stated = _number(given, "value")
        elif not _ISO_DATE.fullmatch(stated):
            raise EditError(f'"value" must be a number or a date such as "2020-03-31", not {quoted(stated)}')
        if text.strip():
            part, ocr = as_text(given.get("part")), _flag(given, "ocr", False)
            values.append(Value(text, start, end, page, 1.0 if confidence is None else confidence, stated, part, ocr))
    return tuple(values)


def _number(given: Mapping[str, Any], key: str) -> float | None:
    if (number := given.get(key)) is None or (type(number) is float and math.isnan(number)):
        return None
    if type(number) not in (int, float) or abs(number) > 1e300:
        raise EditError(f'"{key}" must be a number, not {quoted(number)}')
    return float(number)


def _count(given: Mapping[str, Any], key: str) -> Any:
    if (number := _number(given, key)) is not None and (number < 0 or not number.is_integer()):
        raise EditError(f'"{key}" must be a whole number from 0, not {quoted(given[key])}')
    return None if number is None else int(number)


def _flag(given: Mapping[str, Any], key: str, default: bool) -> bool:
    if (flag := default if given.get(key) is None else as_flag(given[key])) is None:
        raise EditError(f'"{key}" must be true or false, not {quoted(given[key])}')
    return flag


@lru_cache(maxsize=1)  # The cells of a row follow one another.
def _spelled_from(folder: Path, path: Path) -> str:
    """Returns the path from the table's folder. It holds if both are moved, and names no home folder."""
    return Path(os.path.relpath(path, folder)).as_posix() if path.drive == folder.drive else str(path)


def _found(spelled: str, source: str, folder: Path, is_file: Callable[[Path], bool]) -> Path:
    """Returns where a document is. If the table was moved alone, the source still names it from the working folder."""
    paths = [Path(os.path.normpath(each)) for each in (folder / spelled, Path(source).absolute())]
    return next(filter(is_file, paths), paths[0])


def packed(entries: Iterable[Entry], folder: Path) -> list[str]:
    """Returns a row's entries as pieces of plain ASCII, each of which fits a cell and survives any spreadsheet."""
    records = json.dumps([record_of(entry, folder) for entry in entries], allow_nan=False)
    text = base64.urlsafe_b64encode(zlib.compress(records.encode())).decode()
    return [PACKED + text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def unpacked(cells: Iterable[Any], folder: Path) -> list[Entry]:
    """Returns the entries that are packed in some of a row's cells, if any."""
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    if not (text := "".join(each.removeprefix(PACKED) for each in texts if each.startswith(PACKED))):
        return []
    try:
        unpacker = zlib.decompressobj()
        records = unpacker.decompress(base64.urlsafe_b64decode(text), size_limit())
        if unpacker.eof:
            is_file = cache(os.path.isfile)
            return [entry_of(record, folder, is_file) for record in json.loads(records)]
    except (ValueError, TypeError, AttributeError, RecursionError, zlib.error):
        pass
    raise EditError("its record, which says what was extracted, is damaged. Undo the change, or delete the row")
