import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.metrics.threshold import tune_threshold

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
