"""Finds what a Markdown file does not show, and its tables. The text itself stays as it is, so offsets fit the file."""

import logging
import re
from collections.abc import Iterator
from typing import Any

import regex

from qajax.documents.document import Document, Row, Span, Table
from qajax.documents.formats.typography import INVISIBLE

log = logging.getLogger(__name__)

_LINE_END = r"\r?\n(?![ \t]*\r?\n)"
"""Matches a line end that does not end a paragraph."""
# Code and escapes are matched only so that what they hold is passed over.
_INLINE = regex.compile(
    rf"""\\.|(?<!`)(?P<ticks>`++)(?:[^`\r\n]++|(?!(?P=ticks)(?!`))`++|{_LINE_END})++(?P=ticks)(?!`)
    |(?P<hidden><!--(?:-?>|(?s:(?:(?!<!--).)*?)-->)
        |(?<!~)~~(?=[^\s~])(?:[^~\r\n]++|~(?!~)|{_LINE_END})++(?<=\S)~~(?!~)
        |(?i:<(?P<tag>del|s|strike|script|style)(?:\s[^<>]*)?>(?s:(?:(?!<(?P=tag)[\s>]).)*?)</(?P=tag)\s*>)
        |(?i:<(?P<tag>div|span|p)\s[^<>]*?(?:\bhidden(?=[\s>])|display:\s*none)[^<>]*>
            (?s:(?:(?!<(?P=tag)[\s>]).)*?)</(?P=tag)\s*>)
        |&shy;|[{INVISIBLE}]+)""",
    regex.VERBOSE,
)
_COMMENT_AS_LINK = re.compile(
    r"""^[ \t>]*\[[^\]\r\n]*\]:[ \t]*(?:\#|<>)(?:[ \t]+(?:\([^\r\n]*\)|\([^()]{0,3000}\)|"[^"]{0,3000}"|'[^\r\n]*'))?"""
    r"[ \t]*(?=\r?$)",
    re.MULTILINE,
)
_COMMENT_BLOCK = re.compile(r"<!--(?:-?>|.*?(?P<end>-->|\Z))", re.DOTALL)
_CELL = regex.compile(r"[ \t]*+(?P<text>(?:[ \t]*+(?:\\.|[^|]))*+)[ \t]*+(?:\||\Z)")
_ROW = re.compile(r"[ \t>]*\|?(?P<cells>[^\r\n]*)")


def markdown_document(text: str, name: str) -> Document:
    """Returns the document with its comments and struck-out text marked as hidden, and its tables' rows listed."""
    from markdown_it import MarkdownIt  # Only Markdown needs this import.

    blocks: Any = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"]).parse(text)
    lines = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]
    hidden: list[Span] = []
    rows: list[Row] = []
    done = 0
    for block in (block for block in blocks if block.map):
        start, end = (lines[line] for line in block.map)
        if block.type in ("fence", "code_block"):
            hidden += _hidden_in(text, done, start)
            done = end
        elif block.type == "html_block" and block.content.lstrip().startswith("<!--"):
            comment: Any = _COMMENT_BLOCK.search(text, start, end)
            hidden.append(comment.span())
            if comment["end"] == "":
                log.warning(f"{name}, line {block.map[0] + 1}: this comment is never closed, and hides what follows.")
        elif block.type == "table_open":
            header, rule, *body = (_cells_of(text, lines[line]) for line in range(*block.map))
            table = Table(header, [cell.span("text") for cell in _CELL.finditer(text, *header)], _CELL)
            rows += [Row(*span, table) for span in (header, *body)]
            hidden += [
                rule,
                *((start - 1, start) for start, _ in (header, rule, *body) if text[start - 1 : start] == "|"),
            ]
    hidden += _hidden_in(text, done, len(text))
    return Document(text, name, is_markdown=True, hidden=_merged(hidden), rows=rows)


def _cells_of(text: str, line_start: int) -> Span:
    row: Any = _ROW.match(text, line_start)
    return row.span("cells")


def _hidden_in(text: str, start: int, end: int) -> Iterator[Span]:
    yield from (match.span() for match in _INLINE.finditer(text, start, end) if match["hidden"])
    yield from (match.span() for match in _COMMENT_AS_LINK.finditer(text, start, end))


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
