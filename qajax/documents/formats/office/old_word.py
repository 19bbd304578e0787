"""Restates a file of Word 97 to 2003 (.doc). Its streams are edited in place, so each edit keeps its length.

The converter tells only bold, italic and struck-out text apart. So what is deleted or hidden is marked as struck out,
and raised text and symbols take the place of italics.
"""

import io
import re
import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import Writer, italic_as_raised
from qajax.documents.formats.office.package import LOCKED, Refusal, edited_stream
from qajax.documents.formats.office.parts import EMBEDDED, skipped_in
from qajax.documents.formats.office.symbols import drawn, has_symbols

# A setting of text is a code of two bytes, whose top three bits give the length of the value that follows.
_VALUE_BYTES = (1, 1, 2, 4, 2, 2, None, 3)
_ITALIC, _STRUCK, _HIDDEN, _DELETED, _STRUCK_TWICE = b"\x36\x08", b"\x37\x08", b"\x3c\x08", b"\x00\x08", b"\x53\x2a"
_SHIFT, _SYMBOL, _FONT, _NOTHING = b"\x48\x2a", b"\x09\x6a", b"\x4f\x4a", b"\x02\x08\x00"
_IN_A_STYLE = re.compile(b"(?:%b)[\x01\x81]" % b"|".join(map(re.escape, (_ITALIC, _SHIFT, _HIDDEN))))
_DROP_CAP = re.compile(rb"\x2c\x44[^\x00]\x00")
_PLAIN_SETTINGS = {0x56 << 1: 0, 0x41 << 1: 0x57 << 1, 0x5C << 1: 0x57 << 1}
"""A fast save spells italic, deleted, hidden and struck-out text with these shorter codes."""
_STAND_INS = "`|\\{}~^_<>;@"
_UNREAD_FIELDS = {
    b"EMBED ": EMBEDDED,
    b"FORM(?:CHECKBOX|DROPDOWN)": "The tick boxes and lists of its form are not read. Save it as .docx.",
}
# These are places in the file's header. The lengths are those of the body, notes, headers and other kinds of text.
_VERSION, _FLAGS, _LENGTHS, _STYLES, _RUNS, _PARAGRAPHS, _FONTS, _PIECES = 2, 11, 0x4C, 0xA2, 0xFA, 0x102, 0x112, 0x1A2
_WORD_97, _PAGE, _SOFT_HYPHEN = 0xC0, 512, b"\x1f"


def doc_document(content: bytes, name: str) -> Document:
    """Returns the body, then the text boxes and each distinct header and footer, and then the notes."""
    with edited_stream(file := io.BytesIO(content), "WordDocument") as word:
        if struct.unpack_from("<H", word, _VERSION)[0] < _WORD_97:
            raise Refusal("is a file of Word 95 or earlier, which qajax does not read. Save it as .docx.")
        if word[_FLAGS] & 1:
            raise Refusal(LOCKED)
        with edited_stream(file, "1Table" if word[_FLAGS] & 2 else "0Table") as table:
            restater = _Restater(word, table)
    ends = list(accumulate(struct.unpack_from("<8I", word, _LENGTHS)))

    def paragraphs_up_to(end: int) -> list[str]:
        """The converter reads up to the stated end of the body, and the other kinds of text are stored after it."""
        with edited_stream(copy := io.BytesIO(file.getvalue()), "WordDocument") as word:
            struct.pack_into("<I", word, _LENGTHS, end)
        return (longer := Writer(copy.getvalue(), restater.spell)).text(longer.blocks).split("\n\n")

    writer, asides = Writer(file.getvalue(), restater.spell), []
    for start, end in ((ends[5], ends[7]), (ends[1], ends[2])):
        asides += paragraphs_up_to(end)[len(paragraphs_up_to(start)) :] if start < end else []
    text = "\n\n".join([writer.text(writer.blocks), *dict.fromkeys(asides)]) + writer.notes()
    narrow = word.replace(b"\0", b"")
    causes = [cause for field, cause in _UNREAD_FIELDS.items() if re.search(b"\x13 ?" + field, narrow)]
    return Document(text, name, skipped=skipped_in(name, causes))


class _Restater:
    """Edits the stream of text and the stream of tables as it is made, and afterwards spells the converter's runs."""

    def __init__(self, word: bytearray, table: bytearray) -> None:
        self._word, self._table, self._symbols = word, table, dict[str, str]()
        self._fonts, styles = list(self._font_names()), self._in_table(_STYLES)
        table[styles] = _IN_A_STYLE.sub(lambda setting: _restated([setting[0]]), table[styles])
        self._restate_pieces()
        for text, start in self._stretches(_PARAGRAPHS, 13):
            if _DROP_CAP.search(word, start, start + 2 * (word[start] or word[start + 1] + 1)):
                word[text] = word[text].replace(b"\r", _SOFT_HYPHEN)
        runs = [(text, slice(start + 1, start + 1 + word[start])) for text, start in self._stretches(_RUNS, 1)]
        for text, place, settings in [(text, place, _settings(word[place])) for text, place in runs]:
            word[text], word[place] = self._restated_text(bytes(word[text]), settings), _restated(settings)
        self._meanings = {stand_in: symbol for symbol, stand_in in self._symbols.items()}

    def spell(self, run: Any) -> str:
        if run.style.italic and self._meanings.keys() >= set(run.text):
            return "".join(map(self._meanings.__getitem__, run.text))
        return italic_as_raised(run)

    def _restated_text(self, text: bytes, settings: list[bytes]) -> bytes:
        """Returns a run's text, which has one or two bytes for each character."""
        values = {setting[:2]: setting[2:] for setting in settings}
        if _is_on(settings, _DELETED):  # A paragraph whose end is deleted runs on into the next.
            return text.replace(b"\r", _SOFT_HYPHEN)
        index = int.from_bytes(values.get(_SYMBOL, values.get(_FONT, b"\xff\xff"))[:2], "little")
        font = self._fonts[index] if index < len(self._fonts) else None
        if _SYMBOL in values:  # The text has a bracket in the symbol's place, and may have no room for the symbol.
            symbol = drawn(values[_SYMBOL][2:].decode("utf-16-le", "replace"), font)
            return text.replace(b"(", self._stand_in(symbol).encode())
        if not has_symbols(font):
            return text
        encoding = "latin-1" if len(text) % 2 or text[1::2].strip(b"\0\xf0") else "utf-16-le"
        shown = drawn(text.decode(encoding), font)
        # One byte can hold the sign for micro, but no Greek letter.
        return (shown.replace("\u03bc", "\u00b5") if encoding == "latin-1" else shown).encode(encoding, "replace")

    def _stand_in(self, symbol: str) -> str:
        if symbol not in self._symbols and len(self._symbols) >= len(_STAND_INS) - 1:
            symbol = "\ufffd"
        return self._symbols.setdefault(symbol, _STAND_INS[len(self._symbols) % len(_STAND_INS)])

    def _restate_pieces(self) -> None:
        """Restates the settings that a fast save lays over whole pieces of the text."""
        table, pieces = self._table, self._in_table(_PIECES)
        start = pieces.start
        while start < pieces.stop and table[start] == 1:
            place = slice(start + 3, start := start + 3 + struct.unpack_from("<H", table, start + 1)[0])
            table[place] = _restated(_settings(table[place]))
        for at in range(pieces.stop - 8 * ((pieces.stop - start - 9) // 12) + 6, pieces.stop, 8):
            table[at] = _PLAIN_SETTINGS.get(table[at], table[at])

    def _stretches(self, index: int, entry_bytes: int) -> Iterator[tuple[slice, int]]:
        """Yields the place of each run's or paragraph's text, and the start of its settings, which fill whole pages."""
        pages = self._table[self._in_table(index)]
        for start in {
            _PAGE * page for page in struct.unpack_from(f"<{len(pages) // 8}I", pages, 4 * (len(pages) // 8 + 1))
        }:
            count = self._word[start + _PAGE - 1]
            edges = struct.unpack_from(f"<{count + 1}I", self._word, start)
            offsets = self._word[start + 4 * len(edges) : start + _PAGE : entry_bytes]
            yield from (
                (slice(*text), start + 2 * at) for text, at in zip(pairwise(edges), offsets, strict=False) if at
            )

    def _font_names(self) -> Iterator[str]:
        fonts = self._table[self._in_table(_FONTS)][4:]
        while fonts:
            yield fonts[40 : fonts[0] + 1].decode("utf-16-le", "replace").partition("\0")[0]
            del fonts[: fonts[0] + 1]

    def _in_table(self, index: int) -> slice:
        start, length = struct.unpack_from("<II", self._word, index)
        return slice(start, start + length)


def _settings(stored: bytearray) -> list[bytes]:
    settings = []
    while stored:
        length = 2 + (_VALUE_BYTES[stored[1] >> 5] or stored[2] + 1) if len(stored) > 2 else 2
        settings.append(bytes(stored[:length]))
        del stored[:length]
    return settings


def _is_on(settings: list[bytes], *codes: bytes) -> bool:
    return any(setting[:2] in codes and setting[2:] in (b"\x01", b"\x81") for setting in settings)


def _restated(settings: list[bytes]) -> bytes:
    is_gone = _is_on(settings, _DELETED, _STRUCK, _STRUCK_TWICE)
    struck = dict.fromkeys((_DELETED, _STRUCK, _STRUCK_TWICE, _HIDDEN), _STRUCK + b"\x01") if is_gone else {}
    others = {
        _ITALIC: _NOTHING,
        _STRUCK: _NOTHING,
        _SHIFT: _ITALIC + bytes([_is_on(settings, _SHIFT)]),
        _SYMBOL: (_ITALIC + b"\x01") * 2,
    }
    # The value of hidden text may be "the opposite of its style's", and a style's is restated in the same way.
    return b"".join((others | {_HIDDEN: _STRUCK + each[2:]} | struck).get(each[:2], each) for each in settings)
