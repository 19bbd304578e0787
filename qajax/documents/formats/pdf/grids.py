"""Reads the ruled tables of a PDF that have merged cells, where only the rules say which rows a cell belongs to."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from qajax.documents.formats.pdf.hyphens import Hyphens
from qajax.documents.formats.pdf.lines import Box, Fragment, Line, lines_of
from qajax.documents.formats.pdf.rows import joined
from qajax.documents.formats.tables import Cell, is_number, table_text

_BORDER = 4.0
"""The widest border between two cells, in points. It may be a double line."""
_MOST_LINES = 20
"""The most lines in a cell. A box with more only frames running text."""


def with_merged_cells_read(lines: list[Line], hyphens: Hyphens) -> list[Line]:
    """Returns a page's lines, with one line for each row of a ruled table in which a cell spans rows or columns."""
    fragments = [fragment for line in lines for fragment in line.fragments]
    boxed = defaultdict[Box, list[Fragment]](list)
    for each in fragments:
        if each.cell:
            boxed[each.cell].append(each)
    rows, taken = list[Line](), set[int]()
    for table in (table for band in _touching(boxed, axis=1) for table in _touching(band, axis=0)):
        if written := _rows({box: lines_of(boxed[box]) for box in table}, hyphens):
            rows += written
            taken.update(id(each) for box in table for each in boxed[box])
    if not rows:
        return lines
    return sorted([*rows, *lines_of(each for each in fragments if id(each) not in taken)], key=lambda row: row.baseline)


def _touching(boxes: Iterable[Box], axis: int) -> Iterator[list[Box]]:
    """Yields the groups of boxes that leave no gap from left to right, or from top to bottom if `axis` is 1."""
    group, end = list[Box](), -math.inf
    for box in sorted(boxes, key=lambda box: box[axis]):
        if group and box[axis] > end + _BORDER:
            yield group
            group = []
        group.append(box)
        end = max(end, box[axis + 2])
    if group:
        yield group


def _edges(places: Iterable[float]) -> list[float]:
    edges: list[float] = []
    for place in sorted(places):
        if not edges or place > edges[-1] + _BORDER:
            edges.append(place)
    return edges


def _rows(cells: dict[Box, list[Line]], hyphens: Hyphens) -> list[Line]:
    """Returns a line for each row of a table, or none if it has no merged cell, or its rules do not part every cell."""
    xs, ys = (_edges(box[side] for box in cells for side in sides) for sides in ((0, 2), (1, 3)))
    spans = {
        box: [bisect_right(edges, place) - 1 for edges, place in zip((xs, ys) * 2, box, strict=True)] for box in cells
    }
    is_merged = any(right - left > 1 or bottom - top > 1 for left, top, right, bottom in spans.values())
    is_sparse = (len(xs) - 1) * (len(ys) - 1) > 10 * len(cells)
    if not is_merged or is_sparse or min(len(xs), len(ys)) < 3 or not _are_single_cells(cells):
        return []
    grid: list[list[Cell | None]] = [[Cell("") for _ in xs[1:]] for _ in ys[1:]]
    for box, (left, top, right, bottom) in spans.items():
        places = [(row, column) for row in range(top, bottom) for column in range(left, right)]
        if not places or any(grid[row][column] != Cell("") for row, column in places):
            return []  # Boxes that overlap are a diagram.
        for row, column in places:
            grid[row][column] = None
        text = joined([replace(line.main, text=line.text) for line in cells[box]], 0, hyphens).text
        is_bold = all(line.main.is_bold for line in cells[box])
        grid[top][left] = Cell(text, is_bold=is_bold, columns=right - left, rows=bottom - top)
    texts = [*filter(None, table_text([[*filter(None, row)] for row in grid]).split("\n"))]
    # The rows are spread evenly over the table's height, since its headings take no line of their own.
    first, height = next(iter(cells.values()))[0].main, (ys[-1] - ys[0]) / len(texts)
    model = replace(first, left=xs[0], right=xs[-1], depth=height / first.size - 1)
    lines = [
        Line([replace(model, text=text, baseline=ys[0] + first.size + n * height)]) for n, text in enumerate(texts)
    ]
    return [Line(line.fragments, table=(line, line)) for line in lines]


def _are_single_cells(cells: dict[Box, list[Line]]) -> bool:
    """Says whether each box holds one cell, and not running text, or several rows with no rules between them."""
    lists = Counter(
        (round(box[1]), len(lines))
        for box, lines in cells.items()
        if len(lines) > 1 and all(line.text[0].isupper() or line.text[0].isdigit() for line in lines)
    )
    return max(lists.values(), default=0) < 2 and all(
        len(lines) <= _MOST_LINES and sum(is_number(line.text) for line in lines) < 2 for lines in cells.values()
    )
