"""Decides which of a table's cells to offer for review next."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

from qajax.extraction.tables.entries import Entry

_FIRST_EXAMPLES = 5
"""How many of a field's reviews go to ordinary filled cells. Learning needs three documents that have the field."""
_FILLED_WEIGHT = 1.4
"""How much more doubt counts in a filled cell. A wrong quote can cost precision and recall, and a gap only recall."""


def review_order(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yields the readable entries that nobody has reviewed, the most useful first.

    First the fields take turns to offer filled cells in the table's order, until each has five reviews. After that the
    most doubtful cell is next, with its doubt divided by the square root of the reviews that its field would then have.

    Each entry is placed as if those before it had been reviewed, so reviewing the first leaves the rest in their order.
    """
    waiting, reviews = defaultdict[str, list[Entry]](list), Counter[str]()
    for entry in entries:
        # Every field is listed, so that ties are broken alike after each review.
        own, cell = waiting[entry.field.name], entry.cell
        if cell.reviewed:
            reviews[entry.field.name] += 1
        elif cell.status != "unreadable":
            own.append(entry)
    queues = [_ranked(own, reviews[name]) for name, own in waiting.items()]
    return map(itemgetter(1), heapq.merge(*queues, key=itemgetter(0)))


def _ranked(waiting: Sequence[Entry], reviews: int) -> Iterator[tuple[tuple[int, float], Entry]]:
    """Yields one field's entries in their order, each with a rank that compares across fields. The lowest is first."""
    # Filled cells are likely to have the field. The surest ones would flatter the untrained way, so that `learn` keeps
    # it, and the most doubtful are too unusual to learn from alone.
    filled = (entry for entry in waiting if entry.cell.status == "found")
    examples = [*islice(filled, max(_FIRST_EXAMPLES - reviews, 0))]
    for count, entry in enumerate(examples, start=reviews + 1):
        yield (0, count), entry
    taken = {*map(id, examples)}
    others = sorted((entry for entry in waiting if id(entry) not in taken), key=_doubt, reverse=True)
    # Each review teaches a field less than the last, and confidences do not change until the next learning.
    for count, entry in enumerate(others, start=reviews + len(examples) + 1):
        yield (1, -_doubt(entry) / math.sqrt(count)), entry


def _doubt(entry: Entry) -> float:
    cell = entry.cell
    return (1 - (cell.confidence or 0)) * (_FILLED_WEIGHT if cell.status == "found" else 1)
