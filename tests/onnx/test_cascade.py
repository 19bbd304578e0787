import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.onnx.agreement import keeps_answers
from qajax.onnx.cascade import Cascade, as_the_large_readers, cascaded, choice_in
from qajax.onnx.cascade_fit import Trial, best_trial
from qajax.onnx.runner import RowLogits
from qajax.onnx.session import Row
from qajax.tasks.span_qa.prediction import Prediction, Span

ROW = Row(np.zeros(9, int), np.zeros(9, int), slice(2, 8))
CASCADE = Cascade(least_margin=3, scale=0.5, span_offset=-2, threshold=1, answerability_weight=0.25)


def logits(null, *spans):
    start, end = np.full((2, 9), -20, np.float32)
    start[0] = end[0] = null / 2
    for first, last, score in spans:
        start[first], end[last] = max(start[first], score / 2), max(end[last], score / 2)
    return RowLogits(start, end, null - max(score for *_, score in spans))


@pytest.mark.parametrize(
    ("small", "is_passed_on"),
    [
        (logits(0, (3, 4, 10)), False),
        (logits(20, (3, 4, 10)), False),
        (logits(12, (3, 4, 10)), True),  # It declines, but only just.
        (logits(9, (3, 4, 10)), True),
        (logits(0, (3, 4, 10), (3, 5, 9.9)), False),  # Only the answer's edge is in doubt.
        (logits(0, (6, 7, 10), (2, 2, 9)), True),
        (logits(20, (6, 7, 10), (2, 2, 9)), False),  # Which span is best does not matter to a decline.
    ],
)
def test_the_large_reader_gets_only_the_windows_in_doubt(model, small, is_passed_on):
    large = logits(0, (2, 2, 1))
    assert (cascaded(lambda _: small, lambda _: large, CASCADE, model.settings, 0)(ROW) is large) == is_passed_on


@given(st.integers(0, 1000), st.floats(0, 1), st.floats(-5, 5))
def test_a_kept_window_has_the_small_readers_span_and_decision_under_the_large_ones_settings(seed, weight, threshold):
    start, end = np.random.default_rng(seed).normal(0, 4, (2, 9)).astype(np.float32)
    small = RowLogits(start, end, float(start[1]))
    own = choice_in(ROW, small, 50, CASCADE.answerability_weight)
    seen = choice_in(ROW, as_the_large_readers(small, own, CASCADE, threshold), 50, weight)
    assert (seen.first, seen.last, seen.score) == (own.first, own.last, pytest.approx(own.score / 2 - 2, abs=1e-4))
    assert seen.no_answer_score - threshold == pytest.approx((own.no_answer_score - 1) / 2, abs=1e-4)


def test_readers_that_never_decline_are_judged_by_their_spans_alone():
    assert choice_in(ROW, logits(30, (6, 7, 10), (2, 2, 9)), 50, 0).margin(math.inf) == 1


@pytest.mark.parametrize(
    ("f1_changes", "expected"),
    [((3, 3, 2, 0), 0.02), ((-2, -0.7, -0.5, 0), 0.1), ((-9, -8, -5, 0), None)],
)
def test_windows_are_passed_on_while_most_answers_change_and_until_f1_holds(f1_changes, expected):
    shares, agreements = (0, 0.02, 0.1, 0.6), (0.87, 0.885, 0.91, 1)
    best = best_trial(
        Trial(CASCADE, *each, 0.4, 0.5 + each[0]) for each in zip(shares, agreements, f1_changes, strict=True)
    )
    assert (best and best.passed_on) == expected


def prediction(no_answer_score, **spans):
    return Prediction(tuple(Span(text, 0, 1, score) for text, score in spans.items()), no_answer_score)


@pytest.mark.parametrize(
    ("graph", "source", "keeps"),
    [
        (prediction(-5, b=1), prediction(-5, a=9, b=8.5), True),
        (prediction(-5, b=1), prediction(-5, a=9, b=6), False),
        (prediction(-5, c=1), prediction(-5, a=9, b=6), False),
        (prediction(1, a=1), prediction(-0.5, a=9), True),
        (prediction(1, a=1), prediction(-4, a=9), False),
        (prediction(-1, a=1), prediction(4, a=9), False),
    ],
)
def test_int8_may_change_only_near_ties(graph, source, keeps):
    assert keeps_answers([graph] * 10, [source] * 10, 0) == keeps
