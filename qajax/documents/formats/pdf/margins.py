"""Takes the running headers, footers and page numbers out of a PDF's pages, where they would split sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from qajax.documents.formats.pdf.lines import Line, Page, body_size, line_pitch

_MOST_LINES = 4
_OUTER_MARGIN, _MARGIN = 0.075, 0.2
"""The shares of a page's height in which body text is rare, and in which running lines are looked for."""
_NUMERAL = r"(?P<number>\d{1,5}|[ivxlc]{1,7})"
_PAGE = r"(?:page|pg?\.|seite|p[aá]gina)"
_OF = r"(?: ?(?:/|of|von|sur|de|di|van) ?\d+)"
_NAMED_NUMBER = re.compile(rf"\b{_PAGE} ?{_NUMERAL}\b{_OF}?", re.IGNORECASE)
_NUMBER_ALONE = re.compile(
    rf"[-\u2013\u2014\[( ]*(?:[A-Z\d]{{1,2}}-)?{_NUMERAL}{_OF}?[-\u2013\u2014\]). ]*", re.IGNORECASE
)
_SMALL_NUMBER = re.compile(r"(?<!\d)\d{1,3}(?!\d)")
_SEPARATOR = re.compile(r" [-|\u2013\u2014\u00b7\u2022] ")
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50, "c": 100}


class _Candidate(NamedTuple):
    """A line at the top or bottom of a page."""

    page: int
    line: Line
    words: str
    """The text without what may be the page's number."""
    offsets: frozenset[int]
    """How far each number that may be the page's is from the page's place in the file."""
    is_apart: bool
    """Whether a clear gap lies between the line and the next one towards the middle of the page."""
    edge: float
    """The distance from the top of the page, or the negated distance from its bottom."""
    is_outer: bool

    @property
    def pattern(self) -> str:
        return _SMALL_NUMBER.sub("#", self.words)

    @property
    def level(self) -> int:
        return round(self.edge / 4)

    def margin_in(self, pages: Sequence[Page]) -> list[str]:
        return pages[self.page].footer if self.edge < 0 else pages[self.page].header


def without_running_lines(pages: Sequence[Page]) -> list[Page]:
    """Returns the pages without the lines that recur in the same place in their margins, or that number them.

    A line that recurs throughout, such as a letterhead, may hold facts. It is kept once unless the body has it too.
    """
    size, pitch = body_size(pages), line_pitch(page.lines for page in pages)
    margins = [
        list(_candidates(index, page, is_top, size * pitch))
        for index, page in enumerate(pages)
        for is_top in (True, False)
    ]
    running = _running(margins, size)
    dropped, levels = {each.line for each in running}, Counter(each.level for each in running)
    crowded = {each.level for margin in margins for each in margin[:1] if not (each.is_apart or each.line in dropped)}
    # A line that is said only once stays, but in the place of the running lines it is no part of the running text.
    aside = [
        each
        for each in (margin[0] for margin in margins if margin)
        if each.line not in dropped and each.is_apart and each.level not in crowded and each.line.size <= 1.05 * size
        if (each.page or each.edge < 0) and (each.is_outer or 2 * levels[each.level] > len(pages))
    ]
    moved = dropped | {each.line for each in aside}
    result = [
        replace(page, lines=[line for line in page.lines if line not in moved], header=[], footer=[]) for page in pages
    ]
    for each in aside:
        each.margin_in(result).append(each.line.text)
    _keep_once(result, running)
    return result


def _running(margins: Sequence[Sequence[_Candidate]], size: float) -> list[_Candidate]:
    """Returns the running lines among those of each margin. `size` is that of the body's font."""
    everything = [each for margin in margins for each in margin]
    offsets = Counter(offset for offset, _ in {(offset, each.page) for each in everything for offset in each.offsets})
    alike = defaultdict[str, list[_Candidate]](list)
    for each in everything:
        alike[each.pattern].append(each)

    def has_page_number(each: _Candidate) -> bool:
        return any(offsets[offset] > 1 or (offset == 0 and not each.words) for offset in each.offsets)

    def seems_running(each: _Candidate) -> bool:
        if each.line.size > 1.2 * size and not each.is_outer:
            return False  # This is the heading of a chapter or a slide.
        if has_page_number(each):
            return len(each.line.cells) <= 3
        if not each.words:
            return bool(_NAMED_NUMBER.search(each.line.text))
        # At the top, and in print as large as the body's, a rising number is that of a title such as "Invoice 102".
        may_count = each.line.size < (1.2 if each.edge < 0 else 0.95) * size
        return any(
            other.page != each.page
            and _is_level(each, other)
            and (other.words == each.words or (may_count and _counts_pages(each, other)))
            for other in alike[each.pattern]
        )

    seeming = {each.line for each in everything if seems_running(each)}
    # Two pages may begin with the same words by chance. Then most lines at that height are ordinary ones.
    votes = Counter[int]()
    for each in everything:
        votes[each.level] += 1 if each.line in seeming else -1 if each.is_apart and each.is_outer else -2
    running: list[_Candidate] = []
    for margin in margins:
        found = list(takewhile(lambda each: each.line in seeming and (each.offsets or votes[each.level] >= 0), margin))
        while found and not found[-1].is_apart:
            found.pop()
        running += found
    return running


def _keep_once(pages: Sequence[Page], running: Sequence[_Candidate]) -> None:
    """Puts the first of each widespread running line back as an aside, and drops the repeats of turned text."""
    counts, seen = Counter(each.pattern for each in running), set[str]()
    body = " ".join(line.text for page in pages for line in page.lines).casefold()
    for each in running:
        is_widespread = 3 * counts[each.pattern] >= len(pages) or len(pages) < 10
        if each.pattern not in seen and is_widespread and each.words.casefold() not in body:
            each.margin_in(pages).append(each.words)
        seen.add(each.pattern)
    stamps = set[str]()
    for page in pages:
        texts = ["\n".join(line.text for line in lines) for lines in page.turned]
        page.turned = [lines for lines, text in zip(page.turned, texts, strict=True) if text not in stamps]
        stamps.update(texts)


def _candidates(index: int, page: Page, is_top: bool, pitch: float) -> Iterator[_Candidate]:
    """Yields the lines in one margin of a page, from the edge inwards."""
    lines = page.lines if is_top else page.lines[::-1]
    for line, inner in zip(lines[:_MOST_LINES], [*lines[1:], None], strict=False):
        distance = line.baseline if is_top else page.height - line.baseline
        words, numbers = _split_number(line)
        # A page's number may stand well inside a sheet that is larger than the text was set for.
        if distance > page.height * (_MARGIN if words else 2 * _MARGIN):
            return
        is_outer = distance < page.height * _OUTER_MARGIN
        least_gap = min(1.2 * pitch, 1.7 * line.size) if is_outer else pitch * (1.45 if words else 1.2)
        is_apart = inner is None or abs(inner.baseline - line.baseline) > least_gap
        if inner and words and _are_rows_of_a_table(line, inner):
            return
        offsets = frozenset(number - index - 1 for number in numbers)
        yield _Candidate(index, line, words, offsets, is_apart, distance if is_top else -distance, is_outer)


def _split_number(line: Line) -> tuple[str, list[int]]:
    """Returns a line's text without what may be its page's number, and those numbers."""
    parts = [part for cell in line.cells for part in _SEPARATOR.split(cell.text)]
    numbers = []
    for index, part in enumerate(parts):
        found = _NUMBER_ALONE.fullmatch(part) or _NAMED_NUMBER.search(part)
        if found and (found.start() == 0 or found.end() == len(part)):
            numbers.append(_value(found["number"].lower()))
            parts[index] = part.replace(found[0], "").strip(" ,")
    return " ".join(filter(None, parts)), numbers


def _value(numeral: str) -> int:
    if numeral.isdecimal():
        return int(numeral)
    worths = [_ROMAN.get(letter, 0) for letter in numeral]
    return sum(
        -worth if worth < following else worth for worth, following in zip(worths, [*worths[1:], 0], strict=True)
    )


def _counts_pages(one: _Candidate, other: _Candidate) -> bool:
    """Says whether two lines of one pattern differ only by a number that rises with the pages."""
    pairs = zip(_SMALL_NUMBER.findall(one.words), _SMALL_NUMBER.findall(other.words), strict=False)
    return {int(second) - int(first) for first, second in pairs} - {0} == {other.page - one.page}


def _is_level(one: _Candidate, other: _Candidate) -> bool:
    return abs(one.edge - other.edge) < 3 and abs(one.line.size - other.line.size) < 1


def _are_rows_of_a_table(one: Line, other: Line) -> bool:
    return (
        len(one.cells) == len(other.cells) > 1
        and abs(one.baseline - other.baseline) < 3 * one.size
        and all(
            abs(a.left - b.left) < 2 or abs(a.right - b.right) < 2 for a, b in zip(one.cells, other.cells, strict=True)
        )
    )
