"""Length buckets: batches that are nearly all real tokens, in a handful of shapes.

Every shape is compiled once, so padding trades against compile time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

_GRAIN = 8  # Tensor cores work in multiples of 8.
_MAX_BUCKETS = 8
_WANTED_FILL = 0.91


class Bucketed(NamedTuple):
    indices: Int[np.ndarray, "examples"]
    length: int


def fit_buckets(lengths: Int[np.ndarray, "examples"], max_length: int) -> list[int]:
    """The fewest padded lengths that leave little padding, placed so as to leave the least."""
    edges, counts = np.unique(np.minimum(-(-lengths // _GRAIN) * _GRAIN, max_length), return_counts=True)
    below = np.cumsum(counts)
    # best[j]: the fewest padded tokens for the examples up to edges[j], and the buckets that achieve it.
    best = [(int(count * edge), [int(edge)]) for count, edge in zip(below, edges, strict=True)]
    for _ in range(_MAX_BUCKETS - 1):
        if lengths.sum() >= _WANTED_FILL * best[-1][0]:
            break
        best = [
            min(
                [best[j]]
                + [(best[i][0] + int((below[j] - below[i]) * edge), [*best[i][1], int(edge)]) for i in range(j)]
            )
            for j, edge in enumerate(edges)
        ]
    return best[-1][1]


def shuffled_batches(
    lengths: Int[np.ndarray, "examples"], buckets: Sequence[int], batch_size: int, rng: np.random.Generator
) -> list[Bucketed]:
    """One epoch: every example once, in random batches of like length, in random order."""
    order = rng.permutation(len(lengths))
    # The one batch that may be short takes the longest examples, so that those left over at the end of a
    # bucket only ever move up to the next.
    order = order[np.argsort(np.searchsorted(buckets, lengths[order]), kind="stable")]
    batches = _cut(order, lengths, buckets, batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(
    lengths: Int[np.ndarray, "examples"], max_length: int, batch_size: int, shortest: int = 64
) -> list[Bucketed]:
    """Batches for prediction. Their lengths depend on `max_length` alone, which bounds the number of shapes."""
    rungs = (16, *range(32, 256, 32), *range(256, max_length, 64))
    ladder = [length for length in rungs if shortest <= length < max_length]
    # Longest first: the last batch is filled up with empty rows, which cost least when they are short.
    return _cut(np.argsort(-lengths, kind="stable"), lengths, [*ladder, max_length], batch_size)


def real_token_share(lengths: Int[np.ndarray, "examples"], batches: Sequence[Bucketed], batch_size: int) -> float:
    real = sum(int(lengths[batch.indices].sum()) for batch in batches)
    return real / sum(batch_size * batch.length for batch in batches)


def _cut(order: np.ndarray, lengths: np.ndarray, buckets: Sequence[int], batch_size: int) -> list[Bucketed]:
    groups = (order[first : first + batch_size] for first in range(0, len(order), batch_size))
    return [Bucketed(group, buckets[int(np.searchsorted(buckets, lengths[group].max()))]) for group in groups]
