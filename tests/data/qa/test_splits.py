from dataclasses import replace
from pathlib import Path

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from qajax import QajaxError
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.same_text import comparable
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import documents_of, hold_out, load_splits, sample, split_by_document
from qajax.data.qa.stretches import stretch_key
from qajax.data.splits import DataConfig


def articles(count, with_unanswerable):
    """Two paragraphs an article."""
    questions = [replace(q, title=f"article {index // 4}") for index, q in enumerate(toy.shop_questions(2 * count))]
    kept = [q for index, q in enumerate(questions) if q.answers or index // 4 < with_unanswerable]
    return QuestionSet("articles", kept)


@pytest.mark.parametrize("seed", range(5))
def test_the_holdout_takes_whole_articles_of_both_kinds(seed):
    data = articles(50, with_unanswerable=10)
    train, holdout = hold_out(data, 0.1, seed)
    titles = {q.title for q in holdout.questions}
    assert len(titles) == 5
    assert len({q.title for q in holdout.questions if not q.answers}) == 1
    assert not titles & {q.title for q in train.questions}
    assert sorted(q.id for q in [*train.questions, *holdout.questions]) == sorted(q.id for q in data.questions)


def test_few_articles_are_split_by_paragraph():
    train, holdout = hold_out(articles(1, with_unanswerable=1), 0.05, seed=0)
    assert len(train.questions) == len(holdout.questions) == 2
    assert train.questions[0].context != holdout.questions[0].context


def test_a_paragraph_under_two_titles_stays_on_one_side():
    questions = toy.shop_questions(30)
    copies = [replace(q, id=f"copy-{q.id}", title=f"copy of {q.title}") for q in questions]
    train, holdout = hold_out(QuestionSet("twice", questions + copies), 0.5, seed=0)
    assert not {q.context for q in train.questions} & {q.context for q in holdout.questions}


def test_one_article_may_not_take_every_unanswerable_question():
    train, holdout = hold_out(articles(25, with_unanswerable=1), 0.05, seed=0)
    assert [sum(not q.answers for q in part.questions) for part in (train, holdout)] == [1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_one_long_article_may_not_swell_the_holdout(seed):
    long = [replace(question, title="long") for question in toy.shop_questions(200, first=100)]
    _, holdout = hold_out(QuestionSet("uneven", long + toy.shop_questions(20)), 0.3, seed)
    assert len(holdout.questions) <= 0.3 * 440


def test_one_paragraph_cannot_be_split():
    with pytest.raises(QajaxError, match="share one paragraph"):
        hold_out(QuestionSet("one", toy.shop_questions(1)), 0.5, seed=0)


def test_a_sample_keeps_the_mix_and_follows_its_seed():
    data = articles(40, with_unanswerable=20)
    drawn = sample(data, 30, seed=1).questions
    assert (len(drawn), sum(not q.answers for q in drawn)) == (30, 10)
    assert drawn == sample(data, 30, seed=1).questions != sample(data, 30, seed=2).questions


def test_limits_apply_after_the_split(recipe):
    whole = load_splits(recipe.data)
    limited = load_splits(recipe.data.model_copy(update={"train_limit": 10, "eval_limit": 6}))
    assert [len(part.questions) for part in limited] == [10, 6, 6]
    assert set(limited.holdout.questions) < set(whole.holdout.questions)
    assert set(limited.train.questions) < set(whole.train.questions)


def test_evaluating_on_training_paragraphs_earns_a_warning(recipe, caplog):
    load_splits(DataConfig(train=recipe.data.train, holdout=recipe.data.eval, eval=recipe.data.train))
    assert caplog.messages == ["data.eval shares 60 paragraphs with data.train, so its scores will flatter."]


CASES = Path(__file__).parents[2] / "cases"


@pytest.mark.parametrize(("name", "field"), [("context_spaces.csv", "context"), ("title_spaces.csv", "title")])
def test_a_stray_space_puts_no_text_on_both_sides_of_a_split(name, field):
    data = read_questions(CASES / name)
    splits = [split_by_document(data, 0.3)]
    splits += [hold_out(data, 0.3, seed) for seed in range(5) if field == "context"]
    for parts in splits:
        train, holdout = ({getattr(q, field).strip() for q in part.questions} for part in parts)
        assert (len(train), len(holdout), train & holdout) == (7, 3, set())


@pytest.mark.parametrize(
    "retyped",
    [
        "Ada's café - shut. ",
        "Ada's\u00a0café -\r\nshut.",
        "ADA’S CAFE\u0301 – SHUT.",
        "\ufeffAda's ca\u00adfé -- shut.",
    ],
)
def test_texts_that_read_the_same_are_the_same(retyped):
    assert comparable(retyped) == comparable("Ada's café - shut.") != comparable("Ada's cafe - shut.")


def test_without_a_holdout_every_question_is_trained_on():
    splits = load_splits(DataConfig(train="sample:dev", holdout=None))
    assert (len(splits.train.questions), splits.holdout) == (96, None)


def chunks(document, count):
    """Windows of 30 words that share 10, with each word naming its document."""
    words = [f"doc{document}word{number}" for number in range(20 * count + 10)]
    return [" ".join(words[20 * index : 20 * index + 30]) for index in range(count)]


def chunked(counts, title=lambda document, index: ""):
    questions = [
        Question(f"{document} {index}", "What?", text, (), title(document, index), title(document, index))
        for document, count in enumerate(counts)
        for index, text in enumerate(chunks(document, count))
    ]
    return QuestionSet("chunks", questions)


@pytest.mark.parametrize("title", [lambda *_: "", lambda document, _: f"{document}", lambda *place: f"{place}"])
def test_overlapping_passages_stay_on_one_side_whatever_their_titles(title):
    data = chunked([6] * 10, title)
    for train, holdout in (split_by_document(data, 0.2), *(hold_out(data, 0.2, seed) for seed in range(3))):
        ours, theirs = ({word for q in part.questions for word in q.context.split()} for part in (train, holdout))
        assert (len(train.questions), len(holdout.questions), ours & theirs) == (48, 12, set())
    assert len(set(documents_of(data, by_article=True))) == 10


def test_training_keeps_a_stretch_that_has_most_of_the_questions():
    assert {len(hold_out(chunked([20, 2]), 0.2, seed)[1].questions) for seed in range(6)} == {2}
    with pytest.raises(QajaxError, match="passages that overlap one another"):
        hold_out(chunked([20]), 0.2, seed=0)


def test_a_stock_clause_or_a_template_joins_no_documents():
    stock = "This agreement is governed by the laws of the state in which the seller has its registered office."
    texts = [f"{stock} Invoice {number}. {stock} Total {number}." for number in range(30)]
    assert len(set(map(stretch_key(texts), texts))) == 30
    for more in ([stock], [f"Letter {number} says. {stock}" for number in range(30)]):
        assert len(set(map(stretch_key(texts + more), texts + more))) == 30 + len(more) - 1


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 8)), min_size=2, max_size=6))
def test_stretches_are_the_passages_that_a_chain_of_overlaps_joins(places):
    def text(first, size):
        return " ".join(f"{unit:02}-{word:02}" for unit in range(first, first + size) for word in range(13))

    key, stretches = stretch_key(text(*place) for place in places), []
    for first, size in sorted(places):
        if not stretches or first >= max(map(sum, stretches[-1])):
            stretches.append([])
        stretches[-1].append((first, size))
    keys = [{key(text(*place)) for place in stretch} for stretch in stretches]
    assert all(len(each) == 1 for each in keys)
    assert len(set().union(*keys)) == len(keys)


def test_a_holdout_of_long_documents_is_sampled_unless_a_limit_is_given():
    rows = [{"question": f"Why {n}?", "context": "eggs " * 1001, "answer": "CANNOTANSWER"} for n in range(210)]
    settings = [{"negative_windows": "auto"}, {"negative_windows": "auto", "holdout_limit": 205}, {}]
    splits = [load_splits(DataConfig(train="sample:dev", holdout=rows, **each)) for each in settings]
    assert [len(each.holdout.questions) for each in splits] == [200, 205, 210]
