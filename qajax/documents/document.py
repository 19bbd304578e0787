"""The `Document` type, which holds a document's text, and `Skipped`, which names what could not be read."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypedDict

Span = tuple[int, int]
"""The start and the exclusive end of a stretch of a document's text."""


class Table(NamedTuple):
    """A table that is written out in a Markdown or CSV file's own text."""

    header: Span
    headings: Sequence[Span]
    cell: Any
    """A pattern that matches each cell of a row in turn, with its content in the group `text`."""


class Row(NamedTuple):
    start: int
    end: int
    table: Table


class Edit(NamedTuple):
    """A stretch of markup, such as `<sup>6</sup>`, with the text that it reads as."""

    start: int
    end: int
    text: str


class Part(NamedTuple):
    """A page, slide, sheet, chapter or attachment. It reaches from `start` to the start of the next part."""

    start: int = 0
    page: int | None = None
    """The number, from 1, of the page or slide."""
    name: str | None = None
    """How a person would refer to the part, such as "page 3" or "sheet Prices"."""
    ocr: bool = False
    """Whether any of the part's text was recognized in a picture, and so may be misread."""


class Place(TypedDict):
    """The fields by which an answer or a table's quote says where in its document it is from."""

    page: int | None
    part: str | None
    ocr: bool


@dataclass(frozen=True)
class Skipped:
    """A file, or a part of one, that could not be read, so that no answer can come from it."""

    source: str
    """The file or folder. An attachment is named after its mail, as in "trip.eml, attachment map.png"."""
    page: int | None
    """The number, from 1, of the page or slide, or None if what was skipped is no single page."""
    cause: str
    """A sentence that says why, without the name."""

    @classmethod
    def of_error(cls, source: str, error: Exception) -> Self:
        """Returns the record of a file that was refused with a message of the form "name[, place]: cause"."""
        cause = str(error).removeprefix(source).lstrip(":, ")
        cause = re.sub(r"^(?=(?:is|has|holds|cannot) )", "it ", cause)
        return cls(source, None, cause[:1].upper() + cause[1:])


def place_in_words(part: str | None, ocr: bool) -> str:
    return ", ".join(filter(None, [part, "read by OCR" * ocr]))


def pages_by_cause(skipped: Iterable[Skipped]) -> dict[tuple[str, str], list[str]]:
    """Returns the numbers of the skipped pages, if there are any, for each source and cause."""
    pages: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in skipped:
        pages[each.source, each.cause] += [str(each.page)] if each.page else []
    return pages


@dataclass(frozen=True, eq=False)
class Document:
    text: str = field(repr=False)
    """The text that offsets refer to: a text or Markdown file's own content, or what was extracted from any other."""
    source: str | None = None
    parts: Sequence[Part] = field(default=(), repr=False)
    """The pages, slides or other parts of `text`, in order."""
    is_markdown: bool = False
    hidden: Sequence[Span] = field(default=(), repr=False)
    """The stretches of `text` that a person does not see, such as Markdown's comments, in order and apart."""
    rows: Sequence[Row] = field(default=(), repr=False)
    """The rows of the tables in `text`, in order. A model sees each of their cells after its heading."""
    edits: Sequence[Edit] = field(default=(), repr=False)
    """The tags and entities in `text` that are not hidden, in order and apart."""
    skipped: Sequence[Skipped] = field(default=(), repr=False)
    """The parts of the file that could not be read, such as scanned pages and attachments."""

    @classmethod
    def of_parts(cls, texts: Iterable[tuple[Part, str]], source: str | None, skipped: Sequence[Skipped] = ()) -> Self:
        """Returns the document that has each part's text in turn, with a blank line between them."""
        pieces, parts, length = [], [], 0
        for part, text in texts:
            parts.append(part._replace(start=length))
            if text := text.strip():
                pieces.append(text)
                length += len(text) + 2
        text = "\n\n".join(pieces)
        return cls(text, source, [part._replace(start=min(part.start, len(text))) for part in parts], skipped=skipped)

    @cached_property
    def blanked(self) -> str:
        """The text with a space in place of each hidden character."""
        pieces, done = [], 0
        for start, end in self.hidden:
            pieces += [self.text[done:start], " " * (end - start)]
            done = end
        return "".join([*pieces, self.text[done:]])

    def hidden_between(self, start: int, end: int) -> Sequence[Span]:
        return _overlapping(self.hidden, start, end)

    def edits_between(self, start: int, end: int) -> list[Edit]:
        """Returns in order the edits that reach into a span, with an empty one for each hidden stretch."""
        hidden = (Edit(*span, "") for span in self.hidden_between(start, end))
        return sorted([*hidden, *_overlapping(self.edits, start, end)])

    def rows_between(self, start: int, end: int) -> Sequence[Row]:
        return _overlapping(self.rows, start, end)

    def span_of(self, offsets: Sequence[int]) -> Span:
        """Returns the span of the text that an answer stands for, given the offsets of its characters in a passage.

        A heading that was repeated beside a cell lies elsewhere in the text, so it is left out unless it is the whole
        answer.
        """
        if self.rows:
            offsets = [offset for offset in offsets if not self._is_in_header(offset)] or sorted(offsets)
        last = _overlapping(self.edits, offsets[-1], offsets[-1] + 1)  # An answer does not end inside a tag.
        return offsets[0], last[0].end if last else offsets[-1] + 1

    def _is_in_header(self, offset: int) -> bool:
        return any(row[:2] == row.table.header for row in self.rows_between(offset, offset + 1))

    @property
    def page_starts(self) -> list[int]:
        return [part.start for part in self.parts if part.page]

    def place_of(self, start: int, end: int) -> Place:
        """Returns the part in which a span starts, and whether any of the span was read by OCR."""
        first = bisect_right(self.parts, start, key=itemgetter(0))
        parts = self.parts[max(first - 1, 0) : max(bisect_left(self.parts, end, key=itemgetter(0)), first)]
        part = parts[0] if first else Part()
        return Place(page=part.page, part=part.name, ocr=any(each.ocr for each in parts))


def _overlapping(spans: Sequence[Any], start: int, end: int) -> Sequence[Any]:
    return spans[bisect_right(spans, start, key=itemgetter(1)) : bisect_left(spans, end, key=itemgetter(0))]
