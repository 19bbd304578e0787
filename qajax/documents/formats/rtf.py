"""Extracts the text of an RTF file.

striprtf decodes the characters, but knows nothing of formatting, tables or footnotes. So a first pass writes those into
the text as marks, which come through striprtf unchanged and are then turned into HTML.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from qajax.documents.formats.html import html_text
from qajax.documents.formats.typography import SYMBOL_FONT, is_shift
from qajax.errors import QajaxError, first_line

# These are noncharacters, which Unicode reserves for a program's own use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARK = re.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}")
_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}]+", re.DOTALL)
_NAMES_CHARSET = re.compile(r"[^;]{0,300}\\fcharset")
_SYMBOL_FONTS = re.compile(r"\\f(\d+)(?:\s*+\\(?!f\d)[a-z]++\d*+|\s*+\{[^{}]*+\})*+\s*+Symbol\s*[;{]")
_SYMBOL_FIELD = re.compile(
    r'\{\\\*\\fldinst ?SYMBOL (\d{1,3}) \\\\f "Symbol"[^{}]*\}\s*\{\\fldrslt(?:\\[a-z]++\d*+ ?)*+\}'
)
_HIGH_BYTE = re.compile(r"[\x80-\xff]")
_UNSEEN = {"v", "deleted", "strike", "striked"}
_MARGINS = {place + pages for place in ("header", "footer") for pages in ("", "f", "l", "r")}
_NOTES = {"footnote", "shptxt", "dptxbxtext", *_MARGINS}
_TAGS = {"super": "sup", "sub": "sub", "b": "b"}


@dataclass(frozen=True)
class _Group:
    """The state of a group in braces, which ends with the group."""

    output: list[str]
    formats: frozenset[str] = frozenset()
    is_in_table: bool = False
    rise: int = 0
    """How far the text is above the baseline, in half points."""

    def mark(self) -> str:
        tag = "unseen" if self.formats & _UNSEEN else next((_TAGS[each] for each in _TAGS if each in self.formats), "")
        return _mark(f"format {int(self.is_in_table)} {tag} {self.rise}")


@dataclass
class _Table:
    rows: list[list[str]] = field(default_factory=list)
    edges: list[list[int]] = field(default_factory=list)
    """The right edge of each row's cells. It is negative for a cell that is merged with the one above."""

    def markup(self) -> str:
        grid, lines = sorted({abs(edge) for row in self.edges for edge in row}), []
        above: dict[int, str] = {}
        for cells, edges in zip(self.rows, self.edges, strict=True):
            lines.append("<tr>")
            column = 0
            for text, edge in zip(cells, [*edges, *[0] * len(cells)], strict=False):
                width = max(grid.index(abs(edge)) + 1 - column, 1) if edge else 1
                above[column] = above.get(column, "") if edge < 0 else text
                lines.append(f"<td colspan={width}>{above[column]}")
                column += width
        return f"<table>{''.join(lines)}</table>" if lines else ""


def rtf_text(content: bytes, name: str) -> str:
    """Returns the body, and then the footnotes, text boxes, headers and footers."""
    from striprtf.striprtf import rtf_to_text  # Only RTF files need this import.

    try:
        text = rtf_to_text(_with_marks(content.decode("latin-1")), errors="replace")
        # RTF spells a character beyond U+FFFF as two halves.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise QajaxError(f"{name}: the RTF file is damaged: {first_line(error)}.") from None
    return html_text("".join(_markup(text)))


def _mark(meaning: str) -> str:
    # The empty group ends whatever came before, so that the mark is not taken for part of a control word or escape.
    return f"{{}}{_OPEN}{meaning}{_CLOSE}"


def _with_marks(source: str) -> str:
    """Returns the RTF with marks for formatting and tables, and with the notes moved to the end of the body."""
    source = _SYMBOL_FIELD.sub(lambda found: rf"{{\uc0\u{ord(SYMBOL_FONT.get(int(found[1]), ' '))} }}", source)
    symbol_fonts = set(_SYMBOL_FONTS.findall(source))
    body: list[str] = []
    notes: list[list[str]] = []
    groups, position, follows_high_byte = [_Group(body)], source.index("{") + 1, False
    edges, is_merged = list[int](), False
    while groups and (token := _TOKEN.search(source, position)):
        position, group, (text, word, number) = token.end(), groups[-1], token.group(0, 1, 2)
        if text == "{":
            groups.append(group)
        elif text == "}":
            groups.pop()
            if groups and groups[-1].output is not group.output:
                group.output.append("}")
                group = replace(group, output=groups[-1].output)
            text = "}" + groups[-1].mark() * (groups[-1] is not group) if groups else ""
        elif word == "bin":
            position, text = position + max(int(number or 0), 0), ""
        elif word == "f" and "fonttbl" in group.formats and not _NAMES_CHARSET.match(source, position):
            text = ""  # striprtf would give this font the character set of the next one.
        elif word in _NOTES:
            notes.append([r"\par{"])
            group = groups[-1] = _Group(notes[-1])
            text = group.mark()
        elif word in ("field", "shprslt"):
            # striprtf would add a link's address to its text, and a shape's result repeats its text box.
            text = r"\*" * (word == "shprslt")
        elif word in ("trowd", "clvmrg", "cellx"):
            edges = [] if word == "trowd" else edges
            edges += [max(int(number or 1), 1) * (-1 if is_merged else 1)] * (word == "cellx")
            is_merged = word == "clvmrg"
        elif word in ("cell", "row", "nestcell"):
            text = "{} " if word == "nestcell" else _mark(" ".join([word, *map(str, edges)]))
        elif word and (changed := _formatted(group, word, number, symbol_fonts)) is not group:
            groups[-1] = changed
            text += changed.mark()
        elif "symbol" in group.formats:
            text = _in_symbol_font(text, word, number)
        elif text[0] != "\\":
            # The second byte of a Chinese, Japanese or Korean character may be written as a plain letter.
            first = f"\\'{ord(text[0]):02x}" if follows_high_byte and text[0] >= "@" else text[0]
            text = _HIGH_BYTE.sub(lambda byte: f"\\'{ord(byte[0]):02x}", first + text[1:])
        follows_high_byte = text.startswith("\\'") and len(text) == 4 and text[2] >= "8"
        group.output.append(text)
    if groups:
        raise ValueError("it ends before its last closing brace, so it may be cut short")
    return "{" + "".join(body) + "".join(dict.fromkeys(map("".join, notes))) + "}"


def _formatted(group: _Group, word: str, number: str | None, symbol_fonts: set[str]) -> _Group:
    """Returns the group's state after a control word, or `group` itself if the word changes nothing of interest."""
    formats, is_in_table = group.formats, {"intbl": True, "pard": False}.get(word, group.is_in_table)
    rise = 0 if word == "plain" else group.rise
    if word in _UNSEEN or word in _TAGS or word == "fonttbl":
        formats = formats - {word} if number == "0" else formats | {word}
    elif word in ("plain", "nosupersub"):
        formats = frozenset() if word == "plain" else formats - {"super", "sub"}
    elif word in ("up", "dn"):
        rise = int(number or 6) * (1 if word == "up" else -1)
    elif word == "f" and "fonttbl" not in formats:
        formats = formats | {"symbol"} if number in symbol_fonts else formats - {"symbol"}
    is_same = (formats, is_in_table, rise) == (group.formats, group.is_in_table, group.rise)
    return group if is_same else _Group(group.output, formats, is_in_table, rise)


def _in_symbol_font(token: str, word: str | None, number: str | None) -> str:
    """Returns the RTF for what the Symbol font draws for a token."""
    if word == "u" and (code := int(number or 0) % 0x10000) > 0xF000 and code in SYMBOL_FONT:
        return rf"\u{ord(SYMBOL_FONT[code])} "
    if token.startswith("\\'") and len(token) == 4:
        character = SYMBOL_FONT.get(int(token[2:], 16), " ")
        return "\\" * (character in "{}") + character
    return token if token[0] == "\\" else token.translate(SYMBOL_FONT)


def _markup(text: str) -> Iterator[str]:
    """Yields the HTML for text with marks."""
    table, cells, pending = _Table(), list[str](), list[str]()
    tag, is_in_table, rise = "", False, 0
    for index, piece in enumerate(_MARK.split(text)):
        if index % 2:
            kind, *values = piece.split(" ")
            if kind == "format":
                is_in_table, tag, rise = values[0] == "1", values[1], int(values[2])
            elif kind == "cell":
                cells.append("".join(pending))
                pending = []
            elif kind == "row":
                table.rows.append(cells)
                table.edges.append([*map(int, values)])
                cells = []
        elif piece and tag != "unseen":
            escaped = html.escape(piece).replace("\n", "<br><br>")
            name = ("sup" if rise > 0 else "sub") if tag in ("", "b") and is_shift(rise, piece) else tag
            pending.append(f"<{name}>{escaped}</{name}>" if name else escaped)
            if "\n" in piece and not is_in_table and not cells:
                yield table.markup() + "".join(pending)
                table, pending = _Table(), []
    yield table.markup() + " ".join([*cells, "".join(pending)])
