"""Restates a file of Excel 97 to 2003 (.xls), so that its cells read as they are displayed."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator

from qajax.documents.document import Document
from qajax.documents.formats.office.cell_formats import BUILT_IN, CellFormats, Font
from qajax.documents.formats.office.package import LOCKED, Refusal, edited_stream
from qajax.documents.formats.office.sheets import HIDDEN, sheets_document

_END, _FROM_1904, _PASSWORD, _FONT, _COLUMN, _SHEET = 0x0A, 0x22, 0x2F, 0x31, 0x7D, 0x85
_STYLE, _ROW, _FORMAT, _AUTHOR, _PALETTE, _NAMED_STYLE = 0xE0, 0x208, 0x41E, 0x5C, 0x92, 0x293
_EXCEL_97, _LAST_COLUMN, _BOLD = b"\x00\x06", 255, 700

_Record = tuple[int, bytes]


def xls_document(content: bytes, name: str) -> Document:
    with edited_stream(file := io.BytesIO(content), "Workbook", "Book") as stream:
        records = list(_records(stream))
        shared = records[: [kind for kind, _ in records].index(_END)]
        if any(kind == _PASSWORD for kind, _ in shared):
            raise Refusal(LOCKED)
        formats, names = CellFormats((_FROM_1904, b"\x01\x00") in shared), []
        if stream.startswith(_EXCEL_97, 4):  # Earlier versions store text in another way.
            names = [_string(body[7:], body[6]) for kind, body in shared if kind == _SHEET and not body[4]]
            packed = b"".join(struct.pack("<HH", kind, len(body)) + body for kind, body in _restated(shared, formats))
            if len(packed) <= sum(4 + len(body) for _, body in shared):  # The sheets must stay where they are.
                stream[: len(packed)] = packed
    causes = [HIDDEN] * any(_is_hidden(*record) for record in records)
    return sheets_document(file.getvalue(), name, names, causes, formats.displayed)


def _records(stream: bytearray) -> Iterator[_Record]:
    start = 0
    while start + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, start)
        start += 4 + length
        yield kind, bytes(stream[start - length : start])


def _restated(shared: list[_Record], formats: CellFormats) -> Iterator[_Record]:
    """Yields the records that all sheets share, with new format codes in the room of what the converter ignores."""
    codes, fonts = BUILT_IN.copy(), list[Font]()
    for kind, body in shared:
        if kind == _FORMAT:
            key, length = struct.unpack_from("<HH", body)
            codes[key] = _string(body[4:], length)
        elif kind == _FONT:
            font = Font(_string(body[15:], body[14]), struct.unpack_from("<H", body, 6)[0] >= _BOLD)
            fonts += [font] * (2 if len(fonts) == 4 else 1)  # No font has the number 4.
    keys: dict[str, int] = defaultdict(lambda: 1000 + len(keys))
    for kind, body in shared:
        if kind == _STYLE:
            index, key = struct.unpack_from("<HH", body)
            code = formats.restated(codes.get(key, ""), fonts[index] if index < len(fonts) else Font())
            yield kind, struct.pack("<HH", 0, keys[code] if code else key)
        elif kind not in (_FORMAT, _FONT, _AUTHOR, _PALETTE, _NAMED_STYLE):
            yield kind, body
    for code, key in keys.items():
        text = b"\x00" + code.encode() if code.isascii() else b"\x01" + code.encode("utf-16-le")
        yield _FORMAT, struct.pack("<HH", key, len(code)) + text
    yield _END, b""


def _is_hidden(kind: int, body: bytes) -> bool:
    """Says whether a record hides a sheet, a row that has cells, or columns other than all the last ones."""
    if kind == _ROW:
        return bool(body[12] & 0x20) and body[2:4] != body[4:6]
    if kind == _COLUMN:
        return bool(body[8] & 1) and struct.unpack_from("<H", body, 2)[0] < _LAST_COLUMN
    return kind == _SHEET and bool(body[4])


def _string(stored: bytes, length: int) -> str:
    return stored[1:].decode("utf-16-le" if stored[0] & 1 else "latin-1", "replace")[:length]
