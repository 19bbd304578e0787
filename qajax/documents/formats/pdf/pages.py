"""Reads the characters of a PDF's pages, with their places, through PDFium."""

import ctypes
import math
import re
import threading
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

from qajax.documents.document import Skipped
from qajax.documents.formats.pdf.forms import BLANK_TO_FILL, filled_in, with_fields
from qajax.documents.formats.pdf.lines import Fragment, Page, lines_of
from qajax.documents.formats.typography import plain, with_lowered, with_raised
from qajax.errors import QajaxError, first_line
from qajax.files.reading import PDF_MAGIC, size_limit, too_large

LOCK = threading.Lock()
"""PDFium must not be entered by two threads at once, even for different files."""
_WIDE_GAP = 0.8
"""The gap, in font sizes, that ends a fragment. The gutter between columns can be as narrow as one font size."""
_WORD = re.compile(r"[^\s\x02]+\x02?|\x02")
_MAY_BE_SHIFTED = re.compile(r"[\d*\u2020\u2021].|.[\d*\u2020\u2021]")
# PDFium gives a hyphen at a line's end as U+0002. Other control characters are glyphs whose meaning it does not know.
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0xFFFF]) | {0x02: "-", 0xFFFE: "-"}
# These are the places of the ligatures in TeX's fonts, which show through when a font has no table of meanings.
_TEX_LIGATURES = {"\x1b": "ff", "\x1c": "fi", "\x1d": "fl", "\x1e": "ffi", "\x1f": "ffl"}
_TEX_LIGATURE = re.compile(r"(?<=[a-zA-Z])[\x1b-\x1f]|[\x1b-\x1f](?=[a-z])")
_ACCENTS = {"\u00b4": "\u0301", "\u00a8": "\u0308", "\u02c6": "\u0302", "\u02dc": "\u0303", "\u02c7": "\u030c"}
_LOOSE_ACCENT = re.compile(f"([{''.join(_ACCENTS)}])([aeiouyAEIOUY\u0131]|(?<=[\u02dc\u02c7])[a-zA-Z])")
_UNKNOWN_GLYPH = re.compile(r"[\x00\x01\x03-\x08\x0b\x0c\x0e-\x1a\x7f-\x9f]")
_FULL_PAGE = 20
"""The number of lines from which a page is not searched for pictures, since its text is more than a stamp."""
_OBJECT = re.compile(rb"\d\s+obj\b")
_PICTURE = re.compile(rb"/Subtype\s*/Image")
_PACKED_STREAM = re.compile(rb"stream\r?\n(?=[\x08\x18\x28\x38\x48\x58\x68\x78])")


def read_pages(content: bytes, name: str) -> tuple[list[Page], list[Skipped]]:
    """Returns a PDF's pages, and what it holds besides them that is not read."""
    import pypdfium2  # Only PDFs need this import.

    # PDFium reads what is left of a file that is cut short, or the version before its last changes, without a word.
    if _OBJECT.search(content, max(0, *map(content.rfind, (b"%%EOF", b"startxref", b"trailer")))):
        raise QajaxError(f"{name}: the PDF is cut short. Download or save it again.")
    _check_unpacked_size(content, name)
    place = ""
    try:
        with LOCK, closing(pypdfium2.PdfDocument(content[content.index(PDF_MAGIC) :])) as pdf:
            if pdf.get_formtype() == pypdfium2.raw.FORMTYPE_ACRO_FORM:
                pdf.init_forms()
            pages = []
            for index in range(len(pdf)):
                place = f", page {index + 1}"
                with closing(pdf[index]) as page:
                    pages.append(_read_page(page))
            return pages, list(_beside_pages(pdf, name))
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise QajaxError(f"{name}: the PDF is locked. Save a copy without its password.") from None
        raise QajaxError(f"{name}{place}: the PDF is damaged: {first_line(error).rstrip('.')}.") from None


def _beside_pages(pdf: Any, name: str) -> Iterator[Skipped]:
    from pypdfium2 import raw

    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        yield Skipped(name, None, "Its XFA form is not read. Print it to a new PDF.")
    for index in range(pdf.count_attachments()):
        source = f"{name}, attachment {pdf.get_attachment(index).get_name()}"
        yield Skipped(source, None, "It is a file inside a PDF. Save it as a file of its own.")


def _check_unpacked_size(content: bytes, name: str) -> None:
    """Raises an error if the packed streams, other than pictures, exceed the size limit. PDFium has no limit itself."""
    left, view = size_limit(), memoryview(content)
    for stream in _PACKED_STREAM.finditer(content):
        if _PICTURE.search(content[max(stream.start() - 1000, 0) : stream.start()].rpartition(b" obj")[2]):
            continue
        unpacker = zlib.decompressobj()
        with suppress(zlib.error):  # The stream is packed in some other way, or is encrypted.
            for start in range(stream.end(), len(content), 4096):
                if (left := left - len(unpacker.decompress(view[start : start + 4096]))) < 0:
                    raise too_large(name)
                if unpacker.eof:
                    break


def _read_page(page: Any) -> Page:
    values = list(filled_in(page))
    with closing(page.get_textpage()) as text:
        characters = _Characters(text.raw, page.get_bbox(), is_form=bool(values))
        by_angle = characters.fragments()
    angle = max(by_angle, key=lambda each: sum(len(fragment.text) for fragment in by_angle[each]), default=0)
    view = _View(page.get_bbox(), angle)
    fields = [(value, view.box(*corners)) for value, corners in values]
    lines = lines_of(with_fields(by_angle.pop(angle, []), fields))
    share = _picture_share(page, has_text=bool(lines)) if len(lines) < _FULL_PAGE else 0.0
    turned = [*map(lines_of, by_angle.values())]
    return Page(lines, view.height, turned, picture_share=share, is_garbled=characters.is_garbled())


def _picture_share(page: Any, has_text: bool) -> float:
    """Returns the share of a page that pictures cover. On a page without text, any drawing may be writing."""
    from pypdfium2 import raw

    area = 0.0
    for each in page.get_objects():
        if each.type == raw.FPDF_PAGEOBJ_TEXT:
            if has_text and raw.FPDFTextObj_GetTextRenderMode(each) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                return 0.0  # This is the text that OCR lays over a scan.
        elif not has_text:
            return 1.0
        elif each.type == raw.FPDF_PAGEOBJ_IMAGE:
            scale = 1.0
            while each is not None:  # A picture is a unit square, scaled by its own matrix and those around it.
                matrix, each = each.get_matrix(), each.container
                scale *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
            area += scale
    return area / math.prod(page.get_size())


class _View:
    """Turns a page's own coordinates into those in which text at `angle` degrees is upright."""

    def __init__(self, page_box: tuple[float, ...], angle: int) -> None:
        self._cos, self._sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        self._top = 0.0
        _, self._top, _, bottom = self.box(*page_box)
        self.height = bottom - self._top

    def point(self, x: float, y: float) -> tuple[float, float]:
        return x * self._cos + y * self._sin, x * self._sin - y * self._cos - self._top

    def box(self, *corners: float) -> tuple[float, float, float, float]:
        """Returns the left, top, right and bottom edges of the box with these two opposite corners."""
        (x1, y1), (x2, y2) = self.point(*corners[:2]), self.point(*corners[2:])
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)


class _Characters:
    """Gathers one page's characters into fragments. A call to PDFium is slow, so most words are measured as a whole."""

    def __init__(self, handle: Any, page_box: tuple[float, ...], is_form: bool) -> None:
        from pypdfium2 import raw

        self._raw, self._handle, self._page_box = raw, handle, page_box
        self._views: dict[int, _View] = {}
        self._matrix, self._box, self._x, self._y = (
            raw.FS_MATRIX(),
            raw.FS_RECTF(),
            ctypes.c_double(),
            ctypes.c_double(),
        )
        self._font = ctypes.create_string_buffer(128)
        codes = (raw.FPDFText_GetUnicode(handle, index) for index in range(raw.FPDFText_CountChars(handle)))
        self._text = "".join(chr(code) if code <= 0x10FFFF else "\0" for code in codes)
        if is_form:  # Each blank becomes a wide gap, so the labels on its two sides are separate fragments.
            self._text = BLANK_TO_FILL.sub(lambda blank: " " * len(blank[0]), self._text)

    def is_garbled(self) -> bool:
        """Says whether more glyphs have no known letter than a page's bullets and the signs in its formulas explain."""
        return len(_UNKNOWN_GLYPH.findall(self._text)) > 0.1 * len(self._text)

    def fragments(self) -> dict[int, list[Fragment]]:
        """Returns the fragments by their angle in degrees, in the order in which they are drawn."""
        by_angle: dict[int, list[Fragment]] = {}
        done = 0
        for angle, start, end, piece in self._pieces():
            fragments = by_angle.setdefault(angle, [])
            if not (fragments and _extend(fragments[-1], piece, is_spaced=bool(self._text[done:start].strip("\r\n")))):
                self._raw.FPDFText_GetFontInfo(self._handle, start, self._font, len(self._font), None)
                piece.is_bold = bool(re.search(rb"(?i)bold|black|BX\d|-Medi", self._font.value))
                fragments.append(piece)
            done = end
        for fragment in (fragment for fragments in by_angle.values() for fragment in fragments):
            fragment.text = _spelled(fragment.text)
        kept = {angle: [each for each in fragments if each.text] for angle, fragments in by_angle.items()}
        return {angle: fragments for angle, fragments in kept.items() if fragments}

    def _pieces(self) -> Iterator[tuple[int, int, int, Fragment]]:
        """Yields each word on the page, cut where its baseline changes, with its angle and its characters' indices."""
        left, bottom, right, top = self._page_box
        for word in _WORD.finditer(re.sub(r"[\x1c-\x1f]", "_", self._text)):
            for low, high in pairwise([word.start(), *self._cuts(word), word.end()]):
                angle, piece = self._piece(low, high)
                if (
                    left - piece.size <= self._x.value <= right
                    and bottom - piece.size <= self._y.value <= top + piece.size
                ):
                    yield angle, low, high, piece

    def _cuts(self, word: re.Match[str]) -> list[int]:
        """Returns the indices in a word at which the baseline moves, or a wide gap opens."""
        first, last = (self._raw.FPDFText_GetFontSize(self._handle, index) for index in (word.start(), word.end() - 1))
        if first == last and not _MAY_BE_SHIFTED.search(word[0]):
            return []
        return [
            after.order
            for before, after in pairwise(self._piece(index, index + 1)[1] for index in range(*word.span()))
            if abs(after.baseline - before.baseline) > 0.1 * after.size
            or after.left - before.right > _WIDE_GAP * after.size
        ]

    def _piece(self, start: int, end: int) -> tuple[int, Fragment]:
        raw, matrix, box = self._raw, self._matrix, self._box
        raw.FPDFText_GetMatrix(self._handle, start, matrix)
        angle = 5 * round(math.degrees(math.atan2(matrix.b, matrix.a)) / 5) % 360
        view = self._views.get(angle) or self._views.setdefault(angle, _View(self._page_box, angle))
        raw.FPDFText_GetCharOrigin(self._handle, start, self._x, self._y)
        first, baseline = view.point(self._x.value, self._y.value)
        raw.FPDFText_GetLooseCharBox(self._handle, end - 1, box)
        last, top, right, bottom = view.box(box.left, box.top, box.right, box.bottom)
        size = abs(raw.FPDFText_GetFontSize(self._handle, start)) * math.hypot(matrix.c, matrix.d)
        if size < 2:  # A bitmap font states a size that means nothing.
            size = max(bottom - top, 10.0)
        return angle, Fragment(self._text[start:end], min(first, last), max(first, right), baseline, size, start)


def _extend(fragment: Fragment, piece: Fragment, is_spaced: bool) -> bool:
    """Adds `piece` to `fragment` if it continues it, and says whether it did."""
    size, rise = max(fragment.size, piece.size), fragment.baseline - piece.baseline
    gap = max(piece.left - fragment.right, fragment.left - piece.right)
    if (
        len(fragment.text) == 1
        and fragment.text.isupper()
        and 8 < piece.size < 0.55 * size
        and 0.2 * size < rise < size
        and gap < piece.size
    ):
        # A large initial stands on a later line, but belongs to the first.
        fragment.baseline, fragment.size, size, rise, gap, is_spaced = (
            piece.baseline,
            piece.size,
            piece.size,
            0,
            0,
            False,
        )
    if (
        gap > _WIDE_GAP * size
        or abs(rise) > 0.6 * size
        or (abs(rise) > 0.6 * piece.size and piece.size > 2 * fragment.size)
    ):
        return False
    # PDFium may add a space or a line end wherever the baseline moves, so there only the gap tells of a space.
    space = " " * (gap > 0.15 * size or (is_spaced and abs(rise) < 0.1 * size))
    if fragment.text[-1] == "]" and piece.text[0] in ".,;:)" and gap < 0.25 * size:
        space = ""  # This is the little room that is left after a footnote's mark.
    is_smaller = piece.size < 0.9 * fragment.size
    if rise > 0.15 * size and (is_smaller or not space):
        fragment.text = with_raised(fragment.text + space, piece.text)
    elif rise < -0.1 * size and is_smaller and not space:
        fragment.text = with_lowered(fragment.text, piece.text)
    elif rise < -0.15 * size and fragment.size < 0.9 * piece.size and len(fragment.text) <= 3:
        # The fragment so far is the raised number with which a footnote starts.
        fragment.text, fragment.baseline, fragment.size = (
            with_raised("", fragment.text) + piece.text,
            piece.baseline,
            piece.size,
        )
    else:
        if len(piece.text) > len(fragment.text):
            fragment.baseline, fragment.size = piece.baseline, piece.size
        fragment.text += space + piece.text
    fragment.left, fragment.right = min(fragment.left, piece.left), max(fragment.right, piece.right)
    return True


def _spelled(text: str) -> str:
    text = _TEX_LIGATURE.sub(lambda code: _TEX_LIGATURES[code[0]], text).translate(_CONTROLS)
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = _LOOSE_ACCENT.sub(lambda pair: pair[2].replace("\u0131", "i") + _ACCENTS[pair[1]], text)
        # A soft hyphen that ends a line is printed.
        text = unicodedata.normalize("NFC", plain(re.sub("[\u00ad\u2010]\\Z", "-", text)))
    return " ".join(text.split())
