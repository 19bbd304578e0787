import math

import numpy as np
import pytest

from qajax.metrics.calibration import ConfidenceCurve, calibration_error, risk_coverage, sigmoid
from qajax.metrics.precision_bound import certified_cut
from qajax.tasks.span_qa.evidence import evidence
from qajax.tasks.span_qa.prediction import Prediction, Span

TRUTH = ConfidenceCurve(slope=0.6, intercept=0.3, ceiling=0.95)


def paragraphs(rng, count, size):
    """As dependent as can be: a paragraph's questions share their evidence, and are all right or all wrong."""
    scores = rng.normal(1, 3, count)
    is_right = rng.random(count) < TRUTH(scores)
    return np.repeat(scores, size), np.repeat(is_right, size), np.repeat(np.arange(count), size)


def test_the_fitted_curve_is_the_true_one_on_new_data():
    rng = np.random.default_rng(0)
    curve, (scores, is_right, _) = ConfidenceCurve.fit(*paragraphs(rng, 5000, 1)[:2]), paragraphs(rng, 20_000, 1)
    assert np.abs(curve(scores) - TRUTH(scores)).mean() < 0.015
    assert calibration_error(curve(scores), is_right) < 0.02 < 0.05 < calibration_error(sigmoid(scores), is_right)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_few_answers_of_one_kind_give_no_certainty(is_right):
    confidence = ConfidenceCurve.fit(np.arange(5.0), np.full(5, is_right))(2.0)
    assert confidence == pytest.approx(6 / 7 if is_right else 1 / 7, abs=0.03)


def test_the_bound_holds_for_dependent_questions_where_one_that_ignores_groups_fails():
    rng = np.random.default_rng(0)
    population = rng.normal(1, 3, 100_000)

    def precision(cut):
        return math.nan if cut is None else TRUTH(population[population >= cut]).mean()

    samples = [paragraphs(rng, 800, 8) for _ in range(60)]
    grouped = np.array([precision(certified_cut(*sample, 0.75)) for sample in samples])
    alone = np.array([precision(certified_cut(s, right, np.arange(len(s)), 0.75)) for s, right, _ in samples[:20]])
    assert np.mean(grouped < 0.75) <= 0.05 < np.mean(alone < 0.75)
    assert np.mean(grouped < 0.85) > 0.7, "it should mostly find a cut-off, and not a needlessly strict one"


def test_too_few_groups_promise_nothing_however_right_they_are():
    scores, is_right = np.full(400, 5.0), np.ones(400, bool)
    assert certified_cut(scores, is_right, np.arange(400) % 20, 0.9) is None
    assert certified_cut(scores, is_right, np.arange(400), 0.9) < 5


def test_one_large_group_does_not_cost_the_promise():
    groups = np.concatenate([np.repeat(np.arange(500), 10), np.full(60, 500)])
    is_right = np.random.default_rng(0).random(len(groups)) < 0.85
    assert certified_cut(np.full(len(groups), 5.0), is_right, groups, 0.8) < 5


def test_small_groups_that_are_right_cannot_outvote_large_ones_that_are_wrong():
    groups = np.concatenate([np.arange(500), np.repeat(np.arange(500, 510), 20)])
    assert certified_cut(np.full(len(groups), 5.0), groups < 500, groups, 0.8) is None


def test_the_curve_follows_evidence_that_says_little_far_from_zero():
    rng, truth = np.random.default_rng(0), ConfidenceCurve(slope=0.1, bend=1.0, ceiling=0.95)
    scores = rng.normal(-3, 7, 10_000)
    curve = ConfidenceCurve.fit(scores, rng.random(len(scores)) < truth(scores))
    assert np.abs(curve(scores) - truth(scores)).mean() < 0.01
    assert curve(-math.inf) == ConfidenceCurve()(-math.inf) == 0


def test_risk_against_coverage():
    points = risk_coverage(np.array([1.0, 4, 2, 3]), np.array([False, True, True, False]))
    assert points == ((0.25, 0), (0.5, 0.5), (0.75, 1 / 3), (1, 0.5))


def test_evidence_is_the_log_odds_of_the_answer_against_the_rest_and_the_null():
    def passage(null, *spans):
        return Prediction(tuple(Span(text, 0, 1, math.log(odds)) for text, odds in spans), math.log(null / spans[0][1]))

    one, other = passage(2, ("the mill", 6), ("Mill.", 3), ("rye", 1)), passage(10, ("oats", 5))
    assert evidence([one], abstains=True) == pytest.approx(math.log(9 / 3))
    assert evidence([one], abstains=False) == pytest.approx(math.log(9 / 1))
    assert evidence([one, other], abstains=True) == pytest.approx(math.log(4.5 / (1 + 0.5 + 0.5)))
    assert evidence([Prediction((), math.inf)], abstains=True) == -math.inf
