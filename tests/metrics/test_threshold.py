import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.metrics.threshold import adjust_threshold, tune_threshold

QUESTION = st.tuples(
    st.sampled_from([-2.0, -1.0, 0.0, 0.5, 3.0, math.inf]), st.sampled_from([0, 0.4, 1]), st.booleans()
)


@given(st.lists(QUESTION, min_size=1, max_size=25), st.sampled_from([None, 0.2, 0.5]))
def test_the_threshold_earns_its_f1_and_no_other_earns_more(questions, rate):
    scores, f1, answerable = map(np.array, zip(*questions, strict=True))
    f1 = f1 * answerable

    def f1_at(threshold):
        earned = np.where(np.isfinite(scores) & (scores <= threshold), f1, ~answerable)
        if rate is None or answerable.all() or not answerable.any():
            return 100 * earned.mean()
        return 100 * ((1 - rate) * earned[answerable].mean() + rate * earned[~answerable].mean())

    tuned = tune_threshold(scores, f1, answerable, rate)
    assert tuned.f1 == pytest.approx(f1_at(tuned.threshold))
    assert tuned.f1 == pytest.approx(max(map(f1_at, [-99, *scores])))


def test_expecting_more_unanswerable_questions_lowers_the_threshold():
    scores, answerable = np.array([0.0, 2.0, 4.0, 6.0]), np.array([True, False, True, False])
    assert tune_threshold(scores, 1.0 * answerable, answerable, 0.2).threshold == 5
    assert tune_threshold(scores, 1.0 * answerable, answerable, 0.8).threshold == 1


def test_data_without_unanswerable_questions_never_abstains():
    assert tune_threshold(np.array([0.0, 9.0]), np.array([1.0, 0.0]), np.array([True, True]), 0.5) == (math.inf, 50)


def columns(questions):
    scores, f1, is_answerable = map(np.array, zip(*questions, strict=True))
    return scores, f1 * is_answerable, is_answerable


@given(st.lists(QUESTION, min_size=1, max_size=30), st.sampled_from([-1.5, 0.0, 0.7]))
def test_an_adjusted_threshold_moves_only_for_a_gain(questions, start):
    scores, f1, is_answerable = columns(questions)
    threshold = adjust_threshold(start, scores, f1, is_answerable)
    before, after = (np.where(scores <= cut, f1, ~is_answerable).sum() for cut in (start, threshold))
    assert math.isfinite(threshold)
    assert threshold == start or after > before


def test_the_same_evidence_moves_it_further_when_there_is_more_of_it():
    # Answering pays well up to 2, and a little up to 4.
    block = [(1.0, 1, True), (2.0, 1, True), (4.0, 1, True), (4.0, 0.3, True), (4.0, 0, False), (9.0, 0, False)]
    assert adjust_threshold(0.0, *columns([block[0], block[-1]])) == 0
    assert 2 < adjust_threshold(0.0, *columns(block * 4)) < 4
    assert 4 < adjust_threshold(0.0, *columns(block * 200)) < 9


@pytest.mark.parametrize("is_answerable", [True, False])
def test_questions_of_one_kind_never_move_it(is_answerable):
    questions = [(score, 1, is_answerable) for score in np.linspace(-5, 5, 100)]
    assert adjust_threshold(0.3, *columns(questions)) == 0.3
