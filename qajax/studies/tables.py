"""Formats a table as plain text or Markdown. Cells are escaped, so that none acts as markup."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from qajax.files.spreadsheets import Number
from qajax.terminal.text import columns, printable

_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])")


def number(value: float | None, form: str = "{:.2f}") -> str:
    return "" if value is None else Number(form.format(value))


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    """The rows of cells. The first cell of a row is its label, and the rest are aligned right."""
    note: str = ""
    is_text: bool = False
    """Whether the cells are prose, which aligns left and may wrap."""

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]], note: str = "") -> Self:
        """Builds a table from rows that map column names to cells, leaving out the columns that are empty."""
        header = [key for key in dict.fromkeys(key for row in rows for key in row) if any(row.get(key) for row in rows)]
        return cls(title, header, [[row.get(key, "") for key in header] for row in rows], note)


def as_plain_text(table: Table) -> str:
    body = columns([table.header, *table.rows], numeric=range(1, len(table.header)))
    return "\n".join(filter(None, [table.title, body, table.note]))


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split()))


def as_markdown(table: Table) -> str:
    rule = ["---", *["---" if table.is_text else "---:"] * (len(table.header) - 1)]
    header, *rows = ([markdown_text(cell) for cell in row] for row in (table.header, *table.rows))
    body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join(filter(None, [f"## {markdown_text(table.title)}", body, markdown_text(table.note)]))
