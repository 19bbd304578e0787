import random

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from qajax.extraction.finding.hashing import hashed, hashed_sets
from qajax.extraction.finding.linear import vocabulary_of, within
from qajax.extraction.finding.sparse import Sparse


def random_rows(seed, count=200):
    """Names of 0 to 200 bytes, some of them twice in a row, and values of which some are 0."""
    draw = random.Random(seed)
    names = ["".join(draw.choices("ab é\0東😀", k=length)) for length in range(50) for _ in range(4)]
    return [
        [(name, draw.choice([0, 0.5, 1, -3])) for name in draw.choices(names, k=draw.randrange(30))]
        for _ in range(count)
    ]


def test_features_get_the_columns_and_values_that_scikit_learn_gives_them():
    rows = random_rows(0)
    sets = [{name for name, _ in row} for row in rows]
    for ours, given, kind in ((hashed(rows), rows, "pair"), (hashed_sets(sets), sets, "string")):
        theirs = FeatureHasher(2**24, input_type=kind, alternate_sign=False, dtype=np.float32).transform(given).tocoo()
        np.testing.assert_equal(tuple(ours), (theirs.data, theirs.row, theirs.col, theirs.shape))


@pytest.mark.parametrize("count", [0, 2])
def test_rows_without_features_score_zero(count):
    assert (within(np.array([7], np.int32), hashed([[]] * count)) @ np.ones(1)).tolist() == [0] * count


@pytest.mark.parametrize(("axis", "stack"), [(0, sparse.vstack), (1, sparse.hstack)])
def test_joined_matrices_and_their_products_are_scipys(axis, stack):
    features = [hashed(random_rows(0, count)) for count in (9, 9, 30)]
    parts = [within(vocabulary_of(features), each) for each in features[: 3 - axis]]
    ours, theirs = Sparse.joined(parts, axis), stack([each.for_fitting() for each in parts], "csr")
    weights = np.random.default_rng(0).normal(size=theirs.shape[1]).astype(np.float32)
    np.testing.assert_array_equal(ours.for_fitting().toarray(), theirs.toarray())
    np.testing.assert_allclose(ours @ weights, theirs @ weights, atol=1e-5)
