"""Marks the slides of a file of PowerPoint 97 to 2003 (.ppt), which the converter does not tell apart."""

import io
import struct
from collections.abc import Iterator

from qajax.documents.document import Document
from qajax.documents.formats.office.blocks import SLIDE, slides_document
from qajax.documents.formats.office.package import edited_stream

_SLIDE, _COLOURS, _TEXT_START, _TEXT = 0x03EE, 0x07F0, 0x0F9F, 0x0FA0
_PLAIN_SHAPE = 4


def ppt_document(content: bytes, name: str) -> Document:
    with edited_stream(file := io.BytesIO(content), "PowerPoint Document") as stream:
        for slide in _records(stream, _SLIDE, 0, len(stream)):
            # A slide's colours come after its text, and leave room for a shape that holds the mark.
            for start, end in _records(stream, _COLOURS, *slide):
                mark = SLIDE.ljust((end - start - 12) // 2).encode("utf-16-le")
                stream[start - 8 : end] = (
                    struct.pack("<2xHII2xHI", _TEXT_START, 4, _PLAIN_SHAPE, _TEXT, len(mark)) + mark
                )
    return slides_document(file.getvalue(), name, are_marks_last=True)


def _records(stream: bytearray, kind: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yields where the content of each record of a kind starts and ends, between `start` and `end`."""
    while start + 8 <= end:
        found, length = struct.unpack_from("<2xHI", stream, start)
        start += 8 + length
        yield from [(start - length, start)] * (found == kind and start <= end)
