from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qajax.data.batching.buckets import (
    fit_buckets,
    prediction_lengths,
    real_token_share,
    shuffled_batches,
    sorted_batches,
)

LENGTHS = st.lists(st.integers(4, 300), min_size=1, max_size=80).map(np.array)


def assert_each_example_fits_once(lengths, batches):
    assert sorted(np.concatenate([batch.indices for batch in batches])) == list(range(len(lengths)))
    assert all(lengths[batch.indices].max() <= batch.length <= 300 for batch in batches)


@given(LENGTHS, st.integers(1, 9))
def test_an_epoch_holds_each_example_once_in_few_shapes(lengths, batch_size):
    batches = shuffled_batches(lengths, fit_buckets(lengths, 300), batch_size, np.random.default_rng(0))
    assert_each_example_fits_once(lengths, batches)
    assert len(batches) == -(-len(lengths) // batch_size)
    assert len({batch.length for batch in batches}) <= 8


@given(LENGTHS, st.integers(1, 9))
def test_prediction_uses_fixed_lengths(lengths, batch_size):
    batches = sorted_batches(lengths, prediction_lengths(300), batch_size)
    assert_each_example_fits_once(lengths, batches)
    assert {batch.length for batch in batches} <= {64, 96, 128, 160, 192, 224, 256, 300}


def test_prediction_fills_up_its_shortest_batch():
    batches = sorted_batches(np.array([50, 300, 60, 290, 40]), prediction_lengths(300), 2)
    assert [(batch.indices.tolist(), batch.length) for batch in batches] == [([1, 3], 300), ([2, 0], 64), ([4], 64)]


@given(st.lists(st.integers(1, 80), min_size=1, max_size=30).map(np.array))
def test_no_other_buckets_of_that_number_pad_less(lengths):
    def padded(buckets):
        return np.array(buckets)[np.searchsorted(buckets, lengths)].sum()

    fitted = fit_buckets(lengths, 80)
    rivals = [rival for rival in combinations(range(8, 81, 8), len(fitted)) if rival[-1] >= lengths.max()]
    assert padded(fitted) == min(map(padded, rivals))


def test_lengths_like_squads_give_ninety_percent_real_tokens():
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(165), 0.32, 20_000).clip(30, 384).astype(int)
    assert real_token_share(lengths, shuffled_batches(lengths, fit_buckets(lengths, 384), 32, rng), 32) >= 0.9


def test_like_lengths_compile_one_shape():
    assert fit_buckets(np.array([61, 62, 63, 55]), 384) == [64]
