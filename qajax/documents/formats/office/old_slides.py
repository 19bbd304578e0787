"""Restates a file of PowerPoint 97 to 2003 (.ppt) in place: slides get marks, and raised text becomes italic."""

import io
import struct
from collections.abc import Iterator

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import SLIDE, Writer, italic_as_raised
from qajax.documents.formats.office.package import Refusal, edited_stream
from qajax.documents.formats.office.parts import EMBEDDED, slides_document

_SLIDE, _COLOURS, _OBJECT, _MASTER_STYLES = 0x03EE, 0x07F0, 0x1011, 0x0FA3
_TEXT_START, _WIDE_TEXT, _NARROW_TEXT, _STYLES = 0x0F9F, 0x0FA0, 0x0FA8, 0x0FA1
_CONTAINER, _PLAIN_SHAPE = 0xF, 4
# A paragraph's or a run's settings are a mask, and then two bytes for each of these groups of bits that it has.
_PARAGRAPH_FIELDS = (0xF, 0x20, *(1 << bit for bit in (4, 5, 6, 7, 8, 10, 11, 12, 13, 14, 15, 16, 21)), 0xE0000)
_RUN_FIELDS = (0xFFFF, 1 << 18, *(1 << bit for bit in (16, 17, 18, 19, 21, 22, 23)))
_LOOK, _ITALIC, _RISE = 0xFFFF, 2, 1 << 19


def ppt_document(content: bytes, name: str) -> Document:
    with edited_stream(file := io.BytesIO(content), "PowerPoint Document") as stream:
        if stream[0] & _CONTAINER != _CONTAINER:
            Writer(content)  # This refuses a locked file, whose records are as strange.
            raise Refusal("is a file of PowerPoint 95 or earlier, which qajax does not read. Save it as .pptx.")
        characters, causes = 0, []
        for parent, kind, start, length in _records(stream, 0, 0, len(stream)):
            if (parent, kind) == (_SLIDE, _COLOURS):  # They follow a slide's text, and leave room for a shape.
                mark = SLIDE.ljust((length - 12) // 2).encode("utf-16-le")
                shape = struct.pack("<2xHII2xHI", _TEXT_START, 4, _PLAIN_SHAPE, _WIDE_TEXT, len(mark)) + mark
                stream[start - 8 : start + length] = shape
            elif kind == _MASTER_STYLES:  # Their italics would be taken for raised text.
                struct.pack_into("<H", stream, start - 6, 0)
            elif kind == _STYLES and characters:
                _restate_styles(stream, start, start + length, characters)
            characters = {_WIDE_TEXT: length // 2, _NARROW_TEXT: length, _TEXT_START: 0}.get(kind, characters)
            causes += [EMBEDDED] * (kind == _OBJECT)
    return slides_document(Writer(file.getvalue(), italic_as_raised), name, causes, are_marks_last=True)


def _records(stream: bytearray, parent: int, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yields each record at any depth: its container's kind, its own kind, and its content's start and length."""
    while (start := start + 8) <= end:
        version, kind, length = struct.unpack_from("<BxHI", stream, start - 8)
        if start + length <= end:
            is_container = version & _CONTAINER == _CONTAINER
            yield from (
                _records(stream, kind, start, start + length) if is_container else [(parent, kind, start, length)]
            )
        start += length


def _restate_styles(stream: bytearray, start: int, end: int, characters: int) -> None:
    covered = 0
    while covered <= characters and start + 10 <= end:
        count, mask = struct.unpack_from("<I2xI", stream, start)
        covered, start = covered + count, start + 10 + sum(2 for bits in _PARAGRAPH_FIELDS if mask & bits)
    while start + 8 <= end:
        (mask,) = struct.unpack_from("<I", stream, start + 4)
        if (following := start + 8 + sum(2 for bits in _RUN_FIELDS if mask & bits)) > end:
            return
        is_raised = mask & _RISE and struct.unpack_from("<h", stream, following - 2)[0] > 0
        if is_raised or mask & _LOOK:
            # The other fields are of no interest, so the look may take the place of one.
            look = stream[start + 8] & ~_ITALIC if mask & _LOOK else 0
            mask = mask if mask & _LOOK else mask & ~_RISE
            struct.pack_into("<IB", stream, start + 4, mask | _ITALIC, look | _ITALIC * bool(is_raised))
        start = following
