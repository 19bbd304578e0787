"""Finds what a Markdown file does not show, and its tables. The text itself stays as it is, so offsets fit the file."""

import html
import re
from dataclasses import replace
from typing import Any

import regex

from qajax.documents.document import Document, Edit, Row, Skipped, Span, Table
from qajax.documents.formats.typography import INVISIBLE, plain, shifted, spelled
from qajax.files.reading import suffix_of

_DEEPEST = 200
"""The parser recurses for each level, of which a quote is one and a list two. This many fit on Python's stack."""
_LINE_END = r"\r?\n(?![ \t]*\r?\n)"
"""Matches a line end that does not end a paragraph."""
_ATTRIBUTE = r"""\s++[\w:-]++(?:\s*+=\s*+(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++))?+"""
_HIDING = r"""\s++(?:hidden(?![\w:-])(?!=["']?until-found)|style\s*=\s*["']?[^"'<>]*?(?<![\w-])display\s*:\s*none)"""
_INLINE_TAGS = "a|abbr|b|big|cite|code|em|font|i|ins|kbd|mark|q|samp|small|span|strong|sub|sup|tt|u|var|wbr"
_BLOCK_TAGS = "blockquote|br|center|d[dlt]|details|div|h[1-6r]|img|li|[ou]l|p|summary|table|tbody|t[dhr]|thead"
# Code and escapes are matched only so that what they hold is passed over.
_INLINE = regex.compile(
    rf"""\\.|(?<!`)(?P<ticks>`++)(?:[^`\r\n]++|(?!(?P=ticks)(?!`))`++|{_LINE_END})++(?P=ticks)(?!`)
    |(?P<hidden><!--(?:-?>|(?s:(?:(?!<!--).)*?)-->)
        |(?<!~)~~(?=[^\s~])(?:[^~\r\n]++|~(?!~)|{_LINE_END})++(?<=\S)~~(?!~)
        |(?i:<(?P<tag>del|s|strike|script|style)(?:\s[^<>]*)?>(?s:(?:(?!<(?P=tag)[\s>]).)*?)</(?P=tag)\s*>)
        |(?i:<(?P<tag>div|span|p)(?:{_ATTRIBUTE})*?{_HIDING}[^<>]*>
            (?s:(?:(?!<(?P=tag)[\s>]).)*?)</(?P=tag)\s*>)
        |&shy;|[{INVISIBLE}]+)
    |(?P<script>\{{/\*(?s:(?:(?!\{{/\*).)*?)\*/\}})
    |(?P<shifts>\ ?(?:<(?P<tag>su[pb])>[^<>\[\]\r\n]{{1,40}}</(?P=tag)>(?:(?:[/\u2044]|&frasl;)(?=<sub>))?)++)
    |(?i:(?P<inline></?(?:{_INLINE_TAGS})(?:{_ATTRIBUTE})*+\s*/?>)|(?P<block></?(?:{_BLOCK_TAGS})(?:{_ATTRIBUTE})*+\s*/?>))
    |(?P<entity>&\#?\w{{1,30}};)""",
    regex.VERBOSE,
)
_SHIFT = re.compile(r"<(su[pb])>(.*?)</\1>")
_COMMENT_AS_LINK = re.compile(
    r"^(?:[ \t>]|[-*+][ \t]|\d{1,9}[.)][ \t])*+\[[^\]\r\n]*\]:[ \t]*(?:\#|<>)"
    r"""(?:[ \t]+(?:\([^\r\n]*\)|\([^()]{0,3000}\)|"[^"]{0,3000}"|'[^\r\n]*'))?"""
    r"[ \t]*(?=\r?$)",
    re.MULTILINE,
)
_COMMENT_BLOCK = re.compile(r"<!--(?:-?>|.*?(?P<end>-->|\Z))", re.DOTALL)
_CELL = regex.compile(r"[ \t]*+(?P<text>(?:[ \t]*+(?:\\.|[^|]))*+)[ \t]*+(?:\||\Z)")
_ITEM_MARKS = re.compile(r"(?:[ \t>]*(?:[-*+]|\d{1,9}[.)])[ \t])*")
_ROW = re.compile(r"[ \t>]*\|?(?P<cells>[^\r\n]*)")


def markdown_document(text: str, name: str) -> Document:
    """Returns the document with its comments and struck-out text marked as hidden, and its tables' rows listed."""
    blocks = _blocks(text)
    lines = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]
    hidden: list[Span] = []
    rows: list[Row] = []
    prose: list[Span] = []
    skipped: list[Skipped] = []
    if deep := next((block for block in blocks if block.type == "too_deep"), None):
        cause = (
            f"Line {deep.map[0] + 1} is inside too many lists or quotes, so code and tables there are read as prose."
        )
        skipped.append(Skipped(name, None, cause))
    done = 0
    for block in (block for block in blocks if block.map):
        start, end = (lines[line] for line in block.map)
        if block.type in ("fence", "code_block"):
            prose.append((done, start))
            done = end
        elif block.type == "html_block" and block.content.lstrip().startswith("<!--"):
            comment: Any = _COMMENT_BLOCK.search(text, start, end)
            hidden.append(comment.span())
            if comment["end"] == "":
                cause = f"The comment on line {block.map[0] + 1} is never closed, and hides what follows."
                skipped.append(Skipped(name, None, cause))
        elif block.type == "table_open":
            marks: Any = _ITEM_MARKS.match(text, start)  # The table may start on the line of a list's item.
            starts = [marks.end() if block.level else start, *lines[block.map[0] + 1 : block.map[1]]]
            header, rule, *body = (_cells_of(text, each) for each in starts)
            table = Table(header, [cell.span("text") for cell in _CELL.finditer(text, *header)], _CELL)
            rows += [Row(*span, table) for span in (header, *body)]
            hidden += [
                rule,
                *((start - 1, start) for start, _ in (header, rule, *body) if text[start - 1 : start] == "|"),
            ]
    is_mdx, edits = suffix_of(name) == ".mdx", list[Edit]()
    for start, end in [*prose, (done, len(text))]:
        hidden += (match.span() for match in _COMMENT_AS_LINK.finditer(text, start, end))
        for match in _INLINE.finditer(text, start, end):
            if match["hidden"] or (match["script"] and is_mdx):
                hidden.append(match.span())
            elif edit := _edit(match):
                edits.append(edit)
    document = Document(text, name, is_markdown=True, hidden=_merged(hidden), rows=rows, skipped=skipped)
    return replace(document, edits=[edit for edit in edits if not document.hidden_between(edit.start, edit.end)])


def _blocks(text: str) -> list[Any]:
    from markdown_it import MarkdownIt  # Only Markdown needs this import.

    # At its own limit the parser would pass over the rest of the file, so `_too_deep` stops it short of that.
    parser = MarkdownIt("commonmark", {"maxNesting": _DEEPEST + 3}).enable("table").disable(["inline", "text_join"])
    parser.block.ruler.before("table", "too_deep", _too_deep)
    return parser.parse(text)


def _too_deep(state: Any, line: int, _end: int, _silent: bool) -> bool:
    """A rule for the parser that takes a line as it stands if it is nested too deeply, and leaves any other."""
    if state.level <= _DEEPEST:
        return False
    state.line = line + 1
    state.push("too_deep", "", 0).map = [line, state.line]
    return True


def _cells_of(text: str, line_start: int) -> Span:
    row: Any = _ROW.match(text, line_start)
    return row.span("cells")


def _edit(match: Any) -> Edit | None:
    """Returns how a tag or an entity reads, or None for any other match."""
    start, end = match.span()
    if match["shifts"]:
        before = html.unescape(re.sub(r"<[^<>]*>|(?<=\w)[*_]+\Z", "", match.string[max(start - 40, 0) : start]))
        text = spelled(before + _SHIFT.sub(lambda each: shifted(each[1], each[2]), html.unescape(match[0])))
        return Edit(start, end, text[len(before) :])
    if match["inline"]:
        # Raised text with markup in it is the link to a footnote.
        return Edit(start, end, {"<sup": " [", "</sup": "]"}.get(re.split(r"[\s>]", match[0])[0], ""))
    if match["block"]:
        return Edit(start, end, " ")
    return Edit(start, end, plain(html.unescape(match[0]))) if match["entity"] else None


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
