"""Reads what a PDF's page draws besides its letters: the straight lines that rule tables and strike out words."""

import ctypes
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from qajax.documents.formats.pdf.lines import Box, Fragment, View

_THICKEST, _WIDEST_BREAK, _STRIP = 4.0, 2.0, 32.0
"""The thickest bar that is a line, the widest break within one line, and the width of a strip of `Rules`, in points."""
_MOST_PASSED = 40
"""The most lines that a search passes on its way to the nearest, so that a dense drawing cannot make it slow."""


class Rule(NamedTuple):
    """A horizontal line at the height `level`, or a vertical one at that distance from the left."""

    level: float
    start: float
    end: float
    thickness: float = math.inf
    """This is infinite for a line that cannot strike anything out, such as a white one or the side of a box."""


class Rules:
    """Parallel lines, listed by the strips that they cross, so that those near a place are found at once."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        joined: list[Rule] = []
        for rule in sorted(rules, key=lambda each: (round(each.level), each.start)):
            # A table's rules are often drawn cell by cell.
            if joined and round(joined[-1].level) == round(rule.level) and rule.start <= joined[-1].end + _WIDEST_BREAK:
                joined[-1] = joined[-1]._replace(end=max(joined[-1].end, rule.end))
            else:
                joined.append(rule)
        self._strips = defaultdict[int, list[Rule]](list)
        for rule in sorted(joined):
            for strip in _strips(rule.start, rule.end):
                self._strips[strip].append(rule)

    def __bool__(self) -> bool:
        return bool(self._strips)

    def within(self, low: float, high: float, start: float, end: float) -> set[Rule]:
        """Returns the lines with a level from `low` to `high` that run anywhere between `start` and `end`."""
        found = set[Rule]()
        for rules in filter(None, map(self._strips.get, _strips(start, end))):
            near = rules[bisect_left(rules, (low,)) : bisect_left(rules, (high,))]
            found.update(rule for rule in near if rule.start < end and rule.end > start)
        return found

    def across(self, word: Fragment, reach: float) -> set[Rule]:
        """Returns the horizontal lines that pass within `reach` font sizes of the middle of a word."""
        return self.within(word.middle - reach * word.size, word.middle + reach * word.size, word.left, word.right)

    def around(self, level: float, start: float, end: float, shortest: float = 0.0) -> tuple[Rule, Rule]:
        """Returns the nearest lines before and after `level` that run all the way from `start` to `end`.

        Where there is none, the line is endless and infinitely far away.
        """
        rules = self._strips.get(int(start // _STRIP), [])
        index = bisect_left(rules, (level,))

        def first(side: list[Rule], far: float) -> Rule:
            whole = (each for each in side if each.start <= start and each.end >= max(end, each.start + shortest))
            return next(whole, None) or Rule(far, -math.inf, math.inf)

        before, after = rules[max(index - _MOST_PASSED, 0) : index], rules[index : index + _MOST_PASSED]
        return first(before[::-1], -math.inf), first(after, math.inf)


def cell_around(fragment: Fragment, floors: Rules, walls: Rules) -> Box | None:
    """Returns the ruled cell that a fragment lies in. A table with no outer border ends where its rules do."""
    sides = walls.around((fragment.left + fragment.right) / 2, fragment.middle, fragment.middle, 2 * fragment.size)
    if not (drawn := [side for side in sides if math.isfinite(side.level)]):
        return None
    left, right = (side.level for side in sides)
    start, end = (
        left + 2 if math.isfinite(left) else fragment.left,
        right - 2 if math.isfinite(right) else fragment.right,
    )
    ends = floors.around(fragment.middle, start, end)
    # A rule that the walls do not reach belongs to something else.
    top, bottom = min(side.start for side in drawn), max(side.end for side in drawn)
    if not (met := [each for each in ends if top - _THICKEST < each.level < bottom + _THICKEST]):
        return None
    left, right = max(left, min(each.start for each in met)), min(right, max(each.end for each in met))
    return left, max(ends[0].level, top), right, min(ends[1].level, bottom)


def _strips(start: float, end: float) -> range:
    """Returns the strips from `start` to `end`. A line may run far beyond the largest page that a PDF can have."""
    return range(int(max(start, -14_400) // _STRIP), int(min(end, 14_400) // _STRIP) + 1)


class Drawings:
    """The straight lines of a page, and the order in which it draws its strings. A string is known by its address."""

    def __init__(self, page: Any) -> None:
        from pypdfium2 import PdfMatrix, raw

        self._raw = raw
        self._floats = [ctypes.c_float() for _ in range(4)]
        self._lines: list[tuple[Box, float]] = []
        self._blank: tuple[float, float] | None = None
        self._page, self._strings = page, list[Any]()
        self.order: dict[bytes, int] = {}
        self.after_space: set[bytes] = set()
        """The strings that follow one of nothing but a space, which PDFium leaves out of a page's text."""
        self._walk((raw.FPDFPage_GetObject(page, n) for n in range(raw.FPDFPage_CountObjects(page))), PdfMatrix())

    def rules(self, view: View) -> tuple[list[Rule], list[Rule]]:
        """Returns the lines that are horizontal in `view`, and those that are vertical."""
        horizontal, vertical = list[Rule](), list[Rule]()
        for ends, thickness in self._lines:
            left, top, right, bottom = view.box(*ends)
            if bottom - top < min(_THICKEST, (right - left) / 4):
                horizontal.append(Rule((top + bottom) / 2, left, right, thickness))
            elif right - left < min(_THICKEST, (bottom - top) / 4):
                vertical.append(Rule((left + right) / 2, top, bottom))
        return horizontal, vertical

    def ending_in_soft_hyphens(self, strings: set[bytes]) -> set[bytes]:
        """Returns those of `strings` that end in a soft hyphen.

        PDFium gives every hyphen at a line's end the same code, so these strings alone are read again as one long line.
        That spoils the open page for anything but the text that has been loaded from it.
        """
        raw, soft = self._raw, set[bytes]()
        for place, each in enumerate(self._strings):
            raw.FPDFPageObj_SetIsActive(each, bytes(each) in strings)
            raw.FPDFPageObj_SetMatrix(each, raw.FS_MATRIX(1, 0, 0, 1, 1000 * place, 0))
        text = raw.FPDFText_LoadPage(self._page)
        for index in range(raw.FPDFText_CountChars(text)):
            if (code := raw.FPDFText_GetUnicode(text, index)) > ord(" "):
                (soft.add if code == 0xAD else soft.discard)(bytes(raw.FPDFText_GetTextObject(text, index)))
        raw.FPDFText_ClosePage(text)
        return soft

    def _walk(self, objects: Iterable[Any], outer: Any) -> None:
        from pypdfium2 import PdfMatrix

        raw, (left, _, right, _), own = self._raw, self._floats, self._raw.FS_MATRIX()
        for each in objects:
            kind = raw.FPDFPageObj_GetType(each)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self.order[bytes(each)] = len(self.order)
                self._strings.append(each)
                raw.FPDFPageObj_GetBounds(each, *self._floats)
                if (is_blank := right.value - left.value < 0.01) or self._blank:
                    raw.FPDFPageObj_GetMatrix(each, own)
                    # A soft hyphen or a joiner is blank too, but takes no room.
                    if self._blank and math.dist(self._blank, outer.on_point(own.e, own.f)) > 0.2:
                        self.after_space.add(bytes(each))
                    self._blank = (self._blank or outer.on_point(own.e, own.f)) if is_blank else None
            elif kind in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_FORM) and raw.FPDFPageObj_GetMatrix(each, own):
                matrix = PdfMatrix.from_raw(own).multiply(outer)
                if kind == raw.FPDF_PAGEOBJ_PATH:
                    self._lines += (line for line in self._lines_of(each, matrix) if math.isfinite(sum(line[0])))
                else:
                    count = raw.FPDFFormObj_CountObjects(each)
                    self._walk([raw.FPDFFormObj_GetObject(each, index) for index in range(count)], matrix)

    def _lines_of(self, path: Any, matrix: Any) -> Iterator[tuple[Box, float]]:
        """Yields the two ends and the thickness of each straight line and thin bar in a path."""
        raw, is_stroked, width = self._raw, ctypes.c_int(), ctypes.c_float()
        raw.FPDFPath_GetDrawMode(path, ctypes.c_int(), is_stroked)
        if is_stroked:
            raw.FPDFPageObj_GetStrokeWidth(path, width)
        pen = width.value * math.sqrt(abs(matrix.a * matrix.d - matrix.b * matrix.c))
        red, green, blue, alpha = colour = [ctypes.c_uint() for _ in range(4)]
        (raw.FPDFPageObj_GetStrokeColor if is_stroked else raw.FPDFPageObj_GetFillColor)(path, *colour)
        if not alpha or min(red.value, green.value, blue.value) > 240:
            pen = math.inf
        for part in self._parts(path, matrix):
            xs, ys, _ = zip(*part, strict=True)
            left, bottom, right, top = min(xs), min(ys), max(xs), max(ys)
            x, y, thinnest = (left + right) / 2, (bottom + top) / 2, min(right - left, top - bottom)
            if thinnest < _THICKEST and (is_stroked or thinnest > 0.01):
                yield (
                    (left, y, right, y) if right - left > thinnest else (x, bottom, x, top),
                    pen + thinnest * (len(part) > 2),
                )
            elif is_stroked:
                yield from (((*a[:2], *b[:2]), math.inf) for a, b in pairwise(part) if b[2] == raw.FPDF_SEGMENT_LINETO)

    def _parts(self, path: Any, matrix: Any) -> list[list[tuple[float, float, int]]]:
        """Returns the points of each part of a path that is drawn without lifting the pen, and how each is reached."""
        raw, (x, y, _, _) = self._raw, self._floats
        parts: list[list[tuple[float, float, int]]] = []
        for index in range(raw.FPDFPath_CountSegments(path)):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            if (kind := raw.FPDFPathSegment_GetType(segment)) == raw.FPDF_SEGMENT_MOVETO or not parts:
                parts.append([])
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            parts[-1].append((*matrix.on_point(x.value, y.value), kind))
        return parts
