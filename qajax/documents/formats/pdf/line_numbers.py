"""Removes the numbers that count a page's lines down its margin, and leaves those of lists and tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import regex

from qajax.documents.formats.pdf.lines import MARGIN, Fragment, Line, Page, lines_of

_LINE_NUMBER = re.compile(r"[0-9]{1,5}")
_LEAD = re.compile(r"\(?[\w.]{1,5}[.)]|[QA]:?")
"""Matches the number of a paragraph, or the mark of a question or answer in a transcript."""
_MID_SENTENCE = regex.compile(r"[\p{Ll}\p{Lo}]")
_NEW_SENTENCE = regex.compile(r"\A\W*\p{Lu}|[.!?\u3002](?: \p{Lu}| ?\p{Lo})")
_STOP = re.compile(r"\w{3}[.?](?: |\Z)")
"""Matches the end of a sentence, but not that of a short abbreviation."""
_ITEM_END = re.compile(r"(?:[.!?:;\u3002]\W?|; and|; or)\Z")
_FULL_LINE = 30


def without_line_numbers(pages: Sequence[Page]) -> list[Page]:
    """Returns the pages without the numbers that count their lines down one margin, as those of a pleading do.

    One page must show that they number no list or table. Those at the same place on the other pages then go too.
    """
    columns = [[column for end in (0, -1) if (column := _numbers_beside(page, end))] for page in pages]
    places = {
        place
        for page, found in zip(pages, columns, strict=True)
        for column in found
        if _count_lines(column, page)
        for place in _places(column)
    }

    def unnumbered(page: Page, found: Sequence[Sequence[Fragment]]) -> Page:
        gone = {id(each) for column in found if places & _places(column) for each in column}
        kept = (each for line in page.lines for each in line.fragments if id(each) not in gone)
        return replace(page, lines=lines_of(kept)) if gone else page

    return [*map(unnumbered, pages, columns)]


def _places(numbers: Sequence[Fragment]) -> set[tuple[int, int]]:
    """Returns the edges and sizes of numbers. Those that are set alike share one, however many digits they have."""
    return {(round(edge), round(each.size)) for each in numbers for edge in (each.left, each.right)}


def _numbers_beside(page: Page, end: int) -> list[Fragment]:
    """Returns the numbers that rise evenly down the left of a page, or its right if `end` is -1, clear of all text."""
    outermost = [each for line in page.lines if _LINE_NUMBER.fullmatch((each := line.fragments[end]).text)]
    if not outermost:
        return []
    middle = sorted(outermost, key=lambda each: each.left)[len(outermost) // 2]
    fragments = [each for line in page.lines for each in line.fragments]
    in_line = [each for each in fragments if each.left < middle.right + 1 and each.right > middle.left - 1]
    numbers = [each for each in in_line if _LINE_NUMBER.fullmatch(each.text)]
    steps = {int(below.text) - int(above.text) for above, below in pairwise(numbers)}
    if len(steps) > 1 or not steps <= {1, 2, 3, 4, 5, 10}:
        return []
    # A table has a heading over its numbers, and a list has its introduction there. A firm's name is in small print.
    outside = [each for each in fragments if (each.left > middle.right if end else each.right < middle.left)]
    others = [each for each in in_line if not _LINE_NUMBER.fullmatch(each.text)]
    others += (each for each in outside if each.size > 0.75 * middle.size)
    top = min(numbers[0].baseline - 2.5 * middle.size, MARGIN * page.height)
    bottom = max(numbers[-1].baseline, (1 - MARGIN) * page.height)
    return [] if any(top < each.baseline <= bottom for each in others) else numbers


def _count_lines(numbers: Sequence[Fragment], page: Page) -> bool:
    """Says whether numbers count lines: sentences run on past them, or they count prose, empty lines and all."""
    own, step = set(map(id, numbers)), int(numbers[-1].text) - int(numbers[-2].text) if len(numbers) > 1 else 0
    rows = [
        (Line(rest), len(rest) < len(line.fragments))
        for line in page.lines
        if line.baseline > numbers[0].baseline - 2 * step * line.size and line.baseline < numbers[-1].baseline + 2
        if (rest := [each for each in line.fragments if id(each) not in own])
    ]
    if not step or 2 * sum(len(line.cells) > 1 + bool(_LEAD.fullmatch(line.texts[0])) for line, _ in rows) > len(rows):
        return False
    if step > 1:
        return int(numbers[0].text) % step == 0 and len(rows) > 0.6 * step * len(numbers)
    numbered = [line.text for line, is_numbered in rows if is_numbered]
    runs_on = sum(
        len(above.text) > _FULL_LINE and not _ITEM_END.search(above.text) and bool(_MID_SENTENCE.match(below.text))
        for (above, _), (below, is_numbered) in pairwise(rows)
        if is_numbered
    )
    if len(numbers) >= 20 and numbers[0].text == "1":
        # A diary or a sheet to sign has empty lines too, but no prose.
        has_prose = runs_on > 0 or any(len(text) > _FULL_LINE and _STOP.search(text) for text in numbered)
        return runs_on > 1 or (has_prose and len(numbered) < len(numbers))
    # The items of a list may all start in lower case, and then none of them starts or ends a sentence.
    has_sentences = any(_NEW_SENTENCE.search(text) for text in numbered)
    return has_sentences and runs_on >= max(2, len(rows) / 5)
