import math
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.inference.voting import pooled_answers, pooled_no_answer_score, pooled_spans
from qajax.tasks.span_qa.prediction import Prediction, Span


def spans(offset=0.0, **probabilities):
    return [Span(name, ord(name), ord(name) + 1, math.log(each) + offset) for name, each in probabilities.items()]


def shares(found):
    total = sum(math.exp(span.score) for span in found)
    return {span.text: math.exp(span.score) / total for span in found}


def no_answer(scores, thresholds):
    return pooled_no_answer_score([Prediction((), score) for score in scores], thresholds)


def answers(**scores):
    return [{"answer": text.strip("_"), "score": score, "start": 0, "end": 0} for text, score in scores.items()]


def test_an_unlisted_span_loses_that_members_share_and_no_more():
    found = pooled_spans([spans(a=0.9, b=0.1), spans(offset=25, c=0.6, b=0.4)], 50, 20)
    assert shares(found) == pytest.approx({"a": 0.45, "c": 0.3, "b": 0.25})
    assert pooled_spans([spans(a=0.55, b=0.45), spans(c=0.55, b=0.45), []], 50, 20)[0].text == "b"


def test_large_logits_do_not_outvote_a_majority():
    assert pooled_spans([spans(a=1, b=1e-200), *[spans(b=0.9, a=0.1)] * 2], 50, 20)[0].text == "b"
    assert no_answer([500, -2, -2], [0, 0, 0]) < 0 < no_answer([-5000, 2, 2], [0, 0, 0])


def test_each_member_abstains_by_its_own_threshold():
    assert no_answer([5, -1], [5, -1]) == 2
    assert no_answer([9, -1, -1], [10, -3, -3]) > 4 / 3 > no_answer([9, -1, -1], [0, 1, 1]) + 2 / 3
    assert no_answer([math.inf, math.inf], [0, 1]) == math.inf


score_lists = st.lists(
    st.dictionaries(st.sampled_from("abcdefgh"), st.sampled_from([0.01, 0.1, 0.3, 0.7]), min_size=1),
    min_size=2,
    max_size=3,
)


@given(score_lists)
def test_neither_the_order_of_members_nor_longer_lists_change_the_best_spans(members):
    lists = [sorted(spans(offset=number, **each), key=lambda span: -span.score) for number, each in enumerate(members)]
    found = pooled_spans(lists, 3, 2)
    assert all(pooled_spans(each, 3, 2) == found for each in permutations(lists))
    assert found[:2] == pooled_spans([each[:3] for each in lists], 3, 2)[:2]
    assert {span.text for span in found} == {name for each in members for name in each}


def test_the_pipelines_scores_are_means_and_only_voters_weigh_the_empty_answer():
    careful, eager = answers(_=0.5, Ada=0.3), answers(ada=0.7, Bo=0.3, _=0.0)
    found = pooled_answers([careful, eager], [True, True])
    assert [(each["answer"], each["score"]) for each in found] == [("ada", 0.5), ("", 0.25), ("Bo", 0.15)]
    found = pooled_answers([careful, eager], [True, False])
    assert [(each["answer"], each["score"]) for each in found] == [("", 0.5), ("ada", 0.3), ("Bo", 0.09)]
