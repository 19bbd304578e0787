"""Restates an RTF file as it reads once its tracked changes are accepted."""

import re
from dataclasses import dataclass, replace

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import HEADINGS
from qajax.documents.formats.office.parts import EMBEDDED, running_document
from qajax.documents.formats.typography import drawn, has_symbols, is_shift, shifted

_TOKEN = re.compile(
    r"(?P<text>(?:[^\\{}]++|\\u-?\d+ ?|\\[^a-zA-Z*\r\n])++)|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|\\?.",
    re.DOTALL,
)
_CHARACTER = re.compile(r"\\u(-?\d+) ?(?:\\'..|[^\\])?|\\'([\da-fA-F]{2})|\\?([^\r\n])")
_FONT = re.compile(r"\\f(\d+)(?:\s*+\\(?!f\d)[a-z]++\d*+|\s*+\{[^{}]*+\})*+\s*+([\w ]+?)\s*[;{]")
_SYMBOL_FIELD = re.compile(
    r'\{\\\*\\fldinst[^"}]{0,200}?SYMBOL (\d{1,5}) \\\\f "([\w ]+)"[^{}]*\}+\s*\{\\fldrslt(?:\\[a-z]++\d*+ ?)*+\}'
)
_UNSEEN = {"v", "deleted", "strike", "striked"}
_SPELLED = {"par", "line", "tab", "emdash", "endash", "lquote", "rquote", "ldblquote", "rdblquote", "bullet"}
_ASIDES = {"shptxt", "dptxbxtext", *(place + pages for place in ("header", "footer") for pages in ("", "f", "l", "r"))}
# A shape's result repeats its text box. The converter numbers every old list 1, 2, 3, unless only its labels are left.
_REPLACED = {"shprslt": r"\*", "pnlvlbody": "", "pndec": "", "pict": r"\*\picture "}


@dataclass(frozen=True)
class _Group:
    """The state of a group in braces, which ends with the group."""

    output: list[str]
    font: str | None = None
    unseen: frozenset[str] = frozenset()
    shift: str | None = None
    rise: int = 0
    """How far the text is above the baseline, in half points."""


def rtf_document(content: bytes, name: str) -> Document:
    """Returns the body, then the text boxes and each distinct header and footer, and then the footnotes."""
    source = content[content.index(b"{") :].decode("latin-1")
    source = _SYMBOL_FIELD.sub(lambda field: _escaped(drawn(chr(int(field[1])), field[2])), source)
    return running_document(_restated(source).encode("latin-1"), name, [EMBEDDED] * ("\\objemb" in source))


def _restated(source: str) -> str:
    fonts = {number: font for number, font in _FONT.findall(source) if has_symbols(font)}
    body: list[str] = []
    asides: list[list[str]] = []
    groups, position, default_font, is_heading, is_drop_cap = [_Group(body)], 1, None, False, False
    while groups and (token := _TOKEN.search(source, position)):
        position, group, (text, word, number) = token.end(), groups[-1], token.group(0, "word", "number")
        if text == "{":
            groups.append(group)
        elif text == "}":
            groups.pop()
            if groups and groups[-1].output is not group.output:
                groups[-1].output.append("}")
        elif token["text"]:
            text = "" if group.unseen else _shown(text, group, fonts.get(group.font))
        elif word == "bin":
            position, text = position + max(int(number or 0), 0), ""
        elif word in _ASIDES:
            asides.append([r"\par{\pard "])
            group, text = _Group(asides[-1]), ""
            groups[-1] = group
        elif word in _SPELLED:
            # Only a drawn line leaves the end of a paragraph standing. A drop cap has a paragraph of its own.
            is_gone = group.unseen - {"strike", "striked"} or (is_drop_cap and word == "par")
            text, is_drop_cap = "{}" if is_gone else text, is_drop_cap and word != "par"
        elif word in ("trowd", "trhdr", "cell"):
            is_heading = is_heading if word == "cell" else word == "trhdr"
            text = _escaped(HEADINGS) * (is_heading and word == "cell") + text
        elif word:
            is_drop_cap |= word == "dropcapt" and number != "0"
            text = "\\*\\deleted " if word == "footnote" and group.unseen else _REPLACED.get(word, text)
            if word in ("deff", "plain"):  # The converter does not go back to the default font, and its code page.
                default_font = number if word == "deff" else default_font
                text += rf"\f{default_font} " * (default_font is not None)
            groups[-1] = _formatted(group, word, number, default_font)
        group.output.append(text)
    if groups:
        raise ValueError("it ends before its last closing brace")
    return "{" + "".join(body[:-1]) + "".join(dict.fromkeys(map("".join, asides))) + "}"


def _formatted(group: _Group, word: str, number: str | None, default_font: str | None) -> _Group:
    """Returns a group's state after a control word."""
    if word in _UNSEEN:
        return replace(group, unseen=group.unseen - {word} if number == "0" else group.unseen | {word})
    if word in ("super", "sub", "nosupersub"):
        return replace(group, shift=None if word == "nosupersub" or number == "0" else word[:3])
    if word in ("up", "dn"):
        return replace(group, rise=int(number or 6) * (1 if word == "up" else -1))
    if word == "footnote":
        return _Group(group.output, default_font, group.unseen)
    if word in ("plain", "deff"):
        return _Group(group.output, default_font)
    return replace(group, font=number) if word == "f" else group


def _shown(text: str, group: _Group, symbol_font: str | None) -> str:
    """Returns the RTF for a run of text, with its symbols and its shift spelled out."""
    if symbol_font and not text.rstrip().endswith(";"):  # A font's own name ends with a semicolon.
        codes = (
            int(one) % 0x10000 if one else int(two, 16) if two else ord(three)
            for one, two, three in _CHARACTER.findall(text)
        )
        text = _escaped(drawn("".join(map(chr, codes)), symbol_font))
    if (shift := group.shift or (is_shift(group.rise, text) and ("sup" if group.rise > 0 else "sub"))) and text.strip():
        edge = _escaped(shifted(shift, "")[0])
        return edge + text + edge
    return text


def _escaped(text: str) -> str:
    return "{\\uc0" + "".join(rf"\u{ord(each)} " for each in text) + "}"
