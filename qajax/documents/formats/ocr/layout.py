"""Makes recognized lines into the pages that the PDF reader works on.

That reader relies on places and sizes that a PDF states exactly. OCR only estimates them, so those that are nearly the
same are made the same.
"""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import count
from statistics import median

from qajax.documents.formats.ocr.engine import Recognition
from qajax.documents.formats.pdf.lines import Fragment, Line, Page, lines_of

BODY_SIZE = 11.0
"""The size, in points, that is assumed for the main text of a picture."""
_SAME_SIZE, _SAME_EDGE = 1.3, 0.5
"""The ratio within which two sizes are one, and the distance in font sizes within which two left edges are."""


def usual_size(recognitions: Sequence[Recognition]) -> float:
    """Returns the font size of the median character."""
    sizes = [each.size for found in recognitions for each in found.fragments for _ in each.text]
    return median(sizes or [BODY_SIZE])


def page_of(found: Recognition, scale: float, body_size: float) -> Page:
    """Returns the page of a picture in which a pixel is `scale` points. `body_size` is that of the whole document."""
    own_size = _snapped(usual_size([found]) * scale, body_size)
    fragments = [
        Fragment(each.text, scale * each.left, scale * each.right, scale * each.baseline, scale * each.size)
        for each in found.fragments
    ]
    edge = -float("inf")
    for each in sorted(fragments, key=lambda fragment: fragment.left):
        # The box of a few characters says little of their size.
        each.size = _snapped(each.size, own_size, _SAME_SIZE if len(each.text) > 3 else 2)
        each.left = edge = edge if each.left - edge < _SAME_EDGE * own_size else each.left
    order = count()
    lines = [
        Line([replace(each, baseline=line.baseline, order=next(order)) for each in line.fragments])
        for line in lines_of(fragments)
    ]
    turned = [[Line([Fragment(text, 0, len(text) * own_size / 2, 0, own_size)])] for text in found.turned]
    return Page(lines, found.height * scale, turned)


def with_own_text(scan: Page, own: Page, is_aligned: bool) -> Page:
    """Returns a scanned page with the text that the PDF itself holds for it, such as a stamp or a form's values.

    `is_aligned` says whether both are the same way up. What lies across the scan's lines is set apart, so that it
    splits no sentence.
    """
    if not is_aligned:
        return replace(scan, turned=[lines for lines in (*scan.turned, own.lines, *own.turned) if lines])
    typed = [each for line in own.lines for each in line.fragments]
    scanned = [each for line in scan.lines for each in line.fragments if not _is_among(each, typed)]
    across = [each for each in typed if any(_covers(other, each) for other in scanned)]
    lines = lines_of([*scanned, *(each for each in typed if each not in across)])
    return replace(
        scan, lines=lines, turned=[lines for lines in (*scan.turned, lines_of(across), *own.turned) if lines]
    )


def _snapped(size: float, usual: float, ratio: float = _SAME_SIZE) -> float:
    return usual if 1 / ratio < size / usual < ratio else size


def _covers(one: Fragment, other: Fragment) -> bool:
    shared = min(one.right, other.right) - max(one.left, other.left)
    is_level = abs(one.baseline - other.baseline) < 0.8 * max(one.size, other.size)
    return is_level and 2 * shared > min(one.right - one.left, other.right - other.left)


def _is_among(scanned: Fragment, typed: Sequence[Fragment]) -> bool:
    """Says whether a recognized line is typed in the same place, as when a scanner hides its text under the picture."""
    text = " ".join(each.text for each in typed if _covers(each, scanned))
    blocks = SequenceMatcher(None, scanned.text, text, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) > 0.8 * len(scanned.text)
