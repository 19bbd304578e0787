from dataclasses import replace

import pytest
import toy

from qajax.data.qa.negatives import with_negatives
from qajax.data.qa.questions import Gold, Question, QuestionSet
from qajax.data.qa.sources import read_questions

ANSWERABLE = [question for question in toy.shop_questions(60) if question.answers]
SAMPLE = read_questions("sample:train")
NEAR_MISSES = {(question.text, question.context) for question in SAMPLE.questions if question.is_unanswerable}


def added_to(data, share, seed=0, scored=()):
    added = with_negatives(data, share, seed, scored).questions[len(data.questions) :]
    near_misses = [question for question in added if (question.text, question.context) in NEAR_MISSES]
    return [question for question in added if question not in near_misses], near_misses


@pytest.mark.parametrize(("unanswerable", "added"), [(0, 20), (5, 15), (30, 0)])
def test_pairs_fill_up_the_share_of_unanswerable_questions(unanswerable, added):
    own = [question for question in toy.shop_questions(60) if not question.answers][:unanswerable]
    data = QuestionSet("shops", [*ANSWERABLE, *own])
    filled = with_negatives(data, 0.25, seed=0)
    assert filled.questions[: len(data.questions)] == data.questions
    assert len(filled.golds()) == len(data.questions) + 2 * added
    assert [*map(len, added_to(data, 0.25))] == [added, added]
    assert filled == with_negatives(data, 0.25, seed=0)
    assert with_negatives(data, 0, seed=0) == data


@pytest.mark.parametrize("seed", range(5))
def test_no_pair_takes_a_paragraph_that_answers_its_question(seed):
    data = QuestionSet("shops", ANSWERABLE)
    negatives = added_to(data, 0.5, seed)[0]
    assert {negative.context in data.contexts() for negative in negatives} == {True, False}
    for negative in negatives:
        asked = next(q for q in ANSWERABLE if negative.id.startswith(f"{q.id} "))
        assert negative.is_unanswerable
        assert asked.golds[0] not in negative.context
        assert negative.context not in {q.context for q in ANSWERABLE if q.text == negative.text}


def test_one_paragraph_is_enough():
    question = Question("0", "When was it built?", "It was built in 1841.", (Gold("1841", 16),))
    data = QuestionSet("one", [replace(question, id=str(number)) for number in range(6)])
    assert len(added_to(data, 0.25)[0]) == 2


def test_near_misses_are_unanswerable_and_do_not_grow_with_the_data():
    pairs, near_misses = added_to(QuestionSet("shops", ANSWERABLE), 0.5)
    assert (len(pairs), len(near_misses)) == (60, 32)
    assert all(question.is_unanswerable for question in near_misses)


@pytest.mark.parametrize("share_scored", [0.5, 1])
def test_nothing_is_added_on_a_paragraph_that_will_be_scored(share_scored):
    questions = SAMPLE.questions[: int(share_scored * len(SAMPLE.questions))]
    scored = QuestionSet("scored", [replace(question, context=f"{question.context} ") for question in questions])
    pairs, near_misses = added_to(QuestionSet("shops", ANSWERABLE), 0.25, scored=[scored])
    assert len(pairs) == 20
    assert not {each.context for each in (*pairs, *near_misses)} & {question.context for question in questions}
