"""Puts a page's lines in reading order, from their places, since the order in which they are drawn may be any."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from qajax.documents.formats.pdf.lines import SENTENCE_END, UNSPACED, Fragment, Line, lines_of

_GUTTER = 0.2
"""The narrowest gap between columns, in font sizes."""
_MOST_EDGES, _DEEPEST = 12, 12


def blocks_of(lines: Sequence[Line], depth: int = 0) -> list[list[Line]]:
    """Returns blocks of lines in reading order: each column, and whatever runs across the page above or below them."""
    edges = Counter(round(fragment.left) for line in lines for fragment in line.fragments)
    best: tuple[int, int, float] | None = None
    for edge, count in edges.most_common(_MOST_EDGES if depth < _DEEPEST else 0):
        if count < 2 or edge - min(edges) < 50:
            continue
        for start, end in _runs_beside(lines, edge - 1):
            if (best is None or (end - start, -edge) > (best[1] - best[0], -best[2])) and _are_columns(
                *_split(lines[start:end], edge - 1)
            ):
                best = start, end, edge - 1
    if best is None:
        return [list(lines)] if lines else []
    start, end, gutter = best
    sides = [*map(lines_of, _split(lines[start:end], gutter))]
    if 2 * sum(line.runs_backwards for side in sides for line in side) > sum(map(len, sides)):
        sides.reverse()
    return [block for part in (lines[:start], *sides, lines[end:]) for block in blocks_of(part, depth + 1)]


def _runs_beside(lines: Sequence[Line], edge: float) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each run of lines that leave a gutter free just left of `edge`."""

    def is_clear(index: int) -> bool:
        return not any(
            each.left < edge and each.right > edge + 1 - _GUTTER * min(each.size, 10) for each in lines[index].fragments
        )

    def is_set_off(outer: Line, inner: Line) -> bool:
        return outer.right < edge and abs(outer.baseline - inner.baseline) > 1.8 * inner.size

    for clear, group in groupby(range(len(lines)), is_clear):
        if clear and len(indices := list(group)) > 1:
            start, end = indices[0], indices[-1] + 1
            # The short last line of a paragraph above the columns, or a heading below them, is part of neither.
            if start > 0 and is_set_off(lines[start], lines[start + 1]):
                start += 1
            if end < len(lines) and end - start > 1 and is_set_off(lines[end - 1], lines[end - 2]):
                end -= 1
            yield start, end


def _split(lines: Sequence[Line], edge: float) -> tuple[list[Fragment], list[Fragment]]:
    fragments = [fragment for line in lines for fragment in line.fragments]
    return [each for each in fragments if each.left < edge], [each for each in fragments if each.left >= edge]


def _are_columns(left: Sequence[Fragment], right: Sequence[Fragment]) -> bool:
    """Says whether the text on the two sides of a gutter is read one side after the other, and not row by row."""
    sides = [lines_of(left), lines_of(right)]
    if (fewest := min(map(len, sides))) < 2:
        return False
    if sides[0][-1].baseline <= sides[1][0].baseline or sides[1][-1].baseline <= sides[0][0].baseline:
        return False
    # Only what borders the gutter counts, since there may be further columns.
    texts = [[line.cells[-1].text for line in sides[0]], [line.cells[0].text for line in sides[1]]]
    if 2 * sum(text.endswith(":") for text in texts[0]) > len(texts[0]):
        return False
    words = min(median(len(text.split()) + len(UNSPACED.findall(text)) / 2 for text in side) for side in texts)
    drawn = [
        is_right
        for _, is_right in sorted([*((each.order, False) for each in left), *((each.order, True) for each in right)])
    ]
    switches = sum(one != other for one, other in pairwise(drawn))
    if switches <= 1 + fewest // 8:
        # Tables are nearly always drawn row by row.
        baselines = {round(line.baseline) for line in sides[0]}
        level = sum(round(line.baseline) in baselines for line in sides[1])
        if words >= 3 or (fewest > 2 and level < 0.8 * fewest) or (words >= 2 and len(sides[0]) > 25):
            return True
    if not all(map(_is_filled, ([line.cells[-1] for line in sides[0]], [line.cells[0] for line in sides[1]]))):
        return False
    have_sentences = all(any(SENTENCE_END.search(text) for text in side) for side in texts)
    return words >= 3 and (any if have_sentences else all)(map(_is_prose, texts)) and not _are_paired(*sides)


def _is_filled(lines: Sequence[Fragment]) -> bool:
    """Says whether the lines that end no sentence are mostly of about the full width, as those of a column are."""
    widest = max(line.right - line.left for line in lines)
    are_full = [line.right - line.left > 0.65 * widest for line in lines if not SENTENCE_END.search(line.text)]
    return sum(are_full) >= 0.65 * len(are_full)


def _is_prose(texts: Sequence[str]) -> bool:
    """Says whether lines hold sentences, of which some run on from one line into the next."""
    run_on = sum(
        not SENTENCE_END.search(above)
        and (below[0].islower() or bool(SENTENCE_END.search(below) or UNSPACED.match(below)))
        for above, below in pairwise(texts)
    )
    has_sentences = any(SENTENCE_END.search(text) or ". " in text or ", " in text or "\u3002" in text for text in texts)
    return (has_sentences and 4 * run_on >= len(texts) - 1) or (texts[0][0].isupper() and 2 * run_on >= len(texts))


def _are_paired(left: Sequence[Line], right: Sequence[Line]) -> bool:
    """Says whether every paragraph on the left starts level with one on the right, as the cells of a table do."""

    def starts(lines: Sequence[Line]) -> set[int]:
        pitch = min(below.baseline - above.baseline for above, below in pairwise(lines))
        return {
            round(below.baseline) for above, below in pairwise(lines) if below.baseline - above.baseline > 1.25 * pitch
        }

    return len(starts(left)) >= 2 and starts(left) == starts(right) and len(left) != len(right)
