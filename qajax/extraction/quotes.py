"""Finds where a quote stands in its document, after a person has typed it or a spreadsheet has changed it."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from jaxtyping import Int

from qajax.data.qa.parsing.offsets import cuts
from qajax.data.qa.same_text import comparable
from qajax.documents.document import Span
from qajax.extraction.values import amounts_in, dates_in

# People put a quote in quotation marks or end it with a full stop, and CSV output puts an apostrophe before a sign.
_ADDED = " \t\r\n\"'\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb\u2026.,;"


def place_quote(text: str, quote: str, near: int | None = None) -> Span | None:
    """Returns the span of `text` that `quote` stands for, if any: the nearest to `near`, or else the first.

    The quote is sought as it is, then in any letter case, spacing and style of quotation marks and dashes, and then as
    a date or a number in another spelling. A single word is never placed inside another, unless `near` is that place.
    """
    if near is not None and text.startswith(quote, near):
        near += len(quote) - len(quote.lstrip())
    if not (quote := quote.strip()):
        return None
    if near is not None and near >= 0 and text.startswith(quote, near):
        return near, near + len(quote)
    inside_words: list[Span] = []
    for spans in _ways(text, quote):
        for span in spans if near is None else sorted(spans, key=lambda span: abs(span[0] - near)):
            if not cuts(text, *span):
                return span
            inside_words += [] if inside_words else [span]
    if not inside_words:
        return None
    # A selection that was dragged over a phrase often misses a letter at one end, but "5 days" is not in "15 days".
    cuts_a_number = any(not any(map(str.isalpha, text[edge - 1 : edge + 1])) for edge in cuts(text, *inside_words[0]))
    return inside_words[0] if len(quote.split()) >= (4 if cuts_a_number else 2) else None


def _ways(text: str, quote: str) -> Iterator[Iterator[Span]]:
    """Yields the quote's places by each way of matching, from the strictest on."""
    yield ((start, start + len(quote)) for start in _starts(text, quote))
    yield _loosely(text, quote)
    if (bare := quote.strip(_ADDED)) != quote and not quote.lstrip("'").startswith("."):
        yield _loosely(text, bare)
    yield _respelled(text, quote.lstrip("'"))


def _starts(text: str, quote: str) -> Iterator[int]:
    start = -1
    while quote and (start := text.find(quote, start + 1)) >= 0:
        yield start


def _loosely(text: str, quote: str) -> Iterator[Span]:
    (folded, offsets), wanted = _folded_document(text), _folded(quote)[0]
    for start in _starts(folded, wanted):
        yield int(offsets[start]), int(offsets[start + len(wanted) - 1]) + 1


def _folded(text: str) -> tuple[str, Int[np.ndarray, "characters"]]:
    """Returns the text in a form that is equal for texts that read the same, and each character's offset in `text`."""
    forms = {character: unicodedata.normalize("NFD", comparable(character)) for character in set(text)}
    pieces = list(map(forms.__getitem__, text))
    offsets = np.repeat(np.arange(len(text)), np.fromiter(map(len, pieces), int, len(text)))
    points = np.frombuffer("".join(pieces).encode("utf-32-le", "surrogatepass"), np.uint32)
    is_kept = np.ones(len(points), bool)
    is_kept[1:] = (points[1:] != ord("-")) | (points[:-1] != ord("-"))  # Two hyphens are typed for a dash.
    return points[is_kept].tobytes().decode("utf-32-le", "surrogatepass"), offsets[is_kept]


_folded_document = lru_cache(maxsize=2)(_folded)


def _respelled(text: str, quote: str) -> Iterator[Span]:
    """Yields the places of the date or the number that is the whole quote, unless it could mean two of the text's."""
    quote = quote.removesuffix(" 00:00:00")  # This is how pandas writes a date.
    for mentions_in in (dates_in, amounts_in):
        typed = next(mentions_in(quote), None)
        if typed and typed.span == (0, len(quote)):
            same = [each for each in mentions_in(text) if each.readings & typed.readings]
            if len({each.readings & typed.readings for each in same}) == 1:
                # A sum of money is likelier to be meant than a section with the same number.
                yield from (each.span for each in [each for each in same if each.has_unit] or same)
