"""Joins the words of a PDF's page into fragments, each of which ends at a wide gap or at the wall of a table's cell."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

from qajax.documents.formats.pdf.direction import in_reading_order, in_visual_order
from qajax.documents.formats.pdf.drawings import Rule, Rules, cell_around
from qajax.documents.formats.pdf.hyphens import SOFT
from qajax.documents.formats.pdf.lines import RIGHT_TO_LEFT, Box, Fragment, are_walled, right_to_left_share, rows_of
from qajax.documents.formats.pdf.words import HAIR, STRUCK, Characters, Word, with_struck_marked, without_repeats
from qajax.documents.formats.tables import is_number
from qajax.documents.formats.typography import plain, with_lowered, with_raised

_WIDE_GAP = 0.8
"""The gap, in font sizes, that ends a fragment. The gutter between columns can be as narrow as one font size."""
_NARROWEST_SPACE = 0.2
_NEAR_ROWS = 4
_CELL_END, _CELL_START = re.compile(r".[\w%)]\Z"), re.compile(r"[\w$\u00a3\u20ac(\u2212-]\S")
_ITEM_MARK = re.compile(r".|\(?\w{1,5}\)|\d{1,2}(?:\.\d)*")
_STRUCK_TEXT = re.compile(f"(?: ?{STRUCK})+(?=[.,;:)])|(?<=\\()(?:{STRUCK} ?)+|{STRUCK}")
# PDFium gives a hyphen at a line's end as U+0002. Other control characters are glyphs whose meaning it does not know.
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0xFFFF]) | {0x02: "-", 0xFFFE: "-"}
# These are the places of the ligatures in TeX's fonts, which show through when a font has no table of meanings.
_TEX_LIGATURES = {"\x1b": "ff", "\x1c": "fi", "\x1d": "fl", "\x1e": "ffi", "\x1f": "ffl"}
_TEX_LIGATURE = re.compile(r"(?<=[a-zA-Z])[\x1b-\x1f]|[\x1b-\x1f](?=[a-z])")
_ACCENTS = {"\u00b4": "\u0301", "\u00a8": "\u0308", "\u02c6": "\u0302", "\u02dc": "\u0303", "\u02c7": "\u030c"}
_LOOSE_ACCENT = re.compile(f"([{''.join(_ACCENTS)}])([aeiouyAEIOUY\u0131]|(?<=[\u02dc\u02c7])[a-zA-Z])")


def fragments_of(
    words: list[Word], characters: Characters, rules: tuple[list[Rule], list[Rule]], struck: Sequence[Box]
) -> list[Fragment]:
    """Returns the fragments of the words at one angle. `rules` are the page's horizontal and vertical lines."""
    floors, drawn_walls = map(Rules, rules)
    words = with_struck_marked(without_repeats(words, characters), floors, drawn_walls, struck, characters)
    if share := right_to_left_share(characters.text):
        words = in_visual_order(words, characters)
    walls = Rules([*rules[1], *_undrawn_walls(rows_of(words), characters)])
    for word in words if walls else []:
        # A line that is no taller than one row is the side of a box around a word.
        before, after = walls.around((word.left + word.right) / 2, word.middle, word.middle, 2 * word.size)
        word.walls = before.level, after.level
    fragments: list[Fragment] = []
    for word in _whole(words):
        if not fragments or are_walled(fragments[-1], word) or not _extend(fragments[-1], word):
            word.is_bold = characters.is_bold(word)
            fragments.append(word)
    kept: list[Fragment] = []
    for each in fragments:
        is_struck = STRUCK in each.text
        each.text = _spelled(in_reading_order(each.text, share) if share else each.text)
        each.cell = cell_around(each, floors, drawn_walls) if floors and drawn_walls else None
        if each.text:
            kept.append(each)
        elif (
            is_struck and kept and 0 < (drop := (each.baseline - kept[-1].baseline) / each.size) < kept[-1].depth + 1.6
        ):
            kept[-1].depth = drop  # A line that is struck out whole leaves no gap in its paragraph.
    return kept


def _undrawn_walls(rows: Sequence[Sequence[Word]], characters: Characters) -> Iterator[Rule]:
    """Yields a line down each narrow gap that is no space between words, and that the rows around it have too."""
    gaps = [[*pairwise(row)] for row in rows]
    # TeX and some other programs draw no spaces at all, and leave a gap for each.
    draws_spaces = sum(characters.follows_space(row[1].start) for row in rows if len(row) > 1) >= len(rows) / 5

    def is_space(before: Word, after: Word) -> bool:
        is_turned = _width(before, after) >= _NARROWEST_SPACE and RIGHT_TO_LEFT.search(before.text + after.text)
        return bool(is_turned) or characters.follows_space(after.start)

    def is_seam(before: Word, after: Word) -> bool:
        if not HAIR < (gap := _width(before, after)) <= _WIDE_GAP:
            return False
        are_numbers = is_number(before.text) and is_number(after.text)
        if gap >= _NARROWEST_SPACE:
            # The pages that an index lists end in commas.
            is_clear = before.order != after.order and before.text[-1] not in ".," and (draws_spaces or are_numbers)
        else:
            is_clear = gap > 2 * HAIR or are_numbers or before.text[-1].isdigit() or after.text[0].isdigit()
            is_clear = is_clear and bool(_CELL_END.search(before.text[-2:]) and _CELL_START.match(after.text))
        return is_clear and abs(before.baseline - after.baseline) < 0.1 * after.size and not is_space(before, after)

    seams = [(number, gap) for number, row in enumerate(gaps) for gap in row if is_seam(*gap)]
    for number, (before, after) in seams:
        if before is rows[number][0] and _ITEM_MARK.fullmatch(before.text):
            continue
        # A formula sets single digits close together, but only a table does so with longer numbers.
        are_amounts = all(is_number(each.text) and len(each.text) > 2 for each in (before, after))
        low, high, reached, support = before.right, after.left, [after.baseline], 0
        for side in (gaps[max(number - _NEAR_ROWS, 0) : number][::-1], gaps[number + 1 : number + 1 + _NEAR_ROWS]):
            baseline = after.baseline
            for row in side:
                if (place := bisect_left(row, low, key=lambda gap: gap[1].left)) == len(row):
                    break
                left, right = row[place]
                is_wide, is_far = _width(left, right) > _WIDE_GAP, abs(right.baseline - baseline) > 3 * after.size
                if is_far or left.right >= high or (not is_wide and is_space(left, right)):
                    break
                is_in_line = min(abs(left.right - before.right), abs(right.left - after.left)) < 0.1 * after.size
                support += (is_in_line or are_amounts) and (is_wide or is_seam(left, right))
                low, high, baseline = max(low, left.right), min(high, right.left), right.baseline
                reached.append(baseline)
        if support >= (1 if are_amounts or (before.text[-1].isalnum() and after.text[0].isdigit()) else 2):
            yield Rule((low + high) / 2, min(reached) - after.size, max(reached) + after.size / 3)


def _width(before: Fragment, after: Fragment) -> float:
    """Returns the width of the gap between two words, in font sizes."""
    return (after.left - before.right) / after.size


def _whole(parts: Sequence[Word]) -> list[Word]:
    """Returns the words, each put together again where it was cut at a gap that has turned out to be no wall."""
    words = list(parts[:1])
    for part in parts[1:]:
        last = words[-1]
        is_level = abs(part.baseline - last.baseline) < 0.1 * part.size and part.size == last.size
        if is_level and not part.is_spaced and abs(_width(last, part)) < 0.15 and not are_walled(last, part):
            last.text, last.right = last.text + part.text, part.right
        else:
            words.append(part)
    return words


def _extend(fragment: Fragment, word: Word) -> bool:
    """Adds `word` to `fragment` if it continues it, and says whether it did."""
    size, rise = max(fragment.size, word.size), fragment.baseline - word.baseline
    gap, is_spaced = max(word.left - fragment.right, fragment.left - word.right), word.is_spaced
    if (
        len(fragment.text) == 1
        and fragment.text.isupper()
        and 8 < word.size < 0.55 * size
        and 0.2 * size < rise < size
        and gap < word.size
    ):
        # A large initial stands on a later line, but belongs to the first.
        fragment.baseline, fragment.size = word.baseline, word.size
        size, rise, gap, is_spaced = word.size, 0, 0, False
    if gap > _WIDE_GAP * size or abs(rise) > 0.6 * size:
        return False
    # PDFium may add a space or a line end wherever the baseline moves, so there only the gap tells of a space.
    space = " " * (gap > 0.15 * size or (is_spaced and abs(rise) < 0.1 * size))
    if fragment.text[-1] == "]" and word.text[0] in ".,;:)" and gap < 0.25 * size:
        space = ""  # This is the little room that is left after a footnote's mark.
    is_smaller = word.size < 0.9 * fragment.size
    if word.text == STRUCK:
        fragment.text += space + STRUCK
    elif rise > 0.15 * size and (is_smaller or not space):
        fragment.text = with_raised(fragment.text + space, word.text)
    elif rise < -0.1 * size and is_smaller and not space:
        fragment.text = with_lowered(fragment.text, word.text)
    elif rise < -0.15 * size and fragment.size < 0.9 * word.size and len(fragment.text) <= 3:
        # The fragment so far is the raised number with which a footnote starts.
        fragment.text = with_raised("", fragment.text) + word.text
        fragment.baseline, fragment.size = word.baseline, word.size
    else:
        if len(word.text) > len(fragment.text):
            fragment.baseline, fragment.size = word.baseline, word.size
        fragment.text += space + word.text
    fragment.left, fragment.right = min(fragment.left, word.left), max(fragment.right, word.right)
    return True


def _spelled(text: str) -> str:
    text = _TEX_LIGATURE.sub(lambda code: _TEX_LIGATURES[code[0]], text).translate(_CONTROLS)
    if not text.isascii():
        text = _STRUCK_TEXT.sub("", text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = _LOOSE_ACCENT.sub(lambda pair: pair[2].replace("\u0131", "i") + _ACCENTS[pair[1]], text)
        text = re.sub(f"[\xad{SOFT}]\\Z", f"{SOFT}-", re.sub("\u2010\\Z", "-", text))
        text = unicodedata.normalize("NFC", plain(text))
    return " ".join(text.split())
