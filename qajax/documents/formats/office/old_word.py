"""Restates a file of Word 97 to 2003 (.doc). Its streams are edited in place, so each edit keeps its length."""

import io
import re
import struct
from itertools import accumulate
from typing import Any

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import EMBEDDED, Writer, convert
from qajax.documents.formats.office.package import LOCKED, Refusal, edited_stream
from qajax.documents.formats.typography import shifted

# A setting of text is a code of two bytes, whose top three bits give the length of the value that follows.
_VALUE_BYTES = (1, 1, 2, 4, 2, 2, None, 3)
_ITALIC, _STRUCK, _SHIFT, _SYMBOL, _NOTHING = b"\x36\x08", b"\x37\x08", b"\x48\x2a", b"\x09\x6a", b"\x02\x08\x00"
_UNSEEN = (b"\x00\x08", b"\x3c\x08", b"\x53\x2a")
"""The codes for deleted, hidden and doubly struck-out text."""
_IN_A_STYLE = re.compile(b"(?:%b)[\x01\x81]" % b"|".join(map(re.escape, (_ITALIC, _SHIFT, *_UNSEEN[1:]))))
_SYMBOLS = "Its symbols, such as ticks and Greek letters, are not read, and stand as \ufffd. Save it as .docx."
# These are places in the file's header. The lengths are those of the body, notes, headers and other kinds of text.
_VERSION, _FLAGS, _LENGTHS, _STYLES, _SETTINGS = 0x02, 0x0B, 0x4C, 0xA2, 0xFA
_WORD_97, _PAGE = 0xC0, 512


def doc_document(content: bytes, name: str) -> Document:
    """Returns the body, then the text boxes and each distinct header and footer, and then the notes."""
    with edited_stream(file := io.BytesIO(content), "WordDocument") as word:
        if struct.unpack_from("<H", word, _VERSION)[0] < _WORD_97:
            raise Refusal("is a file of Word 95 or earlier, which qajax does not read. Save it as .docx.")
        if word[_FLAGS] & 1:
            raise Refusal(LOCKED)
        with edited_stream(file, "1Table" if word[_FLAGS] & 2 else "0Table") as table:
            start, length = struct.unpack_from("<II", word, _STYLES)
            styles = slice(start, start + length)
            table[styles] = _IN_A_STYLE.sub(lambda setting: _restated(setting[0]), table[styles])
        start, length = struct.unpack_from("<II", word, _SETTINGS)
        for page in set(struct.unpack_from(f"<{length // 8}I", table, start + 4 * (length // 8 + 1))):
            _restate_page(word, page * _PAGE)
    ends = list(accumulate(struct.unpack_from("<8I", word, _LENGTHS)))

    def spell(run: Any) -> str:
        if run.style.italic and run.text.strip("("):
            return shifted("sup", run.text)
        return "\ufffd" * len(run.text) if run.style.italic else re.sub("[\uf020-\uf0ff]", "\ufffd", run.text)

    def paragraphs_up_to(end: int) -> list[str]:
        """The converter reads up to the stated end of the body, and the other kinds of text are stored after it."""
        with edited_stream(copy := io.BytesIO(file.getvalue()), "WordDocument") as word:
            struct.pack_into("<I", word, _LENGTHS, end)
        return Writer(longer := convert(copy.getvalue()), spell).text(longer.blocks).split("\n\n")

    writer, asides = Writer(converted := convert(file.getvalue()), spell), []
    for start, end in ((ends[5], ends[7]), (ends[1], ends[2])):
        asides += paragraphs_up_to(end)[len(paragraphs_up_to(start)) :] if start < end else []
    text = "\n\n".join([writer.text(converted.blocks), *dict.fromkeys(asides)]) + writer.notes()
    causes = [_SYMBOLS] * ("\ufffd" in text) + [EMBEDDED] * (b"\x13 EMBED " in word.replace(b"\0", b""))
    return Document(text, name, skipped=writer.skipped(name, causes))


def _restate_page(word: bytearray, start: int) -> None:
    """Restates one page of the settings of runs."""
    runs = word[start + _PAGE - 1]
    offsets = start + 4 * (runs + 1)
    for offset in set(word[offsets : offsets + runs]) - {0}:
        place = start + 2 * offset + 1
        end = place + word[place - 1]
        while place + 2 < end:
            following = place + 2 + (_VALUE_BYTES[word[place + 1] >> 5] or word[place + 2] + 1)
            word[place:following] = _restated(bytes(word[place:following]))
            place = following


def _restated(setting: bytes) -> bytes:
    """The converter tells only bold, italic and struck-out text apart. So raised text takes the place of italics."""
    code, is_set = setting[:2], setting[2:] in (b"\x01", b"\x81")
    if code == _SYMBOL:  # The text has a bracket in a symbol's place.
        return (_ITALIC + b"\x01") * 2
    if code in _UNSEEN and is_set:
        return _STRUCK + b"\x01"
    return _ITALIC + bytes([is_set]) if code == _SHIFT else _NOTHING if code == _ITALIC else setting
