"""Hashes named features into sparse rows, as scikit-learn's `FeatureHasher` does. No feature's name is ever stored."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float, Int, UInt32

from qajax.extraction.finding.sparse import Sparse

_HASHES = 2**24

Feature = tuple[str, float]


def hashed(rows: Sequence[Collection[Feature]]) -> Sparse:
    """Returns a row for each list of features, with each feature's value in the column of its name's hash."""
    values = np.array([value for row in rows for _, value in row], np.float32)
    return _summed([name.encode() for row in rows for name, _ in row], values, [*map(len, rows)])


def hashed_sets(rows: Sequence[set[str]]) -> Sparse:
    """Returns what `hashed` does if every value is 1, without the cost of a pair for each name."""
    names = [name.encode() for row in rows for name in row]
    return _summed(names, np.ones(len(names), np.float32), [*map(len, rows)])


def _summed(names: Sequence[bytes], values: Float[np.ndarray, "names"], row_sizes: Sequence[int]) -> Sparse:
    columns = np.abs(_murmur(names).astype(np.int64)) % _HASHES
    cells = np.repeat(np.arange(len(row_sizes)) * _HASHES, row_sizes) + columns
    cells, which = np.unique(cells[values != 0], return_inverse=True)
    sums = np.bincount(which, values[values != 0]).astype(np.float32)
    rows, columns = (cells // _HASHES).astype(np.int32), (cells % _HASHES).astype(np.int32)
    return Sparse(sums, rows, columns, (len(row_sizes), _HASHES))


def _murmur(names: Sequence[bytes]) -> Int[np.ndarray, "names"]:
    """Returns the 32-bit MurmurHash3 of each name, with the seed 0. Saved models depend on these very numbers."""
    lengths, joined = np.fromiter(map(len, names), int, len(names)), b"".join(names)
    # Element i is the block of four bytes that starts at byte i.
    blocks = np.ndarray(len(joined) + 1, "<u4", joined + bytes(4), strides=(1,))
    ends, hashes = np.cumsum(lengths), np.zeros(len(names), np.uint32)
    starts, longer, done = ends - lengths, np.arange(len(names)), 0
    while len(longer := longer[lengths[longer] >= done + 4]):
        hashes[longer] = _rotated(hashes[longer] ^ _scrambled(blocks[starts[longer] + done]), 13) * 5 + 0xE6546B64
        done += 4
    tails = blocks[ends - lengths % 4] & np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], np.uint32)[lengths % 4]
    hashes ^= _scrambled(tails) ^ lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        hashes = (hashes ^ hashes >> shift) * factor
    return hashes.view(np.int32)


def _scrambled(blocks: UInt32[np.ndarray, "names"]) -> UInt32[np.ndarray, "names"]:
    return _rotated(blocks * 0xCC9E2D51, 15) * 0x1B873593


def _rotated(blocks: UInt32[np.ndarray, "names"], bits: int) -> UInt32[np.ndarray, "names"]:
    return blocks << bits | blocks >> 32 - bits
