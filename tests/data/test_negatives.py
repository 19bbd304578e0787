from dataclasses import replace

import pytest
import toy

from qajax.data.negatives import with_negatives
from qajax.data.questions import Gold, Question, QuestionSet

ANSWERABLE = [question for question in toy.shop_questions(60) if question.answers]


@pytest.mark.parametrize(("unanswerable", "added"), [(0, 20), (5, 15), (30, 0)])
def test_pairs_fill_up_the_share_of_unanswerable_questions(unanswerable, added):
    own = [question for question in toy.shop_questions(60) if not question.answers][:unanswerable]
    data = QuestionSet("shops", [*ANSWERABLE, *own])
    filled = with_negatives(data, 0.25, seed=0)
    assert filled.questions[: len(data.questions)] == data.questions
    assert len(filled.golds()) == len(data.questions) + added
    assert filled == with_negatives(data, 0.25, seed=0)
    assert with_negatives(data, 0, seed=0) == data


@pytest.mark.parametrize("seed", range(5))
def test_no_pair_takes_a_paragraph_that_answers_its_question(seed):
    data = QuestionSet("shops", ANSWERABLE)
    negatives = with_negatives(data, 0.5, seed).questions[len(ANSWERABLE) :]
    assert {negative.context in data.contexts() for negative in negatives} == {True, False}
    for negative in negatives:
        asked = next(q for q in ANSWERABLE if negative.id.startswith(f"{q.id} "))
        assert negative.is_unanswerable
        assert asked.golds[0] not in negative.context
        assert negative.context not in {q.context for q in ANSWERABLE if q.text == negative.text}


def test_one_paragraph_is_enough():
    question = Question("0", "When was it built?", "It was built in 1841.", (Gold("1841", 16),))
    data = QuestionSet("one", [replace(question, id=str(number)) for number in range(6)])
    assert sum(each.is_unanswerable for each in with_negatives(data, 0.25, seed=0).questions) == 2
