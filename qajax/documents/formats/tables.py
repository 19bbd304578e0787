"""Writes a table as text in which every cell stands beside its headings, so that any passage of it can be read."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ROWS_SAMPLED, MANY_ROWS = 50, 10
"""How many rows of a file or a sheet are looked at, and how many are evidence enough that the first has headings."""

_WIDEST, _LONGEST_HEADING, _LONGEST_PLAIN_CELL, _MOST_HEADING_ROWS = 200, 80, 300, 4
_MOST_HEADINGS_JOINED = 7
_NUMBER = re.compile(r"\W{0,3}\d[\d\W]*(?:[^\W\d]{1,4}\W?)?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/\u2013]\d{2,4})?")
_USUAL_HEADING = re.compile(
    r"(?i)(?:\w+_)?(?:(?:\w+ )?name|title|type|kind|id|code|date|time|role|job|status|category|description.*"
    r"|meaning|notes?|comments?|details|question|answer|value|default|price|cost|amount|address|town|city|country"
    r"|location|e-?mail|phone|department|product|item|url|action|command|option|function)"
)


class Cell(NamedTuple):
    text: str
    is_heading: bool = False
    """Whether the file marks the cell as a heading."""
    is_bold: bool = False
    columns: int = 1
    rows: int = 1


def table_text(rows: Sequence[Sequence[Cell]], is_layout: bool = False) -> str:
    """Returns a line for each row, such as "Plan: Basic, Price: £5."

    A table that only lays out a page has no headings to repeat, and each of its cells becomes a paragraph.
    """
    cells = [cell for row in rows for cell in row if cell.text]
    # A few very long rows among many short ones would take vastly more memory as a grid than they do in the file.
    is_ragged = len(rows) * max(map(len, rows), default=0) > _WIDEST * sum(map(len, rows))
    grid = [] if is_layout or is_ragged else [row for row in _grid(rows) if any(cell.text for cell in row)]
    titles = []
    while len(grid) > 1 and _is_title(grid[0]):
        titles.append(grid.pop(0)[0].text)
    depth = _heading_rows(grid)
    is_prose = not depth and any(len(cell.text) > _LONGEST_PLAIN_CELL for cell in cells)
    if is_prose or max(map(len, grid), default=0) < 2:
        return "\n\n".join(cell.text for cell in cells)
    headings = [
        " ".join(dict.fromkeys(_one_line(row[column].text) for row in grid[:depth] if row[column].text))
        for column in range(len(grid[0]))
    ]
    lines, used, section = [], set[str](), ""
    for row in grid[depth:]:
        if _is_title(row):
            lines.append(_one_line(row[0].text))
            section = f"{lines[-1]}: " if len(lines[-1]) <= _LONGEST_HEADING else ""
        else:
            lines.append(section + _row_text(row, headings))
            used.update(heading for heading, cell in zip(headings, row, strict=True) if cell.text)
    # The heading of an empty column stands beside no cell, and would be lost.
    unused = ", ".join(heading for heading in dict.fromkeys(headings) if heading and heading not in used)
    return "\n".join(filter(None, [*titles, unused, *lines]))


def looks_like_headings(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Says whether an unmarked first row holds headings: one stands over numbers, or is a word such as "Name"."""
    # In a row of labels and values, every other cell is such a word.
    has_usual = any(map(_USUAL_HEADING.fullmatch, first[1 :: 1 if len(first) % 2 else 2]))
    has_numbers = any(
        2 * sum(is_number(row[column]) for row in below if column < len(row)) > len(below)
        for column in range(len(first))
    )
    return (has_usual or has_numbers) and may_be_headings(first, below)


def may_be_headings(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Says whether a first row has names that are repeated neither beside them nor under them, as values are."""
    names = [name for name in first if name]
    recurs = any(name and name == text for row in below if row != first for name, text in zip(first, row, strict=False))
    return are_names(first) and len(set(names)) == len(names) and not recurs


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def are_names(texts: Sequence[str]) -> bool:
    """Says whether a row could hold headings: short texts that are no numbers, of which only the first may be empty."""
    return all(texts[1:]) and not any(
        len(text) > _LONGEST_HEADING or text.endswith(":") or (is_number(text) and not _YEAR.fullmatch(text))
        for text in texts
    )


def _grid(rows: Sequence[Sequence[Cell]]) -> list[list[Cell]]:
    """Returns rows of equal length, in which a cell that spans several places stands in each of them."""
    grid: list[dict[int, Cell]] = []
    spanning: dict[int, tuple[Cell, int]] = {}
    for number, row in enumerate(rows):
        spanning = {column: (cell, end) for column, (cell, end) in spanning.items() if end > number}
        # A long cell is given once, since repeating it would swell the text without naming anything.
        places = {
            column: cell if len(cell.text) <= _LONGEST_PLAIN_CELL else Cell("")
            for column, (cell, _) in spanning.items()
        }
        column = 0
        for cell in row:
            while column in places:
                column += 1
            for _ in range(max(min(cell.columns, _WIDEST - column), 1)):
                places[column] = cell
                if column < _WIDEST:  # Cells that each reach to the last row would push every row further right.
                    spanning[column] = cell, number + cell.rows
                column += 1
        grid.append(places)
    width = max((max(places, default=-1) + 1 for places in grid), default=0)
    return [[places.get(column) or Cell("") for column in range(width)] for places in grid]


def _is_title(row: Sequence[Cell]) -> bool:
    return row[0].columns > 1 and all(cell is row[0] for cell in row)


def _labels(row: Sequence[Cell]) -> list[bool]:
    return [cell.is_heading or cell.is_bold for cell in row]


def _heading_rows(grid: Sequence[Sequence[Cell]]) -> int:
    """Returns the number of rows at the top that hold the columns' headings."""

    def is_marked(row: Sequence[Cell]) -> bool:
        filled = [cell for cell in row[1:] if cell.text]
        are_marked = all(cell.is_heading or cell.is_bold for cell in filled)
        return bool(filled) and are_marked and all(len(cell.text) <= _LONGEST_PLAIN_CELL for cell in row)

    def has_groups(row: Sequence[Cell]) -> bool:
        return any(cell.columns > 1 or cell.rows > 1 for cell in row)

    if len(grid) < 2:
        return 0
    top = grid[0]
    if not is_marked(top):
        if len(top) == 2 or (any(_labels(top)) and _labels(top) == _labels(grid[1])):
            return 0  # The table pairs labels with values, or its headings are those of the rows.
        columns = [column for column, cell in enumerate(top) if not column or cell is not top[column - 1]]
        first, *below = ([row[column].text for column in columns] for row in grid)
        if not looks_like_headings(first, below):
            return 0
    elif not any(cell.is_heading for cell in top) and all(_labels(row) == _labels(top) for row in grid):
        return 0  # What is bold in the first row is bold in every row.
    depth = 1
    while depth < min(len(grid) - 1, _MOST_HEADING_ROWS) and not _is_title(row := grid[depth]):
        is_subheading = has_groups(grid[depth - 1]) and (is_marked(row) or are_names([cell.text for cell in row]))
        if not (is_subheading or all(cell.is_heading for cell in row)):
            break
        depth += 1
    return depth


def _row_text(row: Sequence[Cell], headings: Sequence[str]) -> str:
    names: dict[int, list[str]] = {}
    for cell, heading in zip(row, headings, strict=True):
        names.setdefault(id(cell), []).append(heading)
    cells = [cell for cell in {id(cell): cell for cell in row}.values() if cell.text]
    pairs = [(_name_of_span(names[id(cell)]), _one_line(cell.text)) for cell in cells]
    if not any(headings) and (len(cells) == 2 or _labels(cells) == [True, False] * (len(cells) // 2)):
        pairs = [(label, value) for (_, label), (_, value) in zip(pairs[::2], pairs[1::2], strict=True)]
    text = ", ".join(f"{name.removesuffix(':')}: {value}" if name else value for name, value in pairs)
    return text if text.endswith((".", "!", "?", "\u3002")) else f"{text}."


def _name_of_span(headings: Sequence[str]) -> str:
    distinct = [*filter(None, dict.fromkeys(headings))]
    return " and ".join(distinct) if len(distinct) <= _MOST_HEADINGS_JOINED else f"{distinct[0]} to {distinct[-1]}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
