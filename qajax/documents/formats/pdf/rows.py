"""Finds the tables among a PDF's lines, and puts each row on one line with its headings."""

from collections.abc import Sequence
from dataclasses import replace

from qajax.documents.formats.pdf.hyphens import Hyphens
from qajax.documents.formats.pdf.lines import Fragment, Line
from qajax.documents.formats.tables import Cell, are_names, looks_like_headings, table_text


def with_rows_labelled(lines: Sequence[Line], hyphens: Hyphens) -> list[Line]:
    """Returns a block's lines, with wrapped cells joined to their rows, and cells labelled where headings are clear."""
    rows, result, start = _unwrapped(lines, hyphens), list[Line](), 0
    while start < len(rows):
        header, grid = rows[start], []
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
    """Returns the lines with the later lines of each wrapped cell joined to its first."""
    rows: list[Line] = []
    for line in lines:
        if rows and (cells := _continued(rows[-1], line, hyphens)):
            rows[-1] = Line(cells, depth=(line.baseline - rows[-1].baseline) / line.size)
        else:
            rows.append(line)
    return rows


def _continued(row: Line, line: Line, hyphens: Hyphens) -> list[Fragment] | None:
    """Returns the cells of `row` with `line` added to them, or None if the line does not continue them."""
    is_close = (line.baseline - row.baseline) / line.size - row.depth < 1.35 and abs(line.size - row.size) < 1
    if len(row.cells) < 2 or not is_close or len(row.cells[0].text) < 2:
        return None
    cells, last_drawn = list(row.cells), max(cell.order for cell in row.cells)
    # A cell is drawn whole before the next one is. Otherwise only a gap in the first column shows that a row goes on.
    is_drawn_within = line.cells[0].order < last_drawn and (len(line.cells) < len(cells) or line.text[0].islower())
    if not (is_drawn_within or (len(line.cells) == 1 and _overlap(cells[-1], line.cells[0]))):
        return None
    for each in line.cells:
        over = [index for index, cell in enumerate(row.cells) if _overlap(cell, each)]
        if len(over) != 1:
            return None
        above = cells[over[0]].text
        joint = hyphens.joint(above, each.text)
        text = f"{above} {each.text}" if joint is None else above[:-1] + joint + each.text
        cells[over[0]] = replace(cells[over[0]], text=text)
    return cells
