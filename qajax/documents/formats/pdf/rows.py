"""Finds the tables among a PDF's lines, and puts each row on one line with its headings."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from qajax.documents.formats.pdf.hyphens import Hyphens
from qajax.documents.formats.pdf.lines import Fragment, Line
from qajax.documents.formats.tables import Cell, are_names, is_number, looks_like_headings, table_text

_WIDEST_PITCH, _DOUBLE_PITCH = 1.45, 2.1
"""The greatest distance between the lines of one cell, in font sizes, and between those of a phrase that runs on."""
_TALLEST, _MOST_BESIDE = 12, 60
"""The farthest that a cell is set below the top of its row, in font sizes, and the most cells beside a merged one."""
_SAMPLE = 60
"""The most rows by which a table is judged, since each row in turn is tried as its headings."""
_LONGEST_LABEL = 4
"""The most words in a label that stands beside its value."""
_CLAUSE = re.compile(r"(?i:article|section|clause|part) \S+|\(?(?:[A-Za-z]|[IVXivx]+)[.)]")
"""Matches the label that hangs beside the title of a contract's clause."""


def with_rows_labelled(lines: Sequence[Line], hyphens: Hyphens, previous: Line | None = None) -> list[Line]:
    """Returns a block's lines, with wrapped cells joined to their rows, and cells labelled where headings are clear.

    `previous` is the last line of the page before, whose table the block may go on with.
    """
    rows, result = _unwrapped(lines, hyphens), list[Line]()
    if previous and previous.table and _goes_on(*previous.table, rows):
        result += _labelled(previous.table[0], rows, _grid(previous.table[0], rows, 0))
    start = len(result)
    while start < len(rows):
        header = rows[start]
        may_start = len(header.cells) == 2 or are_names([cell.text for cell in header.cells])
        grid = _grid(header, rows[start : start + _SAMPLE], 1) if may_start else []
        below = rows[start + 1 : start + 1 + len(grid)]
        if grid and _has_headings(header, below[0], grid):
            grid = _grid(header, rows, start + 1)
            result += _labelled(header, rows[start + 1 : start + 1 + len(grid)], grid)
        elif grid and _are_labels_and_values([header, *below]):
            result += [_written(row, header=None, texts=[cell.text for cell in row.cells]) for row in (header, *below)]
        else:
            result.append(header)
            grid = []
        start += 1 + len(grid)
    return result


def _grid(header: Line, rows: Sequence[Line], start: int) -> list[list[str]]:
    """Returns the texts under `header`'s cells, for each row from `start` on that is part of its table."""
    grid: list[list[str]] = []
    while len(header.cells) > 1 and (end := start + len(grid)) < len(rows):
        is_near = not end or rows[end].baseline - rows[end - 1].baseline < (3 + rows[end - 1].depth) * header.size
        if not (is_near and (texts := _under(header.cells, rows[end].cells))):
            break
        grid.append(texts)
    return grid


def _goes_on(header: Line, last: Line, rows: Sequence[Line]) -> bool:
    """Says whether `rows` start with more rows of the table that has `header` and so far ends with `last`."""
    first, grid = rows[0], _grid(rows[0], rows, 1)
    if header is last or first.text == header.text or (grid and _has_headings(first, rows[1], grid)):
        return False
    are_in_line = all(any(_overlap(cell, each) for each in (*header.cells, *last.cells)) for cell in first.cells)
    return are_in_line and abs(first.size - last.size) < 0.5 and 2 * len(first.cells) > len(header.cells)


def _labelled(header: Line, rows: Sequence[Line], grid: Sequence[Sequence[str]]) -> list[Line]:
    return [_written(row, header, texts) for row, texts in zip(rows, grid, strict=False)]


def _written(row: Line, header: Line | None, texts: Sequence[str]) -> Line:
    """Returns a row as one sentence. A row that has no `header` is its own."""
    names = [Cell(""), *(Cell(cell.text, is_heading=True) for cell in header.cells)] if header else []
    text = table_text([names, [*map(Cell, texts)]]).rpartition("\n")[2]
    return Line([replace(row.main, text=text, left=row.left, right=row.right, depth=row.depth)], (header or row, row))


def _has_headings(header: Line, first: Line, grid: Sequence[Sequence[str]]) -> bool:
    names = [cell.text for cell in header.cells]
    if not all(
        any(row[column + 1] for row in grid) and any(map(str.isalnum, name)) for column, name in enumerate(names)
    ):
        return False
    bold, bold_below = ([cell.is_bold for cell in line.cells] for line in (header, first))
    if all(bold) and not all(bold_below):
        is_contents = any(". . ." in text or "..." in text for row in grid for text in row)
        return are_names(names) and not (len(names) == 2 and (is_contents or _CLAUSE.fullmatch(names[0])))
    are_labels_bold = any(bold) and not all(bold) and bold == bold_below
    return len(names) > 2 and not are_labels_bold and looks_like_headings(names, [row[1:] for row in grid])


def _are_labels_and_values(rows: Sequence[Line]) -> bool:
    """Says whether rows are short labels beside values. Without numbers they could as well be code and its comments."""
    labels = [row.cells[0].text for row in rows]
    return (
        all(len(row.cells) == 2 for row in rows)
        and all(label[0].isalpha() and len(label) > 2 and len(label.split()) <= _LONGEST_LABEL for label in labels)
        and 2 * sum(is_number(row.cells[1].text) for row in rows) >= len(rows)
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
            rows.append(Line([joined(stack, top, hyphens) for stack in stacks]))
            taken.update(map(id, parts))
    for line in lines:
        if cells := [cell for cell in line.cells if id(cell) not in taken]:
            rows.append(line if len(cells) == len(line.cells) else Line(cells))
    return sorted(rows, key=lambda row: row.baseline)


def _row_at(drawn: Sequence[Fragment], index: int, free: int) -> list[list[Fragment]]:
    """Returns the lines of each cell of the row whose first cell ends with `drawn[index]` and starts from `free` on."""
    stacks = [[drawn[index]]]
    for position in range(index + 1, len(drawn)):
        part, last, top = drawn[position], stacks[-1][-1], stacks[-1][0].baseline
        if (
            part.left > max(each.right for each in stacks[-1])
            and top - _TALLEST * part.size < part.baseline
            and (part.baseline < last.baseline + part.size or _is_merged_into(stacks, drawn, position))
        ):
            stacks.append([part])
        elif len(stacks) > 1 and _is_under(last, part) and part.left > max(each.right for each in stacks[-2]):
            stacks[-1].append(part)
        else:
            break
    if len(stacks) > 1:
        second = stacks[1][0]
        for part in map(drawn.__getitem__, reversed(range(free, index))):
            is_below_top = stacks[0][0].baseline > second.baseline + second.size / 3
            if not (is_below_top and _is_under(part, stacks[0][0]) and part.right < second.left):
                break
            stacks[0].insert(0, part)
        is_lower = stacks[0][0].baseline > max(stack[-1].baseline for stack in stacks[1:]) + second.size
        if is_lower and not _spans_rows(drawn, index + 1 - len(stacks[0]), second):
            return [[drawn[index]]]  # The cells do not stand beside each other.
    return stacks


def _is_merged_into(stacks: Sequence[Sequence[Fragment]], drawn: Sequence[Fragment], index: int) -> bool:
    """Says whether a row goes on with a merged cell. It needs two others, or a centred heading would pass for one."""
    first = stacks[0][0]
    has_more = any(
        each.left > drawn[index].right and each.baseline == first.baseline for each in drawn[index : index + 9]
    )
    return (len(stacks) > 1 or has_more) and _spans_rows(drawn, index, first)


def _spans_rows(drawn: Sequence[Fragment], index: int, neighbour: Fragment) -> bool:
    """Says whether the cell that starts with `drawn[index]` is set at the middle or foot of several rows.

    Such a cell is drawn with the first of them, which `neighbour` is in. The last is then in line with `neighbour`.
    """
    cell, later = drawn[index], drawn[index + 1 : index + _MOST_BESIDE]
    earlier, last = drawn[max(index - _MOST_BESIDE, 0) : index], cell
    if any(_overlap(each, cell) and each.baseline > neighbour.baseline - cell.size / 2 for each in earlier):
        return False  # It ends a column that is drawn whole.
    while later and _is_under(last, later[0]):
        last, later = later[0], later[1:]
    levels = (last.baseline, cell.baseline + last.baseline - neighbour.baseline)
    return any(
        min(abs(each.baseline - level) for level in levels) < 0.4 * cell.size
        and min(abs(each.left - neighbour.left), abs(each.right - neighbour.right)) < 1
        for each in takewhile(lambda each: not _overlap(each, cell), later)
    )


def _is_under(above: Fragment, below: Fragment) -> bool:
    runs_on = below.text[0].islower() and " " in above.text and abs(above.left - below.left) < 1
    is_next_line = 0.5 < (below.baseline - above.baseline) / above.size < (_DOUBLE_PITCH if runs_on else _WIDEST_PITCH)
    return is_next_line and _overlap(above, below) and abs(above.size - below.size) < 1.5


def _are_whole_columns(stacks: Sequence[Sequence[Fragment]]) -> bool:
    """Says whether these are no cells of one row, but the columns of a table that is drawn column by column."""
    count = len(stacks[0])
    is_even = count > 1 and all(abs(len(stack) - count) <= (count > 3) for stack in stacks)
    return is_even and (count > 2 or not all(stack[1].text[0].islower() for stack in stacks))


def joined(stack: Sequence[Fragment], baseline: float, hyphens: Hyphens) -> Fragment:
    """Returns the lines of a wrapped cell as one fragment, on the baseline of its row."""
    text = stack[0].text
    for part in stack[1:]:
        joint = hyphens.joint(text, part.text)
        text = f"{text} {part.text}" if joint is None else text[:-1] + joint + part.text
    left, right = min(part.left for part in stack), max(part.right for part in stack)
    depth = (stack[-1].baseline - baseline) / stack[0].size
    return replace(stack[0], text=text, left=left, right=right, baseline=baseline, depth=depth)
