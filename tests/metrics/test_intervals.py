import numpy as np
import pytest

from qajax.metrics import sentences
from qajax.metrics.jackknife import grouped_jackknife


def test_a_means_pseudo_values_are_its_groups_means():
    values = np.random.default_rng(0).random(60)
    found = grouped_jackknife(lambda kept: values[kept].mean(), 60, contiguous=True)
    assert found.pseudo_values == pytest.approx(values.reshape(20, 3).mean(axis=1))


def test_a_correlations_interval_covers_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        low, high = sentences.interval("pearson", *rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 300).T)
        covered.append(low < 0.7 < high)
    assert 0.91 < np.mean(covered) < 0.99


def test_scores_agree_with_values_worked_out_from_their_definitions():
    gold, predicted = np.array([[1.0, 1, 1, 0, 0, 0, 0, 0], [1, 1, 0, 1, 0, 0, 0, 0]])
    assert sentences.matthews(gold, predicted) == pytest.approx((2 * 4 - 1 * 1) / 15)
    assert sentences.macro_f1(gold, predicted) == pytest.approx((2 / 3 + 4 / 5) / 2)
    assert sentences.spearman(np.arange(4.0), np.exp(np.arange(4.0))) == pytest.approx(1)
    assert sentences.interval("accuracy", gold, predicted) == pytest.approx([0.4093, 0.9285], abs=1e-4)
    assert sentences.matthews(gold, 0 * gold) == sentences.pearson(gold, 0 * gold) == 0


def test_an_interval_stays_within_its_metrics_range():
    gold, predicted = np.array([[0.0, 1, 2, 0, 1, 2], [0, 2, 0, 1, 2, 1]])
    assert sentences.interval("macro_f1", gold, predicted)[0] == 0
    assert -1 <= sentences.interval("matthews", gold, predicted)[0] < 0
