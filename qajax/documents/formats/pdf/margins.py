"""Moves the headers and footers of a PDF's pages out of the running text, where they would split sentences.

Only the numbers of pages and lines are ever deleted. No rule can tell every total, heading or clause that recurs from a
footer, so all other text is kept on every page, and a wrong guess moves a line within its page at worst.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

import regex

from qajax.documents.formats.pdf.lines import Fragment, Line, Page, body_size, line_pitch, lines_of

_MOST_LINES = 4
_OUTER_MARGIN, _NUMBER_MARGIN, _MARGIN = 0.075, 0.125, 0.2
"""The shares of a page's height in which body text is rare, a bare number may be the page's, and a footer may lie."""
_PAGE = r"(?i:page|pg?\.|seite|p[aá]gina) ?"
_OF = r" ?(?i:/|of|von|sur|de|di|van) ?"
_DASHES = r"-\u2013\u2014"
_SEPARATOR = rf"(?: [{_DASHES}|\u00b7\u2022]|,) "
_NUMBER_OF_TOTAL = re.compile(rf"(?:\A|{_SEPARATOR}| (?=[A-Z])){_PAGE}\d+{_OF}\d+\Z|\A{_PAGE}\d+{_OF}\d+{_SEPARATOR}")
"""Matches "Page 2 of 9" at either end of a cell. Without the total, it could be an entry in a table of contents."""
_BARE_NUMBER = re.compile(
    rf"([{_DASHES}] ?)?(?:{_PAGE})?(?P<number>\d{{1,4}})(?:{_OF}(?P<total>\d+))?(?(1) ?[{_DASHES}])"
)
"""Matches "2", "2 / 9" and "- 2 -", but not a negative number."""
_LEAST_COUNTING = 0.8
_LINE_NUMBER = re.compile(r"[0-9]{1,5}")
_LEAD = re.compile(r"\(?[\w.]{1,5}[.)]|[QA]:?")
"""Matches the number of a paragraph, or the mark of a question or answer in a transcript."""
_MID_SENTENCE = regex.compile(r"[\p{Ll}\p{Lo}]")
_NEW_SENTENCE = regex.compile(r"\A\W*\p{Lu}|[.!?\u3002](?: \p{Lu}| ?\p{Lo})")
_STOP = re.compile(r"\w{3}[.?](?: |\Z)")
"""Matches the end of a sentence, but not that of a short abbreviation."""
_ITEM_END = re.compile(r"(?:[.!?:;\u3002]\W?|; and|; or)\Z")
_FULL_LINE = 30


class _Candidate(NamedTuple):
    """A line at the top or bottom of a page."""

    line: Line
    level: int
    """The distance from the top of the page, or the negated distance from its bottom, in steps of four points."""
    is_outer: bool
    is_apart: bool
    """Whether a clear gap lies between the line and the next one towards the middle of the page."""

    @property
    def pattern(self) -> tuple[int, str]:
        """What the line has in common with its repeats. A page's number may follow the text at any height."""
        return 0 if _BARE_NUMBER.fullmatch(self.line.text) else self.level, re.sub(r"\d+", "#", self.line.text)


def with_margins_apart(pages: Sequence[Page]) -> list[Page]:
    """Returns the pages without their numbers, and with the lines in their margins moved to `header` and `footer`."""
    pages = _without_line_numbers(pages)
    size, pitch = body_size(pages), line_pitch(page.lines for page in pages)
    pages = _without_numbers(pages, size)
    margins = [[list(_candidates(page, is_top, size, pitch)) for is_top in (True, False)] for page in pages]
    everything = [each for both in margins for margin in both for each in margin]
    counts = Counter(each.pattern for each in everything)
    ordinary = Counter(each.level for each in everything if not each.is_apart and counts[each.pattern] == 1)

    def split(looks_further_in: bool) -> list[Page]:
        def is_marginal(each: _Candidate) -> bool:
            if (count := counts[each.pattern]) <= ordinary[each.level]:
                return False  # Other pages have their running text at this height.
            if count == 1:
                return each.is_outer and not each.line.text[0].islower()
            return each.is_outer or looks_further_in

        return [
            _moved(page, *(_set_off(list(takewhile(is_marginal, margin))) for margin in both))
            for page, both in zip(pages, margins, strict=True)
        ]

    # A line that recurs further in is as likely to be a form's title or total, unless sentences run on past it.
    result = split(looks_further_in=True)
    runs_on = any(page.lines[0].text[0].islower() for page in result[1:] if page.lines)
    return result if runs_on else split(looks_further_in=False)


def _without_line_numbers(pages: Sequence[Page]) -> list[Page]:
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
    top = min(numbers[0].baseline - 2.5 * middle.size, _MARGIN * page.height)
    bottom = max(numbers[-1].baseline, (1 - _MARGIN) * page.height)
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


def _without_numbers(pages: Sequence[Page], size: float) -> list[Page]:
    """Returns the pages without "Page 2 of 9" in their margins, and without a bare number that counts the pages.

    What a last line holds beside "Page 2 of 9" is the page's footer, however high it stands.
    """
    numbers = {line for end in (0, -1) for line in _counting_lines(pages, end, size)}

    def unnumbered(page: Page) -> Page:
        lines, footer = list[Line](), list[str]()
        for line in (line for line in page.lines if line not in numbers):
            is_last = line is page.lines[-1]
            cells = [replace(cell, text=text) for cell in line.cells if (text := _NUMBER_OF_TOTAL.sub("", cell.text))]
            if cells == line.cells or not (is_last or _depth(line, page) < _MARGIN):
                lines.append(line)
            elif cells and is_last:
                footer.append(Line(cells).text)
            elif cells:
                lines.append(Line(cells))
        return replace(page, lines=lines, footer=footer)

    return [*map(unnumbered, pages)]


def _counting_lines(pages: Sequence[Page], end: int, size: float) -> list[Line]:
    """Returns the first or last lines, by `end`, that are bare numbers and rise by one from page to page.

    Neither a number nor its total may exceed what the file has, which spares years, months and serial numbers. Amounts
    can rise by chance, so nearly all of the bare numbers at that end must count.
    """
    found = {
        place: match
        for place, page in enumerate(pages, start=1)
        if page.lines and (match := _BARE_NUMBER.fullmatch((line := page.lines[end]).text))
        if _depth(line, page) < _NUMBER_MARGIN and line.size < 1.25 * size
    }
    lags = {
        place: place - int(match["number"])
        for place, match in found.items()
        if int(match["number"]) <= place and int(match["total"] or 0) <= len(pages)
    }
    counting = [place for place, lag in lags.items() if lag in (lags.get(place - 1), lags.get(place + 1))]
    return [pages[place - 1].lines[end] for place in counting] if len(counting) >= _LEAST_COUNTING * len(found) else []


def _depth(line: Line, page: Page) -> float:
    """Returns how far a line is from the top or bottom edge, whichever is nearer, as a share of the page's height."""
    return min(line.baseline, page.height - line.baseline) / page.height


def _candidates(page: Page, is_top: bool, size: float, pitch: float) -> Iterator[_Candidate]:
    """Yields the lines in one margin of a page, from the edge inwards, up to the first heading or table."""
    lines = page.lines if is_top else page.lines[::-1]
    for line, inner in zip(lines[:_MOST_LINES], [*lines[1:], None], strict=False):
        distance = line.baseline if is_top else page.height - line.baseline
        is_outer = distance < page.height * _OUTER_MARGIN
        is_heading = line.size > 1.2 * size and not is_outer
        is_inside = distance > page.height * _MARGIN and not _BARE_NUMBER.fullmatch(line.text)
        if is_inside or is_heading or (inner and _are_rows_of_a_table(line, inner)):
            return
        least_gap = min(1.2 * size * pitch, 1.7 * line.size) if is_outer else 1.45 * size * pitch
        is_apart = inner is None or abs(inner.baseline - line.baseline) > least_gap
        yield _Candidate(line, round((distance if is_top else -distance) / 4), is_outer, is_apart)


def _set_off(margin: list[_Candidate]) -> list[Line]:
    """Returns the lines of a margin up to its last clear gap."""
    while margin and not margin[-1].is_apart:
        margin.pop()
    return [each.line for each in margin]


def _moved(page: Page, header: Sequence[Line], footer: Sequence[Line]) -> Page:
    return replace(
        page,
        lines=[line for line in page.lines if line not in header and line not in footer],
        header=[line.text for line in header],
        footer=[*(line.text for line in reversed(footer) if line not in header), *page.footer],
    )


def _are_rows_of_a_table(one: Line, other: Line) -> bool:
    return (
        len(one.cells) == len(other.cells) > 1
        and abs(one.baseline - other.baseline) < 3 * one.size
        and all(
            abs(a.left - b.left) < 2 or abs(a.right - b.right) < 2 for a, b in zip(one.cells, other.cells, strict=True)
        )
    )
