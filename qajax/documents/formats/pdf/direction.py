"""Puts Hebrew and Arabic, which a PDF holds in the order in which they look, back in the order in which they are read.

This undoes Unicode's bidirectional algorithm. PDFium tries that too, but misplaces numbers, Latin words and brackets,
so its order is set aside and the glyphs are taken from left to right.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import regex

from qajax.documents.formats.pdf.lines import RIGHT_TO_LEFT, right_to_left_share, rows_of
from qajax.documents.formats.pdf.words import HAIR, STRUCK, Characters, Word

_R, _L = RIGHT_TO_LEFT.pattern, r"[\p{Bidi_Class=L}]"
_DIGITS, _SIGN = r"[\p{Bidi_Class=EN}\p{Bidi_Class=AN}]+", r"\p{Bidi_Class=ET}*"
_HEBREW_NUMBER = rf"{_SIGN}{_DIGITS}(?:[-+,./:]{_DIGITS})*{_SIGN}"
_ARABIC_NUMBER = rf"{_DIGITS}(?:[,./:\u060c]{_DIGITS})*"
"""After Arabic letters, a hyphen or a per cent sign is no part of a number."""
_NEUTRAL = r"[^\p{L}\p{N}()\[\]]"
_BRACKETED = rf"[(\[](?:(?!{_R})[^()\[\]])*[)\]]"
_LATIN = rf"(?:{_DIGITS})?{_L}(?:{_NEUTRAL}*+(?:{_L}\p{{M}}*|{_DIGITS}{_SIGN}|{_BRACKETED}|[(\[]{_L}))*+(?:\+\+|#)?"
_IN_HEBREW, _IN_ARABIC = (regex.compile(f"({_LATIN}|{number})") for number in (_HEBREW_NUMBER, _ARABIC_NUMBER))
"""These match what runs from left to right within a line that runs from right to left."""
_QUOTED = regex.compile(rf"(?:(?<!{_L}\P{{L}}*){_DIGITS}\W{{1,2}})?\p{{M}}*{_R}(?:(?:(?!{_L}).)*{_R})?")
"""Matches what runs from right to left within a line that runs from left to right."""
_ARABIC = regex.compile(r"\p{Bidi_Class=AL}")
_MARK = regex.compile(r"\p{Mn}")
_LAM_ALEF = regex.compile(r"\A(\u0644)([\u0622\u0623\u0625\u0627])\Z")
_STRETCH = regex.compile(r"(?<=\p{Arabic}\p{M}*)\u0640+(?=\p{M}*\p{Arabic})")
_OPENING, _CLOSING = "([{", ")]}"
_BRACKETS = regex.compile(r"[()\[\]{}]")
_MIRRORED = str.maketrans(_OPENING + _CLOSING, _CLOSING + _OPENING)


def in_visual_order(words: list[Word], characters: Characters) -> list[Word]:
    """Returns the words, with those of each line that has Hebrew or Arabic in it spelled from left to right."""
    if not any(RIGHT_TO_LEFT.search(word.text) for word in words):
        return words
    rows = [row for row in rows_of([*words, *characters.spaces()]) if any(RIGHT_TO_LEFT.search(w.text) for w in row)]
    taken = {word.start for row in rows for word in row}
    return [*(word for word in words if word.start not in taken), *(w for row in rows for w in _words(row, characters))]


def _words(row: Sequence[Word], characters: Characters) -> list[Word]:
    """Returns the runs of glyphs that touch each other in a line."""
    glyphs = _glyphs(row, characters)
    # PDFium misjudges the extent of a letter that has vowel marks, so beside one only a drawn space can be trusted.
    is_pointed = any(each.text.isspace() for each in glyphs) and any(_MARK.search(each.text) for each in glyphs)
    runs, is_spaced = list[Word](), False
    for glyph in glyphs:
        if glyph.text.isspace():
            is_spaced = True
            continue
        if runs and not is_spaced:
            last = runs[-1]
            slack = 0.5 if is_pointed and _MARK.search(last.text[-3:] + glyph.text) else HAIR
            if max(glyph.left - last.right, abs(glyph.baseline - last.baseline) / 2) < slack * last.size:
                last.text += glyph.text
                last.left, last.right = min(last.left, glyph.left), max(last.right, glyph.right)
                continue
        runs.append(replace(glyph, is_spaced=is_spaced))
        is_spaced = False
    return runs


def _glyphs(row: Sequence[Word], characters: Characters) -> list[Word]:
    """Returns a line's glyphs from left to right, each spelled in that direction too, with the marks that it bears."""
    letters = [letter for word in row for letter in ([word] if word.text == STRUCK else characters.letters(word))]
    glyphs, marks = list[Word](), list[Word]()
    for _, group in groupby(sorted(letters, key=attrgetter("left", "right")), lambda w: (w.left, w.text.isspace())):
        same = [*group]
        text = "".join(each.text for each in same)
        # Whichever way PDFium spells the ligature of lam and alef, the lam is read first.
        glyph = replace(same[-1], text=_LAM_ALEF.sub(r"\2\1", _MARK.sub("", text)))
        glyphs += [glyph] * bool(glyph.text)
        marks += (
            replace(glyph, text=mark, right=glyph.left if glyph.text else glyph.right) for mark in _MARK.findall(text)
        )
    for mark in marks if glyphs else []:
        glyph = glyphs[max(bisect_right(glyphs, (mark.left + mark.right) / 2, key=attrgetter("left")) - 1, 0)]
        glyph.text = mark.text + glyph.text if RIGHT_TO_LEFT.search(glyph.text) else glyph.text + mark.text
    # A narrow letter may be tucked in above the tail of the one before it.
    return sorted(glyphs, key=lambda each: each.left + each.right)


def in_reading_order(visual: str, page_share: float) -> str:
    """Returns a fragment's text as it is read. `page_share` is how much of its page runs from right to left."""
    letters = [*filter(str.isalpha, visual)]
    if RIGHT_TO_LEFT.search(visual):
        # No PDF says which way a line runs, so its words, the letters at its two ends and its page all have a vote.
        ends = sum(bool(RIGHT_TO_LEFT.match(letter)) for letter in letters[:1] + letters[-1:])
        runs_left = 2 * right_to_left_share(visual) + ends / 2 + page_share > 2
    elif not (runs_left := page_share > 0.5 and visual[0] in ".,:;!?"):
        return visual
    visual = _with_brackets_as_seen(visual, runs_left)
    text = _reversed(visual) if runs_left else _QUOTED.sub(lambda found: _reversed(found[0]), visual)
    return _STRETCH.sub("", text)


def _reversed(visual: str) -> str:
    parts = (_IN_ARABIC if _ARABIC.search(visual) else _IN_HEBREW).split(visual)
    parts[::2] = [part[::-1].translate(_MIRRORED) for part in parts[::2]]
    return "".join(reversed(parts))


def _with_brackets_as_seen(visual: str, runs_left: bool) -> str:
    """Returns the text with each bracket facing the words that it touches, or else the bracket that it closes.

    Some programs name a mirrored bracket by its look and others by its meaning, and PDFium mirrors some of them again.
    """
    depth = 0

    def as_seen(found: regex.Match[str]) -> str:
        nonlocal depth
        before, after = visual[max(found.start() - 1, 0) : found.start()], visual[found.end() : found.end() + 1]
        touches_before, touches_after = (bool(each.strip(" .,:;\u060c")) for each in (before, after))
        opens = touches_after if touches_before != touches_after else not depth
        if not (runs_left or RIGHT_TO_LEFT.search(visual, max(found.start() - 3, 0), found.end() + 3)):
            opens = found[0] in _OPENING
        depth = depth + 1 if opens else max(depth - 1, 0)
        return found[0] if (found[0] in _OPENING) == opens else found[0].translate(_MIRRORED)

    return _BRACKETS.sub(as_seen, visual)
