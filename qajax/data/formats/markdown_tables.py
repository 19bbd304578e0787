"""Reads records from Markdown tables, as chat assistants and wikis write them."""

import io
import re
from collections.abc import Iterator

from qajax.data.formats.tables import Header, Record, records_of

_RULE = re.compile(r"\s*:?-+:?\s*")
_BAR = re.compile(r"(?<!\\)\|")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_OTHER_BLOCKS = ("```", "~~~", "#")


def is_markdown(text: str, header: Header) -> bool:
    return header.delimiter == "|" and header.line > 0 and _is_rule(_lines(text)[header.line])


def markdown_records(text: str, header: Header) -> Iterator[Record]:
    """Yields a record for each table row. Prose is skipped, and each table is read with its own header."""
    lines, is_in_table = _lines(text), False
    for index in range(header.line - 1, len(lines) - 1):
        line = lines[index]
        if _BAR.search(line) and _is_rule(lines[index + 1]) and not _is_rule(line):
            names = _cells(line)
            header, is_in_table = header._replace(names=names, needed=names, id_column=None), True
        elif not line or (line.startswith(_OTHER_BLOCKS) and not _BAR.search(line)):
            is_in_table = False
        elif (is_in_table or _BAR.search(line)) and not _is_rule(line) and any(header.names):
            yield from records_of(_cells(line), header, Record(f"line {index + 1}"), "a backslash before it")


def _lines(text: str) -> list[str]:
    """Returns the stripped lines and then a blank one, so that every line of the text has a next line."""
    return [*(line.strip() for line in io.StringIO(text, newline=None)), ""]


def _is_rule(line: str) -> bool:
    """Says whether `line` is the row of dashes under a table's header, such as `|---|---|`."""
    return "|" in line and all(map(_RULE.fullmatch, _cells(line)))


def _cells(line: str) -> list[str]:
    cells = _BAR.split(line.removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [_LINE_BREAK.sub("\n", cell.strip()).replace("\\|", "|") for cell in cells]
