"""Judges a table's quotes against labelled ones."""

import re
from collections.abc import Iterable, Sequence

Span = tuple[int, int]

_WORD = re.compile(r"\w+")


def places_of(text: str, quotes: Iterable[str]) -> list[Span]:
    """Returns every place where one of the quotes stands, in any letter case and with any white space."""
    patterns = (r"\s+".join(map(re.escape, quote.split())) for quote in set(quotes) if quote.strip())
    return sorted(found.span() for pattern in patterns for found in re.finditer(pattern, text, re.IGNORECASE))


def is_inside(span: Span, places: Sequence[Span]) -> bool:
    """Says whether half of a span or more lies in `places`, which are in order. That makes a cell's quote right."""
    (start, end), inside = span, 0
    for low, high in places:
        low, high = max(low, start), min(high, end)
        if low < high:
            inside, start = inside + high - low, high
    return 2 * inside >= span[1] - span[0] > 0


def is_whole(quote: str, label: str) -> bool:
    """Says whether a quote gives a label whole. By CUAD's rule, their sets of words must overlap by half or more."""
    one, other = (set(_WORD.findall(text.lower())) for text in (quote, label))
    return 2 * len(one & other) >= len(one | other) > 0
