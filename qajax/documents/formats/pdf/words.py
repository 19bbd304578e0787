"""Reads the words of a PDF's page with their places, leaves out those printed twice, and marks those struck out."""

import ctypes
import math
import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median_low
from typing import Any

from qajax.documents.formats.pdf.drawings import Drawings, Rule, Rules
from qajax.documents.formats.pdf.forms import BLANK_TO_FILL
from qajax.documents.formats.pdf.hyphens import SOFT
from qajax.documents.formats.pdf.lines import Box, Fragment, View, rows_of

STRUCK = "\ufdd0"
"""This noncharacter holds the place of struck-out text, so that the words around it still make one line."""
HAIR = 0.05
"""The narrowest gap between two glyphs that is more than a rounding of their places, in font sizes."""

_WORD = re.compile(rf"[^\s\x02{SOFT}]+[\x02{SOFT}]?|[\x02{SOFT}]")
_MAY_BE_SHIFTED = re.compile(r"[\d*\u2020\u2021].|.[\d*\u2020\u2021]")
_MAY_BE_DOUBLED = re.compile(r"(\w)\1+(?:(\w)\2|\Z)|\A(\w{2,20})\3")
_UNKNOWN_GLYPH = re.compile(r"[\x00\x01\x03-\x08\x0b\x0c\x0e-\x1a\x7f-\x9f]")
_BOLD = re.compile(rb"(?i)bold|black|BX\d|-Medi")


@dataclass(slots=True)
class Word(Fragment):
    """A word, or a part of one that is set apart from the rest. Its `order` is that of the string that draws it."""

    start: int = 0
    end: int = 0
    """The indices of its characters among those of the page."""
    is_spaced: bool = False
    """Whether a space comes before it, be it drawn or only guessed by PDFium."""


class Characters:
    """One page's characters. A call to PDFium is slow, so a word is measured whole unless it may need to be cut."""

    def __init__(self, handle: Any, page_box: Box, drawings: Drawings, is_form: bool) -> None:
        from pypdfium2 import raw

        self._raw, self._handle, self._page_box, self._drawings = raw, handle, page_box, drawings
        self._views: dict[int, View] = {}
        self._matrix, self._box = raw.FS_MATRIX(), raw.FS_RECTF()
        self._x, self._y, self._font = ctypes.c_double(), ctypes.c_double(), ctypes.create_string_buffer(128)
        codes = (raw.FPDFText_GetUnicode(handle, index) for index in range(raw.FPDFText_CountChars(handle)))
        self.text = "".join(chr(code) if code <= 0x10FFFF else "\0" for code in codes)
        self.text = re.sub("\xad", lambda each: SOFT if self._takes_room(each.start()) else each[0], self.text)
        if hyphenated := {self._string(each.start()) for each in re.finditer("\x02", self.text)}:
            soft = drawings.ending_in_soft_hyphens(hyphenated)
            self.text = re.sub("\x02", lambda each: SOFT if self._string(each.start()) in soft else "\x02", self.text)
        if is_form:  # Each blank becomes a wide gap, so the labels on its two sides are separate fragments.
            self.text = BLANK_TO_FILL.sub(lambda blank: " " * len(blank[0]), self.text)

    def is_garbled(self) -> bool:
        """Says whether more glyphs have no known letter than a page's bullets and the signs in its formulas explain."""
        return len(_UNKNOWN_GLYPH.findall(self.text)) > 0.1 * len(self.text)

    def is_bold(self, word: Word) -> bool:
        self._raw.FPDFText_GetFontInfo(self._handle, word.start, self._font, len(self._font), None)
        return bool(_BOLD.search(self._font.value))

    def follows_space(self, index: int) -> bool:
        """Says whether the page itself draws a space before a character."""
        if index and self.text[index - 1].isspace() and self._is_drawn(index - 1):
            return True
        return (string := self._string(index)) in self._drawings.after_space and string != self._string(index - 1)

    def words(self) -> dict[int, list[Word]]:
        """Returns the words that are on the page, by their angle in degrees."""
        left, bottom, right, top = self._page_box
        by_angle, done = defaultdict[int, list[Word]](list), 0
        for found in _WORD.finditer(re.sub(r"[\x1c-\x1f]", "_", self.text)):
            for angle, word in self._parts(*found.span()):
                if (
                    left - word.size <= self._x.value <= right
                    and bottom - word.size <= self._y.value <= top + word.size
                ):
                    word.is_spaced = word.is_spaced or bool(self.text[done : word.start].strip("\r\n"))
                    by_angle[angle].append(word)
                    done = word.end
        return by_angle

    def glyphs(self, word: Word) -> list[Word]:
        """Returns the glyphs of a word. The letters of a ligature have the same place, and stay together."""
        return [_joined([*same]) for _, same in groupby(self.letters(word), lambda each: (each.left, each.baseline))]

    def letters(self, word: Word) -> list[Word]:
        return [self._word(index, index + 1)[1] for index in range(word.start, word.end)]

    def under(self, rule: Rule, words: Sequence[Word]) -> list[Word]:
        """Returns the characters of `words` that a line runs at least halfway across."""
        letters = (letter for word in words for letter in self.letters(word))
        return [
            each
            for each in letters
            if min(each.right, rule.end) - max(each.left, rule.start) >= (each.right - each.left) / 2
        ]

    def is_cut(self, letter: Word, level: float) -> bool:
        """Says whether a letter has ink both above and below `level`, which its font's size alone cannot tell."""
        left, right, bottom, top = edges = [ctypes.c_double() for _ in range(4)]
        self._raw.FPDFText_GetCharBox(self._handle, letter.start, *edges)
        view = self._views[self._word(letter.start, letter.end)[0]]
        _, highest, _, lowest = view.box(left.value, bottom.value, right.value, top.value)
        return highest < level < lowest

    def spaces(self) -> list[Word]:
        """Returns the spaces that the page draws in its upright lines."""
        drawn = (self._word(*each.span()) for each in re.finditer(r"\s", self.text) if self._is_drawn(each.start()))
        return [space for angle, space in drawn if not angle and space.right - space.left > HAIR * space.size]

    def split(self, word: Word, test: Callable[[Word], bool]) -> list[tuple[bool, Word]]:
        """Returns the parts of a word whose glyphs pass `test`, and the parts between those, each with its result."""
        parts = [(passes, _joined([*glyphs])) for passes, glyphs in groupby(self.glyphs(word), test)]
        parts[0][1].is_spaced = word.is_spaced
        return parts if len(parts) > 1 else [(parts[0][0], word)]

    def _parts(self, start: int, end: int) -> Iterator[tuple[int, Word]]:
        """Yields a word with its angle, cut where the baseline moves, a gap opens, or one string runs into the next."""
        angle, whole = self._word(start, end)
        is_one_string = self._drawings.order.get(self._string(end - 1)) == whole.order
        size_at = self._raw.FPDFText_GetFontSize
        may_shift = _MAY_BE_SHIFTED.search(whole.text) or (
            not is_one_string and size_at(self._handle, start) != size_at(self._handle, end - 1)
        )
        is_plain = is_one_string and not may_shift and whole.right > whole.left
        if end - start == 1 or (is_plain and not _MAY_BE_DOUBLED.search(whole.text)):
            yield angle, whole
            return
        places = [self._place(index, index, self._views[angle]) for index in range(start, end)]
        strings = [None, *map(self._string, range(start, end)), None]
        # The letters of a heading may all be set wide apart.
        spacing = max(median_low(after[0] - before[1] for before, after in pairwise(places)), 0) * (len(places) > 2)
        cuts = {start: False}
        for index, (before, after) in enumerate(pairwise(places), start=1):
            gap, rise = (after[0] - before[1]) / whole.size, abs(after[2] - before[2]) / whole.size
            is_level, is_new = rise <= 0.1, strings[index] != strings[index + 1]
            is_apart = gap > min(HAIR + spacing / whole.size, 0.8)
            steps_back = before[0] != after[0] and after[0] - before[0] < 0.6 * (before[1] - before[0])
            # Where each glyph is a string of its own, the start of a string means nothing.
            is_seam = is_new and strings[index - 1] == strings[index] and strings[index + 1] == strings[index + 2]
            if (is_apart or steps_back or is_seam) if is_level else may_shift:
                cuts[start + index] = is_new and gap > HAIR and strings[index + 1] in self._drawings.after_space
        for low, high in pairwise([*cuts, end]):
            angle, part = self._word(low, high)
            part.is_spaced = cuts[low]
            yield angle, part

    def _takes_room(self, index: int) -> bool:
        glyph = self._word(index, index + 1)[1]
        return glyph.right - glyph.left > HAIR * glyph.size

    def _is_drawn(self, index: int) -> bool:
        return not self._raw.FPDFText_IsGenerated(self._handle, index)

    def _string(self, index: int) -> bytes:
        return bytes(self._raw.FPDFText_GetTextObject(self._handle, index))

    def _place(self, first: int, last: int, view: View) -> tuple[float, float, float]:
        """Returns the left edge, the right edge and the baseline of the characters from `first` to `last`."""
        box = self._box
        self._raw.FPDFText_GetCharOrigin(self._handle, first, self._x, self._y)
        self._raw.FPDFText_GetLooseCharBox(self._handle, last, box)
        left, baseline = view.point(self._x.value, self._y.value)
        right = max(view.point(box.left, box.top)[0], view.point(box.right, box.bottom)[0])
        return (left, max(left, right), baseline) if math.isfinite(left + right + baseline) else (0, 0, 0)

    def _word(self, start: int, end: int) -> tuple[int, Word]:
        matrix = self._matrix
        self._raw.FPDFText_GetMatrix(self._handle, start, matrix)
        turn = math.degrees(math.atan2(matrix.b, matrix.a))
        angle = 5 * round(turn / 5) % 360 if math.isfinite(turn) else 0
        view = self._views.get(angle) or self._views.setdefault(angle, View(self._page_box, angle))
        left, right, baseline = self._place(start, end - 1, view)
        size = abs(self._raw.FPDFText_GetFontSize(self._handle, start)) * math.hypot(matrix.c, matrix.d)
        if not 2 <= size < math.inf:  # A bitmap font states a size that means nothing.
            _, top, _, bottom = view.box(self._box.left, self._box.top, self._box.right, self._box.bottom)
            size = bottom - top if 10 < bottom - top < math.inf else 10.0
        order = self._drawings.order.get(self._string(start), 0)
        return angle, Word(self.text[start:end], left, right, baseline, size, order, start=start, end=end)


def _joined(glyphs: Sequence[Word]) -> Word:
    first, text = glyphs[0], "".join(each.text for each in glyphs)
    left, right = min(each.left for each in glyphs), max(each.right for each in glyphs)
    return Word(text, left, right, first.baseline, first.size, first.order, start=first.start, end=glyphs[-1].end)


def without_repeats(words: list[Word], characters: Characters) -> list[Word]:
    """Returns the words without the glyphs that are printed again a hair aside, to look bold or to cast a shadow."""
    parts: dict[int, list[tuple[bool, Word]]] = {}
    for row in rows_of(words):
        if any(after.left < before.right - HAIR * after.size for before, after in pairwise(row)):
            printed = defaultdict[str, list[Word]](list)
            for word in sorted(row, key=lambda each: each.start):
                parts[word.start] = _repeats(word, printed, characters)
    return [part for word in words for is_repeat, part in parts.get(word.start, [(False, word)]) if not is_repeat]


def _repeats(word: Word, printed: dict[str, list[Word]], characters: Characters) -> list[tuple[bool, Word]]:
    """Splits a word into what is among the `printed` glyphs of its line and what is new, and adds the new to them."""

    def is_repeat(glyph: Word) -> bool:
        same, reach = printed[glyph.text], min(0.2 * glyph.size, 0.7 * (glyph.right - glyph.left))
        index = bisect_left(same, glyph.left - reach, key=lambda each: each.left)
        found = any(
            each.left < glyph.left + reach
            and abs(each.baseline - glyph.baseline) < 0.2 * glyph.size
            and not word.start <= each.start < word.end
            for each in same[index : index + 3]
        )
        if not found:
            insort(same, glyph, key=lambda each: each.left)
        return found

    return characters.split(word, is_repeat)


def with_struck_marked(
    words: list[Word], rules: Rules, walls: Rules, marked: Sequence[Box], characters: Characters
) -> list[Word]:
    """Returns the words, with `STRUCK` for what a line runs through, and for what lies in the `marked` boxes."""
    if not (rules or marked):
        return words
    middles = Rules(Rule((top + bottom) / 2, left, right) for left, top, right, bottom in marked)
    crossed, struck = defaultdict[Rule, list[Word]](list), list[Word]()
    for word in words:
        for rule in rules.across(word, reach=0.17):
            if rule.thickness < 0.25 * word.size:
                crossed[rule].append(word)
        for rule in middles.across(word, reach=0.45):
            struck += characters.under(rule, [word])
    for rule, under in crossed.items():
        if _is_strike(rule, under, walls, characters):
            struck += characters.under(rule, under)
    indices, result = {letter.start for letter in struck}, list[Word]()
    for word in words:
        if indices.isdisjoint(range(word.start, word.end)):
            result.append(word)
        else:
            parts = characters.split(word, lambda glyph: glyph.start in indices)
            result += (replace(part, text=STRUCK) if is_struck else part for is_struck, part in parts)
    return result


def _is_strike(rule: Rule, crossed: Sequence[Word], walls: Rules, characters: Characters) -> bool:
    """Says whether a line starts and ends with the words that it crosses, unlike a table's rule or a chart's grid."""
    if all(walls.within(end - 1, end + 1, rule.level - 1, rule.level + 1) for end in (rule.start, rule.end)):
        return False
    length, size = rule.end - rule.start, crossed[0].size
    before, after = min(each.left for each in crossed) - rule.start, rule.end - max(each.right for each in crossed)
    if max(before, after) > size and max(before, 0) + max(after, 0) > 0.2 * length:
        return False
    letters = [each for each in characters.under(rule, crossed) if each.text.isalnum()]
    # A comma is struck out by a line above it. A longer line over no letters is a fraction's bar over its brackets.
    return any(characters.is_cut(each, rule.level) for each in letters) if letters else length < 2 * size
