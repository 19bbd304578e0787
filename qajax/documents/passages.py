"""Cuts a document into passages of about a paragraph, and finds the sentence around a span."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from qajax.documents.document import Document, Row, Span
from qajax.terminal.text import printable

# These lengths are in characters. They suit readers trained on SQuAD, whose paragraphs average 750 characters and are
# rarely under 500 or over 1,500.
_SHORTEST, _LONGEST, _PIECE, _OVERLAP = 300, 1500, 1000, 250
_SENTENCE_REACH = 400

_LINE_END = re.compile(r"\r\n?")
_TRIMMED = re.compile(r"\S(?:.*\S)?", re.DOTALL)
_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*[\r\n]\s*")
_NO_ABBREVIATION = r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Fig|vs|ca?|e\.g|i\.e))"
_SENTENCE_END = regex.compile(
    rf"""(?:{_NO_ABBREVIATION}\.|[!?])["'\u201d\u2019)\]*]*\s+(?!\p{{Ll}})(?=\S)|[\u3002\uff01\uff1f]\s*"""
    rf"""|{_BLANK_LINE.pattern}|\n(?=[ \t]*(?:[-*+|#]|\d+\.)[ \t#])"""
)
_SPACE, _OTHER_SPACE = re.compile(r"\s{2,}"), re.compile(r"[^\S ]")
# Emphasis is matched only where its marks come in pairs, so that 5*4 and *.txt keep their stars. `Passage.tidied`
# removes the text of every `mark` group.
_MARKUP = regex.compile(
    r"""(?P<mark>`+)[^`]{1,200}(?P<mark>`+)"""
    r"""|(?<![\w*])(?P<mark>(?P<open>\*{1,3}|_{1,3}))(?=[^\s*_])[^*_]{1,300}(?<=\S)(?P<mark>(?P=open))(?![\w*])"""
    r"""|(?P<mark>!?\[)[^\[\]]{0,200}(?P<mark>\]\((?:[^()\s]|\([^()\s]*\)){0,500}(?: "[^"]{0,200}")?\))"""
    r"""|(?m:^(?P<mark>\#{1,6}\ ))"""
)

_Text = tuple[str, list[int]]
"""A text, and the offset in the document of each of its characters."""


class Passage(NamedTuple):
    document: Document
    start: int
    end: int

    def tidied(self) -> tuple[str, list[int]]:
        """Returns the passage's text as a model should see it, and each character's offset in the document.

        White space is collapsed and Markdown's marks are removed, because they change how words are tokenized and
        readers are trained on running text. Hidden text is left out. Each cell of a table follows a copy of its
        heading, so the offsets do not always rise: `Document.span_of` turns those of an answer into a span.
        """
        if not (rows := self.document.rows_between(self.start, self.end)):
            return _running_text(*self)
        pieces, done, heading_text = [], self.start, cache(partial(_running_text, self.document))
        for row in rows:
            pieces += [_running_text(self.document, done, row.start), *_row_pieces(self, row, heading_text)]
            done = row.end
        pieces.append(_running_text(self.document, done, self.end))
        return "".join(text for text, _ in pieces), [offset for _, offsets in pieces for offset in offsets]


def _running_text(document: Document, start: int, end: int) -> _Text:
    text, offsets = document.text[start:end], list(range(start, end))
    if text.isalnum() and not (document.hidden or document.edits):
        return text, offsets  # Most cells of a large table are one word or number.
    if document.edits_between(start, end):
        pieces = list(_edited(document, start, end))
        text, offsets = "".join(piece for piece, _ in pieces), [offset for _, places in pieces for offset in places]
    if document.is_markdown:
        marks = sorted(span for match in _MARKUP.finditer(text) for span in match.spans("mark"))
        text, offsets = _without(text, offsets, marks)
    text, offsets = _without(text, offsets, ((gap.start() + 1, gap.end()) for gap in _SPACE.finditer(text)))
    return _OTHER_SPACE.sub(" ", text), offsets


def _edited(document: Document, start: int, end: int) -> Iterator[tuple[str, Sequence[int]]]:
    """Yields the pieces of a span as they read, with offsets. All the characters of an edit have that of its start."""
    for edit in document.edits_between(start, end):
        if edit.start >= start:
            yield document.text[start : edit.start], range(start, edit.start)
            yield edit.text, [edit.start] * len(edit.text)
        start = edit.end
    yield document.text[start:end], range(start, end)


def _without(text: str, offsets: list[int], spans: Iterable[Span]) -> _Text:
    """Returns `text` and its characters' offsets with `spans`, which are in order, cut out of both."""
    pieces, kept, done = [], [], 0
    for start, end in spans:
        pieces.append(text[done:start])
        kept += offsets[done:start]
        done = end
    return ("".join(pieces) + text[done:], kept + offsets[done:]) if done else (text, offsets)


def _row_pieces(passage: Passage, row: Row, heading_text: Callable[[int, int], _Text]) -> Iterator[_Text]:
    """Yields the text and offsets of a row's cells in the form "Plan: Basic, Price: £5."

    The added punctuation has an offset in the header, so that it is left out of an answer as the headings are.
    """
    document, table = passage.document, row.table
    headings = iter(table.headings if row[:2] != table.header else ())
    anchor, separator = table.header[0], ""
    for cell in table.cell.finditer(document.text, row.start, row.end):
        heading, (start, end) = next(headings, (0, 0)), cell.span("text")
        value = _running_text(document, max(start, passage.start), min(end, passage.end))
        if value[0].strip():
            yield separator, [anchor] * len(separator)
            if (name := heading_text(*heading))[0]:
                anchor = name[1][-1]
                yield f"{name[0]}: ", [*name[1], anchor, anchor]
            yield value
            separator = ", "
    if separator:
        yield ".", [anchor]


def as_printed(document: Document) -> Document:
    """Returns the document whose text is what `qajax text` prints, on the same pages. A table quotes that text.

    It is the `shown_text`, with no control characters and one kind of line end.
    """
    edges = [0, *(part.start for part in document.parts), len(document.text)]
    texts = [printable(_LINE_END.sub("\n", shown_text(document, *span))) for span in pairwise(edges)]
    parts = [
        part._replace(start=start) for part, start in zip(document.parts, accumulate(map(len, texts)), strict=False)
    ]
    return replace(document, text="".join(texts).rstrip("\n"), parts=parts, hidden=(), rows=(), edits=())


def shown_text(document: Document, start: int, end: int) -> str:
    """Returns a span's text without its hidden stretches, and with each cell of a table after its heading."""
    pieces = []
    for row in document.rows_between(start, end):
        pieces += [_visible(document, start, row.start), Passage(document, row.start, row.end).tidied()[0]]
        start = row.end
    return "".join([*pieces, _visible(document, start, end)])


def _visible(document: Document, start: int, end: int) -> str:
    return "".join(piece for piece, _ in _edited(document, start, end))


def cut_passages(document: Document) -> list[Passage]:
    """Cuts a document at blank lines into passages that together cover every visible character.

    A short paragraph, such as a heading, is joined to the next. A long one is cut into overlapping pieces.
    """
    text, spans = document.blanked, list[Span]()
    edges = [0, *(edge for gap in _BLANK_LINE.finditer(text) for edge in gap.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if not text[start:end].strip():
            continue
        if spans and spans[-1][1] - spans[-1][0] < _SHORTEST:
            start = spans.pop()[0]
        for low, high in _groups_of_rows(document, start, end):
            spans += [(low, high)] if high - low <= _LONGEST else _pieces(text, low, high)
    is_whole = not (document.hidden or document.edits)
    return [Passage(document, start, end) for start, end in spans if is_whole or _visible(document, start, end).strip()]


def _groups_of_rows(document: Document, start: int, end: int) -> Iterator[Span]:
    """Cuts a paragraph between its table's rows, if it has any, allowing for the headings that each row gains."""
    added = 0
    for row in document.rows_between(start, end):
        if row.start - start + added > _PIECE:
            yield start, row.start
            start, added = row.start, 0
        added += row.table.header[1] - row.table.header[0] + 2 * len(row.table.headings)
    yield start, end


def _pieces(text: str, start: int, end: int) -> Iterator[Span]:
    """Yields the spans of a long paragraph's pieces. They overlap, so that no cut loses an answer or its clue."""
    sentences = [match.end() for match in _SENTENCE_END.finditer(text, start, end)]

    def cut_between(low: int, high: int) -> int:
        """Returns the last sentence start between `low` and `high`, or else the last word start, or else `high`."""
        latest = sentences[max(bisect_right(sentences, high) - 1, 0)] if sentences else low
        return latest if low < latest <= high else max(text.rfind(gap, low, high) for gap in " \n") + 1 or high

    while end - start > _PIECE + _OVERLAP:
        stop = cut_between(start + _PIECE // 2, start + _PIECE)
        yield start, stop
        start = cut_between(stop - _OVERLAP, stop - _OVERLAP // 2)
    yield start, end


def cut_sentences(document: Document) -> list[Span]:
    """Returns the spans of the sentences and headings that have a letter or a digit. A very long one is cut up."""
    text, spans = document.blanked, []
    for start, end in pairwise([0, *(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]):
        while end - start > _LONGEST:
            low, high = start + _PIECE // 2, start + _PIECE
            stop = text.rfind("\n", low, high) + 1 or text.rfind(" ", low, high) + 1 or high
            spans.append((start, stop))
            start = stop
        spans.append((start, end))
    trimmed = (_TRIMMED.search(text, start, end) for start, end in spans)
    return [found.span() for found in trimmed if found and any(map(str.isalnum, found[0]))]


def sentence_in(document: Document, start: int, end: int) -> str:
    """Returns the sentence or sentences that contain a span, without hidden text. In a table it is the labelled row.

    The result extends at most `_SENTENCE_REACH` characters to each side, in case the text has no full stops.
    """
    low, high = max(start - _SENTENCE_REACH, 0), min(end + _SENTENCE_REACH, len(document.text))
    if rows := document.rows_between(start, end):
        low, high = min(start, max(rows[0].start, low)), max(end, min(rows[-1].end, high))
        return Passage(document, low, high).tidied()[0].strip()
    edges = [0, *(match.end() for match in _SENTENCE_END.finditer(document.blanked[low:high])), high - low]
    first, last = edges[bisect_right(edges, start - low) - 1], edges[bisect_left(edges, end - low)]
    return _visible(document, low + first, low + last).strip()
