"""Decides which of a table's cells to offer for review next."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from qajax.extraction.tables.entries import Entry


def review_order(entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yields the readable entries that nobody has reviewed, the most useful first.

    The field with the fewest reviews has the next turn, and offers its most doubtful cell.
    """
    waiting, reviews = defaultdict[str, list[Entry]](list), Counter[str]()
    for entry in entries:
        if entry.cell.reviewed:
            reviews[entry.field.name] += 1
        elif entry.cell.status != "unreadable":
            waiting[entry.field.name].append(entry)
    queues = [
        enumerate(sorted(own, key=lambda each: each.cell.confidence or 0), reviews[name])
        for name, own in waiting.items()
    ]
    return (entry for _, entry in heapq.merge(*queues, key=lambda turn: turn[0]))
