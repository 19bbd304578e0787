"""Restates an RTF file as it reads once its tracked changes are accepted."""

import re
from array import array
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import HEADINGS
from qajax.documents.formats.office.parts import EMBEDDED, running_document
from qajax.documents.formats.office.symbols import EMPTY_BOX, TICKED_BOX, drawn, field_symbol, has_symbols
from qajax.documents.formats.typography import is_shift, shifted

_TOKEN = re.compile(
    r"(?P<text>(?:[^\\{}]++|\\u-?\d+ ?|\\[^a-zA-Z*\r\n])++)|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|\\?.",
    re.DOTALL,
)
_CHARACTER = re.compile(r"\\u(-?\d+) ?(?:\\'..|[^\\])?|\\'([\da-fA-F]{2})|\\?([^\r\n])")
_BYTES = re.compile(r"(\\u-?\d+ ?(?:\\'..)?|\\[^'])|(?:\\'[\da-fA-F]{2}|[\x80-\xff])+")
_FONT = re.compile(r"\\f(\d+)((?:\s*+\\(?!f\d)[a-z]++\d*+|\s*+\{[^{}]*+\})*+)\s*+([^;{}]{0,200}+)[;{]")
_CODE_PAGE = re.compile(r"\\(?:(?:ansi)?cpg(\d+)|(mac|pca?|fcharset(?:77|254|255))\b)")
_ENCODINGS = {"mac": "mac-roman", "10000": "mac-roman", "fcharset77": "mac-roman", "65001": "utf-8"}
_ENCODINGS |= {"pc": "cp437", "pca": "cp850", "fcharset254": "cp437", "fcharset255": "cp850"}
_FIELD = re.compile(r"((?:(?!\\field|\\fldrslt).){0,4000})\\fldrslt(?:\\[a-z]++\d*+ ?|[\s{])*+\}", re.DOTALL)
"""Matches the instruction of a field that has no result."""
_UNSEEN = {"v", "deleted", "mvf", "strike", "striked"}
_SPELLED = {"par", "line", "tab", "emdash", "endash", "lquote", "rquote", "ldblquote", "rdblquote", "bullet"}
_ASIDES = {"shptxt", "dptxbxtext", *(place + pages for place in ("header", "footer") for pages in ("", "f", "l", "r"))}
_PASSED_OVER = {"shprslt", "pict", "tc", "xe"}
"""A shape's result repeats its text box. The last two are entries for the contents and the index."""
_SWITCHED = {"\\titlepg": ("headerf", "footerf"), "\\facingp": ("headerl", "footerl")}
"""The headers of first and even pages are stored even when they are turned off."""
_LIST_WORDS = {"listtext", "pntext", "ls", "pnlvlbody", "pnlvlblt", "pndec"}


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
    return running_document(_restated(source).encode("latin-1"), name, [EMBEDDED] * ("\\objemb" in source))


def _restated(source: str) -> str:
    fonts = {number: (font.strip(), settings) for number, settings, font in reversed(_FONT.findall(source))}
    header = source[: source.find("{", 1)]
    # The stored labels of lists are as they were shown, unless tracked changes have yet to renumber them.
    has_labels = "\\pntext" in source or ("\\listtext" in source and "\\deleted" not in source)
    passed_over = _PASSED_OVER.union(*(words for switch, words in _SWITCHED.items() if switch not in source))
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
            text = "" if group.unseen else _shown(text, group, *fonts.get(group.font, ("", "")), header)
        elif word == "bin":
            position, text = position + max(int(number or 0), 0), ""
        elif word in passed_over or (word == "footnote" and group.unseen):
            text = r"\*\unseen "
        elif word in _LIST_WORDS and has_labels:
            text = "{}"
        elif word == "field" and not group.unseen and (field := _FIELD.match(source, position)):
            text = _field_text(field[1]) + text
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
    if word in ("plain", "deff", "footnote"):
        return _Group(group.output, default_font)
    return replace(group, font=number) if word == "f" else group


def _field_text(instruction: str) -> str:
    """Returns the RTF for a symbol, a tick box or a choice from a list. A result of 25 stands for the default."""
    values = dict(re.findall(r"\\ff(res|defres)(\d+)", instruction))
    chosen = int(values["res"] if values.get("res", "25") != "25" else values.get("defres", 0))
    if "FORMCHECKBOX" in instruction and values:
        return _escaped(f"{TICKED_BOX if chosen else EMPTY_BOX} ")
    options = re.findall(r"\{\\\*\\ffl\b ?([^{}]*)", instruction)
    return f"{{{options[chosen]}}}" if chosen < len(options) else _escaped(field_symbol(instruction))


@lru_cache(1024)
def _rare_encoding(font_settings: str, header: str) -> str | None:
    """Returns the encoding of a font's text if the converter would not know it, as it does those of Windows."""
    has_own = re.search(r"\\cpg|\\fcharset(?![01]\b)", font_settings)
    page = "".join([(), *_CODE_PAGE.findall(font_settings if has_own else header)][-1])
    if not page or (not has_own and re.fullmatch(r"0|874|9\d\d|125\d", page)):
        return None
    return _ENCODINGS.get(page, f"cp{page}")


def _shown(text: str, group: _Group, font: str, settings: str, header: str) -> str:
    """Returns the RTF for a run of text, with its symbols, its shift, and bytes of a rare code page spelled out."""
    if has_symbols(font) and not text.rstrip().endswith(";"):  # A font's own name ends with a semicolon.
        codes = (
            int(one) % 0x10000 if one else int(two, 16) if two else ord(three)
            for one, two, three in _CHARACTER.findall(text)
        )
        text = _escaped(drawn("".join(map(chr, codes)), font))
    elif encoding := _rare_encoding(settings, header):
        text = _BYTES.sub(lambda run: run[1] or _escaped(_unescaped(run[0]).decode(encoding, "replace")), text)
    if (shift := group.shift or (is_shift(group.rise, text) and ("sup" if group.rise > 0 else "sub"))) and text.strip():
        edge = _escaped(shifted(shift, "")[0])
        return edge + text + edge
    return text


def _escaped(text: str) -> str:
    halves = array("H", text.encode("utf-16"))[1:]
    return "{\\uc0" + "".join(rf"\u{each} " for each in halves) + "}"


def _unescaped(text: str) -> bytes:
    return unquote_to_bytes(text.replace("\\'", "%").encode("latin-1"))
