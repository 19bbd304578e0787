"""Cuts a document into passages of about a paragraph, and finds the sentence around a span."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import regex

from qajax.documents.document import Document

# These lengths are in characters. They suit readers trained on SQuAD, whose paragraphs average 750 characters and are
# rarely under 500 or over 1,500.
_SHORTEST, _LONGEST, _PIECE, _OVERLAP = 300, 1500, 1000, 250
_SENTENCE_REACH = 400

_BLANK_LINE = re.compile(r"(?:\r\n|\r(?!\n)|\n)[^\S\r\n]*[\r\n]\s*")
_NO_ABBREVIATION = r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Fig|vs|ca?|e\.g|i\.e))"
_SENTENCE_END = regex.compile(
    rf"""(?:{_NO_ABBREVIATION}\.|[!?])["'\u201d\u2019)\]*]*\s+(?!\p{{Ll}})(?=\S)|[\u3002\uff01\uff1f]\s*"""
    rf"""|{_BLANK_LINE.pattern}|\n(?=[ \t]*(?:[-*+|#]|\d+\.)[ \t#])"""
)
_SPACE = re.compile(r"\s{2,}")
# Emphasis is matched only where its marks come in pairs, so that 5*4 and *.txt keep their stars. `Passage.tidied`
# removes the text of every `mark` group.
_MARKUP = regex.compile(
    r"""(?P<mark>`+)[^`]{1,200}(?P<mark>`+)"""
    r"""|(?<![\w*])(?P<mark>(?P<open>\*{1,3}|_{1,3}))(?=[^\s*_])[^*_]{1,300}(?<=\S)(?P<mark>(?P=open))(?![\w*])"""
    r"""|(?P<mark>!?\[)[^\[\]]{0,200}(?P<mark>\]\((?:[^()\s]|\([^()\s]*\)){0,500}(?: "[^"]{0,200}")?\))"""
    r"""|(?m:^(?P<mark>\#{1,6}\ ))"""
)


class Passage(NamedTuple):
    document: Document
    start: int
    end: int

    def tidied(self) -> tuple[str, list[int]]:
        """Returns the passage's text as a model should see it, and each character's offset in the document.

        White space is collapsed and Markdown's marks are removed, because they change how words are tokenized and
        readers are trained on running text.
        """
        text = self.document.text[self.start : self.end]
        marks = _MARKUP.finditer(text) if self.document.is_markdown else ()
        hidden = {index for match in marks for span in match.spans("mark") for index in range(*span)}
        hidden |= {index for match in _SPACE.finditer(text) for index in range(match.start() + 1, match.end())}
        kept = [index for index in range(len(text)) if index not in hidden]
        return re.sub(r"\s", " ", "".join(map(text.__getitem__, kept))), [self.start + index for index in kept]


def cut_passages(document: Document) -> list[Passage]:
    """Cuts a document at blank lines into passages that together cover every visible character.

    A short paragraph, such as a heading, is joined to the next. A long one is cut into overlapping pieces.
    """
    text, spans = document.text, list[tuple[int, int]]()
    edges = [0, *(edge for gap in _BLANK_LINE.finditer(text) for edge in gap.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if not text[start:end].strip():
            continue
        if spans and spans[-1][1] - spans[-1][0] < _SHORTEST:
            start = spans.pop()[0]
        spans += [(start, end)] if end - start <= _LONGEST else _pieces(text, start, end)
    return [Passage(document, start, end) for start, end in spans]


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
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


def sentence_around(text: str, start: int, end: int) -> str:
    """Returns the sentence or sentences of `text` that contain the span from `start` to `end`.

    The result extends at most `_SENTENCE_REACH` characters to each side, in case the text has no full stops.
    """
    low, high = max(start - _SENTENCE_REACH, 0), min(end + _SENTENCE_REACH, len(text))
    edges = [0, *(match.end() for match in _SENTENCE_END.finditer(text[low:high])), high - low]
    first, last = edges[bisect_right(edges, start - low) - 1], edges[bisect_left(edges, end - low)]
    return text[low + first : low + last].strip()
