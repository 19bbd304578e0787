import json
from collections import Counter

import numpy as np
import pytest

from qajax import QajaxError
from qajax.data.batching.sampling import Sampler
from qajax.data.batching.windows import WindowConfig
from qajax.data.batching.word_batches import SEPARATOR
from qajax.data.qa import ranking
from qajax.data.qa.questions import Gold, Question, QuestionSet
from qajax.data.qa.ranking import rank, ranked_paragraphs
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import hold_out, sample
from qajax.data.tokenizers.glove import Glove
from qajax.data.tokenizers.vocabulary import Vocabulary

ARTICLE = ("goats climb", "red fox jumps", "fox", "the mill turns", "red fox", "cats nap")
WORDS = sorted({word for paragraph in ARTICLE for word in paragraph.split()})
OWN = ARTICLE[3]
DATA = QuestionSet(
    "animals",
    [
        Question("a", "Which red fox jumps?", OWN, (Gold("mill turns", 4),), article="many"),
        Question("alone", "Who?", "cats nap", (Gold("nap", 5),), article="one"),
        Question("none", "Why?", "cats nap", (), article="one"),
    ],
    articles={"many": ARTICLE, "one": ("cats nap",)},
)


def sampler(sampling, abstains=False, data=DATA, seed=0):
    vocabulary = Vocabulary(Glove(WORDS, np.arange(len(WORDS), dtype="f")[:, None]))
    config = WindowConfig(max_length=20, overlap=4, max_question_length=4)
    return Sampler(data, vocabulary, config, sampling=sampling, abstains=abstains, seed=seed)


def rows(sampler, epoch):
    """Each row's text and its answer, read back from the arrays."""
    examples = sampler.draw(epoch)
    batch = sampler.batch(examples, len(examples), sampler.lengths(examples).max())
    found = []
    for index, (first, last) in enumerate(batch.answer):
        glove, learned, _, is_word = (array[index] for array in batch.context)
        words = np.where(learned == SEPARATOR, "|", np.where(is_word, np.take(WORDS, glove[:, 0].astype(int)), ""))
        found.append((" ".join(words).strip(), " ".join(words[first : last + 1]) if first else None))
    return found


def test_ranking_weighs_rare_words_and_keeps_order_among_ties(monkeypatch):
    monkeypatch.setattr(ranking, "_PAIRS_AT_ONCE", 6)
    assert rank(["Which RÉD fox jumps?", "Who is it?"], ARTICLE, 9).tolist() == [[1, 4, 2, 0, 3, 5], [0, 1, 2, 3, 4, 5]]
    assert rank(["fox mill"], ["fox", "fox", "mill"], 2).tolist() == [[2, 0]]
    assert rank(["the fox"], ["it is", "", "the"], 9).tolist() == [[0, 1, 2]]
    assert ranked_paragraphs(DATA, 2) == [["red fox jumps", "red fox"], ["cats nap"], ["cats nap"]]


def test_a_reader_that_always_answers_sees_only_rows_with_an_answer():
    answered = [("| the mill turns", "mill turns"), ("| cats nap", "nap")]
    assert rows(sampler("own"), 0) == answered
    assert rows(sampler("own", abstains=True), 0) == [*answered, ("| cats nap", None)]


def test_mixed_sampling_shows_the_own_paragraph_twice_in_every_five_epochs():
    mixed = sampler("mixed", abstains=True)
    rounds = [[rows(mixed, epoch)[0] for epoch in range(first, first + 5)] for first in (0, 5, 10)]
    distractors = {(f"| {text}", None): 1 for text in ("red fox jumps", "red fox", "fox")}
    assert all(Counter(each) == {("| the mill turns", "mill turns"): 2, **distractors} for each in rounds)
    assert len(set(map(tuple, rounds))) > 1
    assert rows(mixed, 7) == rows(sampler("mixed", abstains=True), 7)


def test_merging_keeps_document_order_and_moves_the_label():
    merged = sampler("merged")
    assert {rows(merged, epoch)[0] for epoch in range(3)} == {
        ("| red fox jumps | the mill turns", "mill turns"),
        ("| fox | the mill turns", "mill turns"),
        ("| the mill turns | red fox", "mill turns"),
    }
    assert rows(merged, 0)[1] == ("| cats nap", "nap")


def test_a_group_is_two_neighbouring_rows_even_where_the_article_has_one_paragraph():
    first, second, *alone = rows(sampler("grouped", abstains=True), 0)
    assert {first[1], second[1]} == {"mill turns", None}
    assert alone == [("| cats nap", "nap"), ("", None), ("| cats nap", None), ("", None)]


def test_what_cannot_be_learned_from_is_reported(caplog):
    sampler("grouped")
    assert "1 unanswerable questions are left out" in caplog.text
    assert "1 of 2 questions have no distractor" in caplog.text
    with pytest.raises(QajaxError, match="no question is left"):
        sampler("own", data=QuestionSet("long", [Question("q", "?", "fox " * 40, (Gold("fox " * 30, 0),))]))
    assert "Raise windows.max_length" in caplog.text


@pytest.mark.parametrize("sampling", ["mixed", "merged", "grouped"])
def test_of_a_long_own_paragraph_only_windows_with_the_answer_are_drawn(sampling):
    context = "fox " * 40 + "mill" + " fox" * 40
    long = sampler(sampling, True, QuestionSet("long", [Question("q", "?", context, (Gold("mill", 160),))]))
    assert {rows(long, epoch)[0][1] for epoch in range(6)} == {"mill"}


def test_articles_keep_unasked_paragraphs_through_sampling_but_not_held_out_ones(tmp_path):
    def paragraph(text, asked):
        return {"context": text, "qas": [{"id": text, "question": "?", "answers": []}] * asked}

    articles = [{"paragraphs": [paragraph("a", 1), paragraph("b", 0), paragraph(" ", 0), paragraph("c", 1)]}]
    (tmp_path / "d.json").write_text(json.dumps({"data": [*articles, {"paragraphs": [paragraph("d", 1)]}]}))
    data = read_questions(tmp_path / "d.json")
    assert [data.articles[question.article] for question in data.questions] == [
        ("a", "b", "c"),
        ("a", "b", "c"),
        ("d",),
    ]
    assert sample(data, 1, seed=0).articles == data.articles
    train, holdout = hold_out(data, 0.6, seed=0)
    shown = {text for article in train.articles.values() for text in article}
    assert shown == {"a", "b", "c", "d"} - {question.context for question in holdout.questions}


FAR_APART = f"red fox {'goats climb ' * 30}cats nap"
FOX, CATS = Gold("red fox", 0), Gold("cats nap", FAR_APART.index("cats"))


@pytest.mark.parametrize("golds_by_row", [[(FOX, CATS)], [(FOX,), (CATS,)]])
def test_no_window_with_one_of_a_questions_answers_is_trained_as_having_none(golds_by_row):
    questions = [Question(str(row), "Who?", FAR_APART, golds) for row, golds in enumerate(golds_by_row)]
    found = rows(sampler("own", abstains=True, data=QuestionSet("far", questions)), 0)
    assert {answer for _, answer in found} == {"red fox", "cats nap", None}
    assert all(("fox" in text or "cats" in text) == bool(answer) for text, answer in found)


def test_a_paragraph_that_answers_the_same_question_is_no_distractor():
    asked = DATA.questions[0]
    data = DATA.with_questions([asked, Question("b", asked.text, "red fox jumps", (Gold("fox", 4),), article="many")])
    mixed = sampler("mixed", abstains=True, data=data)
    negatives = {text for epoch in range(8) for text, answer in rows(mixed, epoch) if not answer}
    assert "| red fox" in negatives
    assert not negatives & {"| red fox jumps", "| the mill turns"}
