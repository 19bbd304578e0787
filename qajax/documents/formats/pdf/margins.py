"""Moves the headers and footers of a PDF's pages out of the running text, where they would split sentences.

Only the numbers of pages and lines are ever deleted. No rule can tell every total, heading or clause that recurs from a
footer, so all other text is kept on every page, and a wrong guess moves a line within its page at worst.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from qajax.documents.formats.pdf.line_numbers import without_line_numbers
from qajax.documents.formats.pdf.lines import MARGIN, Line, Page, body_size, line_pitch

_MOST_LINES = 4
_OUTER_MARGIN, _NUMBER_MARGIN = 0.075, 0.125
"""The shares of a page's height in which body text is rare, and in which a bare number may be the page's."""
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
    pages = without_line_numbers(pages)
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
            if cells == line.cells or not (is_last or _depth(line, page) < MARGIN):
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
        is_inside = distance > page.height * MARGIN and not _BARE_NUMBER.fullmatch(line.text)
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
