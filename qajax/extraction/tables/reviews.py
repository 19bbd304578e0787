"""Reads what a person has done to one cell in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qajax.data.formats.cells import as_flag, is_blank
from qajax.errors import quoted
from qajax.extraction.cells import Value
from qajax.extraction.tables.entries import EditError, Entry, typed_value
from qajax.extraction.tables.spellings import is_same, lines_of, quotes_of, shown, spelled

NEEDED, DONE, CHANGED, REWORDED = "needed", "done", "document changed", "question changed"

# A spreadsheet saves TRUE and FALSE to CSV in its own language.
_YES = "x xx ok okay done reviewed checked correct confirmed ✓ ✔ ☑ ✅ ja oui si sí sì sim wahr vrai verdadero vero waar"
_NO = "nein non nee não falsch faux falso onwaar ☐"
_MARKS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|N/A|#{2,})|Err:\d{3}")


@dataclass
class Seen:
    """What stands in a sheet for one cell."""

    content: Any
    marks: Sequence[Any] = ()
    """What stands under "review" for this cell."""
    quotes: Sequence[Any] | None = None
    """The quotes that stand apart from the cell, or None if there is no place for them."""
    derived: Mapping[str, tuple[Sequence[Any], Sequence[Any]]] = field(default_factory=dict)
    """What was written and what now stands in each column that follows from the quotes, such as their pages."""
    keeps_text: bool = False


def review_state(entry: Entry) -> str:
    """Returns what is written under "review" for a cell."""
    if entry.is_outdated:
        return CHANGED if entry.changed_to else REWORDED
    return DONE if entry.cell.reviewed else NEEDED if entry.cell.needs_review else ""


def mark_in(content: Any) -> bool | None:
    """Returns whether a person marked something as reviewed or as not reviewed, or None if there is no mark."""
    word = " ".join(lines_of(content)).strip("'.!\ufe0f").casefold()
    if word in ("", "-", NEEDED, CHANGED, REWORDED):
        return None
    if (mark := _MARKS.get(word, as_flag(word))) is None:
        raise EditError(
            f"{quoted(spelled(content))} is no mark of review. Type x or yes, and put notes in a new column"
        )
    return mark


def as_reviewed(entry: Entry, seen: Seen, row_mark: bool | None) -> Entry:
    """Returns `entry` with a person's correction or mark. A cell's own mark outranks its row's."""
    if (corrected := _as_corrected(entry, seen)) is not None:
        return corrected
    for name, (written, found) in seen.derived.items():
        if not all(any(is_same(each, content) for each in written) for content in found if content is not None):
            raise EditError(f"its {name} was changed, but that follows from its quote. Undo that, and correct the cell")
    marks = {mark_in(each) for each in seen.marks if spelled(each).strip() != review_state(entry)} - {None}
    if len(marks) > 1:
        raise EditError("it is marked both as reviewed and as not reviewed")
    if marks == {False} or (not marks and row_mark is False and entry.typed is None):
        return entry.withdrawn() if entry.cell.reviewed else entry
    if not (marks or row_mark):
        return entry
    # A spreadsheet may have respelled an ambiguous date, or a person may have settled it. A mark confirms either.
    stated = typed_value(spelled(seen.content), entry.field).value
    if stated is not None and [each.value for each in entry.cell.values] == [None]:
        return entry.corrected([replace(entry.cell.values[0], value=stated)])
    return entry.confirmed()


def _as_corrected(entry: Entry, seen: Seen) -> Entry | None:
    written, kind = shown(entry), entry.field.type
    is_text = seen.keeps_text and written == "\n".join(quotes_of(entry))
    is_edited = not is_same(written, seen.content, is_text)
    if kind == "presence" and written in ("present", "absent") and (answer := _answer(seen.content)) is not None:
        is_edited = answer != (written == "present")
    if kind in ("date", "amount") and is_text and not isinstance(seen.content, str | None):
        is_edited = True  # A workbook keeps text as text, so it was a person who settled an ambiguous quote.
    quotes = _edited_quotes(entry, seen)
    if not is_edited:
        return None if quotes is None else entry.corrected(quotes)

    if kind == "presence" and (answer := _answer(seen.content)) is not None:
        if quotes and not answer:
            raise EditError("it says absent, but has been given a quote")
        return entry.corrected((quotes or ()) if answer else (), is_present=answer)
    values = _values(entry, lines_of(seen.content))
    if kind == "amount" and type(seen.content) in (int, float):
        values = [replace(values[0], value=float(seen.content))]
    if quotes is None or [each.text for each in quotes] == [each.text for each in values]:
        stated = [each.value for each in values]
        # A date or an amount that was typed over its own ambiguous quote keeps that quote.
        if len(stated) == len(entry.cell.values) == 1 and stated[0] is not None and is_same(written, seen.content):
            values = [replace(entry.cell.values[0], value=stated[0])]
        return entry.corrected(values)
    if len(quotes) == len(values) == 1 and values[0].value is not None:
        return entry.corrected([replace(quotes[0], value=values[0].value)])
    raise EditError("the cell and its quote were changed to different words. Make them agree")


def _answer(content: Any) -> bool | None:
    word = " ".join(lines_of(content)).casefold()
    return ({"present": True, "absent": False} | _MARKS).get(word, as_flag(word))


def _edited_quotes(entry: Entry, seen: Seen) -> list[Value] | None:
    """Returns the values in the quotes that stand apart from a cell, or None if they are as written, in any order."""
    if seen.quotes is None:
        return None
    written, lines = quotes_of(entry), [line for content in seen.quotes for line in lines_of(content)]
    if len(lines) == len(written) and all(
        any(is_same(each, line, seen.keeps_text) for line in lines) for each in written
    ):
        return None
    return _values(entry, lines)


def _values(entry: Entry, lines: list[str]) -> list[Value]:
    """Returns a value for each line. A line that is still one of the cell's quotes keeps its place."""
    if error := next(filter(_ERROR.fullmatch, lines), None):
        raise EditError(f"it holds the spreadsheet error {error}. Type the words, after an apostrophe if need be")
    if len(lines) == 1 and is_blank(lines[0]):
        return []
    if entry.field.several is False and len(entry.cell.values) < 2:
        lines = [" ".join(lines)] if lines else []  # A passage that was pasted from a PDF comes in lines.
    known = dict(zip(quotes_of(entry), entry.cell.values, strict=True))
    for value in (*entry.extracted.values, *entry.cell.candidates):
        known.setdefault(" ".join(value.text.split()), value)
    lines = [re.sub(r"^'(?=[-=+@])", "", line) for line in lines]
    return [known.get(line) or typed_value(line, entry.field) for line in dict.fromkeys(lines)]
