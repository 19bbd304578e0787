"""Which windows of whole documents are trained on, and with which labels."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.data.batching.sampling import Sampler
from qajax.data.batching.windows import WindowConfig
from qajax.data.qa.questions import Gold, Question, QuestionSet
from qajax.data.splits import DataConfig

FILLER = "shop is open " * 200
WINDOWS = WindowConfig(max_length=48, overlap=8, max_question_length=12)
SAMPLED, OF_FIELDS = DataConfig(negative_windows="auto"), DataConfig(fields="fields.csv")


def asked(context, *quotes, text="what sells", name="q"):
    return Question(name, text, context, tuple(Gold(quote, context.index(quote)) for quote in quotes))


def sampler_of(tokenizer, questions, config=SAMPLED, seed=0):
    data = QuestionSet("documents", questions)
    return Sampler(data, tokenizer, WINDOWS, sampling="own", abstains=True, seed=seed, data_config=config)


def examples(sampler, epoch=0):
    """Each window's question, its text, and the text of its label."""
    found = []
    for index in sampler.draw(epoch)[:, 0]:
        number, first, size, offset, answer = sampler.windows.windows[index]
        question, tokens = sampler.windows.questions[number], sampler.windows.contexts[number]
        spans = [(first, first + size - 1), answer and (first + answer[0] - offset, first + answer[1] - offset)]
        texts = [span and question.context[tokens.starts[span[0]] : tokens.ends[span[1]]].strip() for span in spans]
        found.append((question.id, *texts))
    return found


def test_each_quote_is_trained_on_and_no_window_with_its_words_is_a_negative(tokenizer):
    context = (
        f"Ada sells boats and Bo sells eggs {FILLER} coins {FILLER} ADA  sells\nboats {FILLER} Ada sells boatsheds"
    )
    question = asked(context, "Ada sells boats", "Bo sells eggs", "coins")
    found = examples(sampler_of(tokenizer, [question], DataConfig(negative_windows=1000)))
    assert {label for _, _, label in found} == {*question.golds, None}
    negatives = " ".join(text for _, text, label in found if not label)
    assert [word in negatives for word in ("ADA", "eggs", "coins", "boatsheds")] == [False, False, False, True]


def test_a_short_document_of_fields_trains_each_quote_and_a_paragraph_only_the_first(tokenizer):
    question = asked("Ada sells boats and eggs", "boats", "eggs")
    assert [label for *_, label in examples(sampler_of(tokenizer, [question], OF_FIELDS))] == ["boats", "eggs"]
    assert [label for *_, label in examples(sampler_of(tokenizer, [question]))] == ["boats"]


def test_rows_with_one_quote_each_train_as_one_cell_does(tokenizer):
    context = f"boats {FILLER} eggs {FILLER}"
    rows = [asked(context), asked(context, "boats"), asked(context, "eggs")]
    assert examples(sampler_of(tokenizer, rows)) == examples(sampler_of(tokenizer, [asked(context, "boats", "eggs")]))


@given(before=st.integers(0, 90), length=st.integers(1, 120))
def test_a_quote_of_any_length_is_trained_on_and_is_never_in_a_negative(tokenizer, before, length):
    quote = " ".join(["eggs"] * length)
    question = asked(f"boats {'shop ' * before}{quote} {'open ' * 90}", "boats", quote)
    sampler = sampler_of(tokenizer, [question], OF_FIELDS)
    found = examples(sampler)
    assert 2 * max(label.count("eggs") for *_, label in found if label) >= min(length, 43)
    assert not any("eggs" in text for _, text, label in found if not label)
    assert not sampler.windows.unreachable


def test_a_quote_that_is_trained_in_parts_is_reported(tokenizer, caplog):
    sampler_of(tokenizer, [asked(f"boats {'eggs ' * 60}", "boats", "eggs " * 59, name="clause")], OF_FIELDS)
    assert "a quote that no window holds whole: 1 (clause)" in caplog.text


@pytest.mark.parametrize("ratio", [1, 3])
def test_every_epoch_draws_the_same_number_of_other_negatives_for_every_question(tokenizer, ratio):
    context = f"boats {FILLER} eggs {FILLER} coins {FILLER} drums {FILLER}"
    questions = [asked(context, "boats", "eggs", "coins", "drums"), asked(context, text="why", name="absent")]
    config = DataConfig(negative_windows=ratio)
    sampler = sampler_of(tokenizer, questions, config)
    answers = sampler.window_counts()["with_answer"]
    for epoch in range(3):
        negatives = Counter(name for name, _, label in examples(sampler, epoch) if not label)
        assert negatives.total() == ratio * answers
        assert abs(negatives["q"] - negatives["absent"]) <= 1
    draws = [sampler_of(tokenizer, questions, config, seed).draw(epoch) for seed, epoch in ((0, 1), (0, 0), (1, 1))]
    assert [draw.tolist() == sampler.draw(1).tolist() for draw in draws] == [True, False, False]
    assert sum(sampler.window_counts().values()) == len(sampler_of(tokenizer, questions, DataConfig()).draw(0))


def test_a_window_with_the_questions_words_is_drawn_most_often(tokenizer):
    sampler = sampler_of(tokenizer, [asked(f"{FILLER} Flo sells drums {FILLER}", text="drums")])
    drawn = [text for epoch in range(200) for _, text, _ in examples(sampler, epoch)]
    assert len(drawn) == 200
    assert 200 * 4 / len(sampler.windows.windows) < sum("drums" in text for text in drawn) < 150


def test_short_and_unlabelled_contexts_keep_all_their_windows(tokenizer):
    questions = [asked(f"boats {FILLER}", "boats"), asked(FILLER), Question("open", "why", FILLER * 3)]
    assert examples(sampler_of(tokenizer, questions)) == examples(sampler_of(tokenizer, questions, DataConfig()))
