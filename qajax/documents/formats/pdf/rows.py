"""Finds the tables among a PDF's lines, and puts each row on one line with its headings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from qajax.documents.formats.pdf.hyphens import Hyphens
from qajax.documents.formats.pdf.lines import Fragment, Line
from qajax.documents.formats.tables import Cell, are_names, looks_like_headings, table_text

_WIDEST_PITCH = 1.45
"""The greatest distance between the lines of one cell, in font sizes."""


def with_rows_labelled(lines: Sequence[Line], hyphens: Hyphens) -> list[Line]:
    """Returns a block's lines, with wrapped cells joined to their rows, and cells labelled where headings are clear."""
    rows, result, start = _unwrapped(lines, hyphens), list[Line](), 0
    while start < len(rows):
        header, grid = rows[start], list[list[str]]()
        while len(header.cells) > 1 and (end := start + 1 + len(grid)) < len(rows):
            is_near = rows[end].baseline - rows[end - 1].baseline < (3 + rows[end - 1].depth) * header.size
            if not (is_near and (texts := _under(header.cells, rows[end].cells))):
                break
            grid.append(texts)
        if grid and _has_headings(header, rows[start + 1], grid):
            names = [Cell(text, is_heading=True) for text in ["", *(cell.text for cell in header.cells)]]
            for row, texts in zip(rows[start + 1 :], grid, strict=False):
                text = table_text([names, [*map(Cell, texts)]]).rpartition("\n")[2]
                result.append(
                    Line([replace(row.main, text=text, left=row.left, right=row.right)], row.depth, is_row=True)
                )
            start += 1 + len(grid)
        else:
            result.append(header)
            start += 1
    return result


def _has_headings(header: Line, first: Line, grid: Sequence[Sequence[str]]) -> bool:
    names = [cell.text for cell in header.cells]
    if not all(
        any(row[column + 1] for row in grid) and any(map(str.isalnum, name)) for column, name in enumerate(names)
    ):
        return False
    is_marked = all(cell.is_bold for cell in header.cells) and not all(cell.is_bold for cell in first.cells)
    is_contents = len(names) == 2 and any(". . ." in text or "..." in text for row in grid for text in row)
    return not is_contents and (
        (is_marked and are_names(names)) or looks_like_headings(names, [row[1:] for row in grid])
    )


def _under(headings: Sequence[Fragment], cells: Sequence[Fragment]) -> list[str] | None:
    """Returns the text left of the first heading and then under each heading, or None if the cells do not fit them."""
    texts = [""] * (len(headings) + 1)
    for cell in cells:
        over = [index for index, each in enumerate(headings, start=1) if _overlap(each, cell)]
        if not over and len(cells) == len(headings):
            over = [cells.index(cell) + 1]  # Numbers may be set to the right, under a heading that is set to the left.
        column = over[0] if len(over) == 1 else 0 if cell.right < headings[0].left else None
        if column is None or texts[column]:
            return None
        texts[column] = cell.text
    return texts if len(cells) > 1 else None


def _overlap(one: Fragment, other: Fragment) -> bool:
    return one.left < other.right and other.left < one.right


def _unwrapped(lines: Sequence[Line], hyphens: Hyphens) -> list[Line]:
    """Returns the lines, with each row that has wrapped cells made into one.

    The order of drawing tells which lines belong together, since a cell is drawn whole before the next one is.
    """
    drawn = sorted((cell for line in lines for cell in line.cells), key=lambda cell: cell.order)
    rows, taken, free, index = list[Line](), set[int](), 0, 0
    while index < len(drawn) - 1:
        stacks = _row_at(drawn, index, free)
        index += sum(map(len, stacks[1:])) + 1
        if len(stacks) == 1:
            continue
        free, parts = index, [part for stack in stacks for part in stack]
        top, bottom = min(part.baseline for part in parts), max(part.baseline for part in parts)
        if bottom - top > parts[0].size / 2 and not _are_whole_columns(stacks):
            rows.append(Line([_joined(stack, top, hyphens) for stack in stacks], (bottom - top) / parts[0].size))
            taken.update(map(id, parts))
    for line in lines:
        if cells := [cell for cell in line.cells if id(cell) not in taken]:
            rows.append(line if len(cells) == len(line.cells) else Line(cells))
    return sorted(rows, key=lambda row: row.baseline)


def _row_at(drawn: Sequence[Fragment], index: int, free: int) -> list[list[Fragment]]:
    """Returns the lines of each cell of the row whose first cell ends with `drawn[index]` and starts from `free` on."""
    stacks = [[drawn[index]]]
    for part in islice(drawn, index + 1, None):
        last, top = stacks[-1][-1], stacks[-1][0].baseline
        if (
            part.left > max(each.right for each in stacks[-1])
            and top - 8 * part.size < part.baseline < last.baseline + part.size
        ):
            stacks.append([part])
        elif len(stacks) > 1 and _is_under(last, part) and part.left > max(each.right for each in stacks[-2]):
            stacks[-1].append(part)
        else:
            break
    if len(stacks) > 1:
        second = stacks[1][0]
        for part in reversed(drawn[free:index]):
            is_below_top = stacks[0][0].baseline > second.baseline + second.size / 3
            if not (is_below_top and _is_under(part, stacks[0][0]) and part.right < second.left):
                break
            stacks[0].insert(0, part)
        if stacks[0][0].baseline > max(stack[-1].baseline for stack in stacks[1:]) + second.size:
            return [[drawn[index]]]  # The cells do not stand beside each other.
    return stacks


def _is_under(above: Fragment, below: Fragment) -> bool:
    is_next_line = 0.5 < (below.baseline - above.baseline) / above.size < _WIDEST_PITCH
    return is_next_line and _overlap(above, below) and abs(above.size - below.size) < 1.5


def _are_whole_columns(stacks: Sequence[Sequence[Fragment]]) -> bool:
    """Says whether these are no cells of one row, but the columns of a table that is drawn column by column."""
    count = len(stacks[0])
    is_even = count > 1 and all(abs(len(stack) - count) <= (count > 3) for stack in stacks)
    return is_even and (count > 2 or not all(stack[1].text[0].islower() for stack in stacks))


def _joined(stack: Sequence[Fragment], baseline: float, hyphens: Hyphens) -> Fragment:
    text = stack[0].text
    for part in stack[1:]:
        joint = hyphens.joint(text, part.text)
        text = f"{text} {part.text}" if joint is None else text[:-1] + joint + part.text
    left, right = min(part.left for part in stack), max(part.right for part in stack)
    return replace(stack[0], text=text, left=left, right=right, baseline=baseline)
