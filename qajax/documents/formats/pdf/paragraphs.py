"""Joins a PDF's lines into paragraphs, across the ends of columns and pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from qajax.documents.formats.pdf.columns import blocks_of
from qajax.documents.formats.pdf.grids import with_merged_cells_read
from qajax.documents.formats.pdf.hyphens import SOFT, Hyphens
from qajax.documents.formats.pdf.lines import SENTENCE_END, UNSPACED, Line, Page, are_walled, body_size, line_pitch
from qajax.documents.formats.pdf.rows import with_rows_labelled

_PARAGRAPH = "\n\n"
_SHORT_LINE = 30
_LEADER = re.compile(r"(?: ?\.){6,} ?")
_SENTENCE_GAP = re.compile(r"(?<=\w\w\w\.) (?=[A-Z])")
_ITEM = re.compile(r"[-*\u2022\u25e6\u25aa\u2013] |\(?\w{1,2}[.)] |\[\w{1,3}\] ")


class _Placed(NamedTuple):
    """A line with the number of its block in the document, and that block's right edge."""

    line: Line
    block: int
    block_right: float

    @property
    def is_full(self) -> bool:
        return self.block_right - self.line.right < 0.2 * (self.block_right - self.line.left)


class _Piece(NamedTuple):
    """A line's text, with the white space that comes before it."""

    gap: str
    text: str


def page_texts(pages: Sequence[Page]) -> list[str]:
    """Returns the text of each page. Joined with nothing between them, they are the document's text.

    What stands outside the running text splits no sentence: a footnote is put before one that runs on to the next
    page, and a header after one that runs on from the last.
    """
    size = body_size(pages)
    blocks = [blocks_of(page.lines) for page in pages]
    pitch = line_pitch(block for page in blocks for block in page)
    hyphens = Hyphens([line.text for page in blocks for block in page for line in block])
    for index, page in enumerate(pages):
        if (lines := with_merged_cells_read(page.lines, hyphens)) is not page.lines:
            blocks[index] = blocks_of(lines)
    bodies: list[list[_Piece]] = []
    asides: list[list[_Piece]] = []
    last: _Placed | None = None
    for page, page_blocks in zip(pages, blocks, strict=True):
        split = [
            _split_off_footnotes(with_rows_labelled(block, hyphens, last.line if last and not number else None), size)
            for number, block in enumerate(page_blocks)
        ]
        placed = list(_place([body for body, _ in split], last.block + 1 if last else 0))
        header = [_Piece(_PARAGRAPH, text) for text in page.header if text]
        bodies.append(_with_header(list(_pieces(placed, last, pitch)), header, last.line.text if last else ""))
        last = placed[-1] if placed else last
        notes = [*(notes for _, notes in split), *page.turned]
        asides.append([piece for lines in notes for piece in _pieces(list(_place([lines], 0)), None, pitch)])
        asides[-1] += [_Piece(_PARAGRAPH, text) for text in page.footer if text]

    texts, written = [list[str]() for _ in pages], list[str]()
    for index, (body, aside) in enumerate(zip(bodies, asides, strict=True)):
        following = next((each[0] for each in bodies[index + 1 : index + 3] if each), None)
        runs_on = following and following.gap != _PARAGRAPH
        for gap, text in _inserted(body, aside, end=-1) if aside and runs_on else body + aside:
            if written:
                joint = None if gap in (_PARAGRAPH, "\n") else hyphens.joint(written[-1], text)
                written[-1] = written[-1] + gap if joint is None else written[-1][:-1] + joint
            written = texts[index]
            written.append(text)
    return ["".join(page).replace(SOFT, "") for page in texts]


def _place(blocks: Sequence[Sequence[Line]], first: int) -> Iterator[_Placed]:
    for number, lines in enumerate(blocks, start=first):
        # The very longest lines may stick out into the margin.
        edges = sorted(line.right for line in lines)
        yield from (_Placed(line, number, edges[len(edges) * 9 // 10]) for line in lines)


def _split_off_footnotes(lines: list[Line], size: float) -> tuple[list[Line], list[Line]]:
    """Returns a block's running text, and the lines in smaller print that are set off below it."""
    start = len(lines)
    while start and lines[start - 1].size < 0.93 * size:
        start -= 1
    for index in range(max(start, 1), len(lines)):
        if lines[index].baseline - lines[index - 1].baseline > 1.4 * size and (
            index == start or _ITEM.match(lines[index].text)
        ):
            return lines[:index], lines[index:]
    return lines, []


def _pieces(lines: Sequence[_Placed], last: _Placed | None, pitch: float) -> Iterator[_Piece]:
    for placed in lines:
        line = placed.line
        text = "\t".join(line.texts) if _has_cells(line) else line.text
        yield _Piece(_gap(last, placed, pitch) if last else _PARAGRAPH, _LEADER.sub(" ... ", text))
        last = placed


def _has_cells(line: Line) -> bool:
    """Says whether a line is a table's row, and not an item of a list or a loosely set line of prose."""
    cells = line.cells[1:] if _ITEM.fullmatch(f"{line.cells[0].text} ") else line.cells
    return bool(line.table) or any(b.left - a.right > 2 * line.size or are_walled(a, b) for a, b in pairwise(cells))


def _is_entry(line: Line) -> bool:
    """Says whether a line is an entry in a table of contents."""
    return line.text[-1].isalnum() and bool(_LEADER.search(line.text))


def _gap(previous: _Placed, current: _Placed, pitch: float) -> str:
    """Returns what separates two lines: a blank line, a line end, or within a wrapped paragraph a space or nothing."""
    above, below = previous.line, current.line
    has_ended, is_lower = bool(SENTENCE_END.search(above.text)), below.text[0].islower()
    is_broken = above.text.endswith("-") and below.text[0].isalnum()
    is_new_block = previous.block != current.block
    distance = 0 if is_new_block else (below.baseline - above.baseline) / max(above.size, below.size) - above.depth
    if _has_cells(above) and _has_cells(below):
        return "\n" if distance < 3 else _PARAGRAPH
    if abs(above.size - below.size) > 0.12 * above.size and (has_ended or not is_lower or above.main.is_bold):
        return _PARAGRAPH
    if is_new_block:
        is_heading = below.main.is_bold and not above.main.is_bold and not is_lower
        if has_ended or is_heading or not (previous.is_full or is_lower or is_broken or len(above.text) > _SHORT_LINE):
            return _PARAGRAPH
    elif distance > 1.15 * pitch + 0.05:
        # A tall formula pushes the lines of a paragraph apart.
        if has_ended or distance > 2.6 or not (previous.is_full and (is_lower or is_broken)):
            return _PARAGRAPH
    elif has_ended and current.is_full and 0.8 < (below.left - above.left) / below.size < 4:
        return " " if _ITEM.match(above.text) else _PARAGRAPH
    is_item = _ITEM.match(below.text) and (has_ended or not below.text[0].isalnum())
    if not is_broken and (is_item or _has_cells(below) or above.table or _is_entry(above) or _is_entry(below)):
        return "\n"
    if is_broken or previous.is_full or is_new_block or (is_lower and not has_ended and len(above.text) > _SHORT_LINE):
        return "" if UNSPACED.match(above.text[-1]) and UNSPACED.match(below.text) else " "
    return "\n"


def _with_header(body: list[_Piece], header: list[_Piece], before: str) -> list[_Piece]:
    """Returns a page's pieces after its `header`, which may be its title. `before` is the last page's last line."""
    if not (header and body):
        return body + header
    is_cut = len(before) > _SHORT_LINE and (before[-1].islower() or before[-1] in ",-")
    runs_on = "\n" not in body[0].gap and (is_cut or not body[0].text[0].isupper())
    return _inserted(body, header, end=0) if runs_on else header + _set_apart(body)


def _inserted(body: list[_Piece], aside: list[_Piece], end: int) -> list[_Piece]:
    """Returns a page's pieces with `aside` at the first place where it splits no sentence, or the last if `end` is -1.

    A sentence may run through several paragraphs, as a clause does through its list.
    """
    body = [_Piece(" " if n else gap, each) for gap, text in body for n, each in enumerate(_SENTENCE_GAP.split(text))]
    starts = {index for index, piece in enumerate(body) if piece.gap == _PARAGRAPH}
    stops = {index for index, (_, text) in enumerate(body, start=1) if SENTENCE_END.search(text) and text[-1] != ":"}
    place = sorted(starts & stops or starts or stops or {len(body) // 2})[end]
    return [*body[:place], *aside, *_set_apart(body[place:])]


def _set_apart(pieces: list[_Piece]) -> list[_Piece]:
    return [_Piece(_PARAGRAPH, pieces[0].text), *pieces[1:]] if pieces else []
