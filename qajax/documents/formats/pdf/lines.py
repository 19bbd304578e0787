"""The fragments, lines and pages that a PDF is read into.

Places are in points, as the page looks when its main text is upright: `left` and `right` grow to the right, and
`baseline` grows downwards from the top edge. A page that is mainly in Hebrew or Arabic is mirrored, so that lines,
cells and columns start at `left` on every page.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import TypeVar

import regex

UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3001\u3002\u30fc\uff01-\uff5e]")
"""Matches a character of a script that puts no spaces between words."""
SENTENCE_END = regex.compile(r"""[.!?:\u3002\uff01\uff1f]["'\u201d\u2019)\]]*(?: \[\w{1,3}\])?\Z""", regex.REVERSE)
RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
MARGIN = 0.2
"""The share of a page's height in which a header or a footer may lie."""

Box = tuple[float, float, float, float]
_Fragment = TypeVar("_Fragment", bound="Fragment")

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_CELL_GAP = 0.95
"""The gap, in font sizes, beyond which two fragments are separate cells."""


class View:
    """Turns a page's own coordinates into those in which text at `angle` degrees is upright."""

    def __init__(self, page_box: Box, angle: int) -> None:
        self._cos, self._sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        self._top = 0.0
        _, self._top, _, bottom = self.box(*page_box)
        self.height = bottom - self._top

    def point(self, x: float, y: float) -> tuple[float, float]:
        return x * self._cos + y * self._sin, x * self._sin - y * self._cos - self._top

    def box(self, *corners: float) -> Box:
        """Returns the left, top, right and bottom edges of the box with these two opposite corners."""
        (x1, y1), (x2, y2) = self.point(*corners[:2]), self.point(*corners[2:])
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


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
    depth: float = 0.0
    """How far its wrapped lines, or those struck out after it, reach below its baseline, in font sizes."""
    walls: tuple[float, float] = (-math.inf, math.inf)
    """The nearest vertical lines on its left and its right, whether they are drawn or only kept clear."""
    cell: Box | None = None
    """The left, top, right and bottom edges of the ruled cell that it lies in."""
    is_mirrored: bool = False

    @property
    def middle(self) -> float:
        """The height halfway up its small letters."""
        return self.baseline - 0.3 * self.size

    def mirrored(self) -> "Fragment":
        walls, cell = (-self.walls[1], -self.walls[0]), self.cell and mirrored(self.cell)
        return replace(self, left=-self.right, right=-self.left, walls=walls, cell=cell, is_mirrored=True)


def mirrored(box: Box) -> Box:
    left, top, right, bottom = box
    return -right, top, -left, bottom


@dataclass(frozen=True, eq=False)
class Line:
    """The fragments that share a baseline, from left to right."""

    fragments: Sequence[Fragment]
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
    def depth(self) -> float:
        return max(fragment.depth for fragment in self.fragments)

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
            if (
                cells
                and (gap := each.left - cells[-1].right) < _CELL_GAP * self.size
                and not are_walled(cells[-1], each)
            ):
                last = cells.pop()
                texts = (each.text, last.text) if self.runs_backwards else (last.text, each.text)
                # The lower lines of a wrapped cell can reach up to its neighbour, though its first word does not.
                space = " " if abs(gap) > 0.1 * self.size or last.depth or each.depth else ""
                text, right = space.join(texts), max(last.right, each.right)
                each = replace(last, text=text, right=right, baseline=self.baseline, size=self.size)
            cells.append(each)
        return cells

    @cached_property
    def text(self) -> str:
        return " ".join(self.texts)

    @property
    def texts(self) -> list[str]:
        """The text of each cell, in the order in which they are read."""
        return [cell.text for cell in self.cells[:: -1 if self.runs_backwards else 1]]

    @cached_property
    def runs_backwards(self) -> bool:
        """Whether the line is written in the other direction than most of its page."""
        text = " ".join(each.text for each in self.fragments)
        if self.main.is_mirrored:
            return not RIGHT_TO_LEFT.search(text) and any(map(str.isalpha, text))
        return right_to_left_share(text) > 0.5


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
    return [*map(Line, rows_of(fragments))]


def rows_of(fragments: Iterable[_Fragment]) -> list[list[_Fragment]]:
    """Returns those that share a baseline, from the top down and from left to right."""
    rows: list[list[_Fragment]] = []
    for each in sorted(fragments, key=attrgetter("baseline")):
        if rows and each.baseline - rows[-1][0].baseline < 0.5 * min(max(each.size, rows[-1][0].size), 1.5 * each.size):
            rows[-1].append(each)
        else:
            rows.append([each])
    return [sorted(row, key=attrgetter("left")) for row in rows]


def are_walled(before: Fragment, after: Fragment) -> bool:
    """Says whether a vertical line runs down the gap between two fragments, and not through either of them."""
    return before.right - 0.15 * after.size <= after.walls[0] <= after.left + 0.15 * after.size


def right_to_left_share(text: str) -> float:
    """Returns the share of a text's words that are written from right to left."""
    words = _WORD.findall(text) if not text.isascii() and RIGHT_TO_LEFT.search(text) else []
    return sum(bool(RIGHT_TO_LEFT.match(word)) for word in words) / max(len(words), 1)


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
        round((below.baseline - above.baseline) / above.size - above.depth, 1)
        for lines in blocks
        for above, below in pairwise(lines)
        if abs(above.size - below.size) < 0.5
    )
    plausible = {pitch: count for pitch, count in pitches.items() if 0.9 <= pitch <= 2.5}
    return min((pitch for pitch, count in plausible.items() if 2 * count >= max(plausible.values())), default=1.2)
