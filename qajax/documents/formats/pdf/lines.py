"""The fragments, lines and pages that a PDF is read into.

Places are in points, as the page looks when its main text is upright: `left` and `right` grow to the right, and
`baseline` grows downwards from the top edge.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import regex

UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3001\u3002\u30fc\uff01-\uff5e]")
"""Matches a character of a script that puts no spaces between words."""
SENTENCE_END = regex.compile(r"""[.!?:\u3002\uff01\uff1f]["'\u201d\u2019)\]]*(?: \[\w{1,3}\])?\Z""", regex.REVERSE)

_RIGHT_TO_LEFT = regex.compile(r"[\p{Arabic}\p{Hebrew}]")
_CELL_GAP = 0.95
"""The gap, in font sizes, beyond which two fragments are separate cells."""


@dataclass(slots=True)
class Fragment:
    """Words that follow each other on one baseline with no wide gap."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    order: int = 0
    """The fragment's place in the order in which the page is drawn."""
    is_bold: bool = False


@dataclass(frozen=True, eq=False)
class Line:
    """The fragments that share a baseline, from left to right."""

    fragments: Sequence[Fragment]
    depth: float = 0.0
    """How far the wrapped cells of a table's row reach below its baseline, in font sizes."""
    table: "tuple[Line, Line] | None" = None
    """The headings and the row as they were drawn, if the line is a row that is written out with its headings."""

    @cached_property
    def main(self) -> Fragment:
        return max(self.fragments, key=lambda fragment: len(fragment.text))

    @property
    def baseline(self) -> float:
        return self.main.baseline

    @property
    def size(self) -> float:
        return self.main.size

    @property
    def left(self) -> float:
        return self.fragments[0].left

    @cached_property
    def right(self) -> float:
        return max(fragment.right for fragment in self.fragments)

    @cached_property
    def cells(self) -> list[Fragment]:
        """The fragments, joined wherever the gap is too narrow to lie between cells."""
        cells: list[Fragment] = []
        for each in self.fragments:
            if cells and (gap := each.left - cells[-1].right) < _CELL_GAP * self.size:
                last = cells.pop()
                text = last.text + " " * (abs(gap) > 0.1 * self.size) + each.text
                each = Fragment(
                    text, last.left, max(last.right, each.right), self.baseline, self.size, last.order, last.is_bold
                )
            cells.append(each)
        return cells

    @cached_property
    def text(self) -> str:
        text = " ".join(cell.text for cell in self.cells)
        return " ".join(each.text for each in reversed(self.fragments)) if is_right_to_left(text) else text


@dataclass
class Page:
    lines: list[Line]
    """The upright text, from top to bottom. A line here runs across all columns."""
    height: float
    turned: list[list[Line]] = field(default_factory=list)
    """The text at each other angle, such as a stamp up the margin."""
    header: list[str] = field(default_factory=list)
    """The lines from the top margin that are kept, but are no part of the running text."""
    footer: list[str] = field(default_factory=list)
    picture_share: float = 0.0
    """How much of the page pictures cover. It is 0 for a page that is full of text, or that has been through OCR."""
    is_garbled: bool = False
    """Whether many of the page's characters are in a font that does not say which letters they are."""


def lines_of(fragments: Iterable[Fragment]) -> list[Line]:
    rows: list[list[Fragment]] = []
    for each in sorted(fragments, key=lambda fragment: fragment.baseline):
        if rows and each.baseline - rows[-1][0].baseline < 0.5 * min(max(each.size, rows[-1][0].size), 1.5 * each.size):
            rows[-1].append(each)
        else:
            rows.append([each])
    return [Line(sorted(row, key=lambda fragment: fragment.left)) for row in rows]


def is_right_to_left(text: str) -> bool:
    return not text.isascii() and 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(text)


def body_size(pages: Iterable[Page]) -> float:
    """Returns the font size of most of the text."""
    sizes = Counter[float]()
    for line in (line for page in pages for line in page.lines):
        sizes[round(line.size, 1)] += len(line.main.text)
    return max(sizes, key=sizes.__getitem__, default=10.0)


def line_pitch(blocks: Iterable[Sequence[Line]]) -> float:
    """Returns the usual distance between the lines of a paragraph, in font sizes.

    It is the smallest distance that is common, since in a text of short paragraphs the commonest lies between them.
    """
    pitches = Counter(
        round((below.baseline - above.baseline) / above.size, 1)
        for lines in blocks
        for above, below in pairwise(lines)
        if abs(above.size - below.size) < 0.5
    )
    plausible = {pitch: count for pitch, count in pitches.items() if 0.9 <= pitch <= 2.5}
    return min((pitch for pitch, count in plausible.items() if 2 * count >= max(plausible.values())), default=1.2)
