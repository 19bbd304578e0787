import numpy as np
import pytest

from qajax.cli.metric_tables import metrics_table
from qajax.metrics import sentences
from qajax.metrics.jackknife import Jackknife, grouped_jackknife
from qajax.metrics.names import METRICS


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


@pytest.mark.parametrize("metric", sentences.SCORERS)
def test_a_perfect_score_on_few_examples_is_not_certain(metric):
    gold = np.arange(12.0) % 2
    low, high = sentences.interval(metric, gold, gold)
    assert (low < 0.8, high) == (True, pytest.approx(1))


def test_an_unbounded_score_is_never_negative_and_has_no_interval_without_variation():
    assert Jackknife([0.1, 3.0]).interval()[0] == 0
    assert Jackknife([0.1] * 3).interval() is None


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (-1.234, 2.0, "-1.23 to +2.00"),
        (-0.003, 0.003, "-0.003 to +0.003"),
        (1.0001, 1.0004, "+1.0001 to +1.0004"),
        (0.002, 4.0, "+0.002 to +4.000"),
    ],
)
def test_rounding_hides_neither_an_intervals_width_nor_its_side_of_zero(low, high, text):
    assert METRICS["f1"].spelled_interval(low, high, signed=True) == text


@pytest.mark.parametrize(("stored", "text"), [([2.0, 2.0], "too little data"), ([-1.0, 5.0], "0.0000 to 5.0000")])
def test_an_interval_that_an_earlier_run_stored_is_shown_within_the_same_limits(stored, text):
    assert text in metrics_table({"metric": "bits_per_byte", "bits_per_byte": 2.0, "interval": stored})
