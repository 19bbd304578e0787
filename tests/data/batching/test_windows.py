from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.data.batching.windows import WindowConfig, cut_windows, token_ranges
from qajax.data.qa.questions import Gold, Question

SMALL = WindowConfig(max_length=24, overlap=6, max_question_length=4)


def ask(context, answer=None, text="what"):
    return Question("q", text, context, (Gold(answer, context.index(answer)),) if answer else ())


@given(st.integers(1, 500), st.integers(1, 80), st.integers(0, 200))
def test_ranges_cover_every_token_and_none_is_redundant(tokens, room, overlap):
    ranges = token_ranges(tokens, room, overlap)
    assert ranges[0][0] == 0
    assert sum(ranges[-1]) == tokens
    assert all(0 < size <= room for _, size in ranges)
    for (first, size), (following, following_size) in pairwise(ranges):
        assert first + size - following == min(overlap, room // 2)
        assert following + following_size > first + size


@pytest.mark.parametrize("words_before", range(10, 20))
def test_a_window_that_has_all_of_an_answers_text_is_labelled_with_it(tokenizer, words_before):
    # "xy" begins with a lone "▁", which has the offsets of its "x". A window may start between the two.
    context = "shop " * words_before + "xy" + " open" * 30
    windows = cut_windows([ask(context, "xy")], tokenizer, SMALL)
    tokens, start = windows.contexts[0], context.index("xy")
    for window in windows.windows:
        has_text = tokens.starts[window.first] <= start and start + 2 <= tokens.ends[window.first + window.size - 1]
        assert bool(window.answer) == has_text


def test_a_batch_is_laid_out_as_the_tokenizer_would(tokenizer):
    windows = cut_windows([ask("Ada sells eggs", "eggs")], tokenizer, SMALL)
    batch = windows.batch([0], rows=2, length=8)
    what, ada, sells, eggs = tokenizer.encode(["what Ada sells eggs"])[0].ids
    assert batch.token_ids[0].tolist() == [2, what, 3, ada, sells, eggs, 3, 0]
    assert batch.segment_ids[0].tolist() == [0, 0, 0, 1, 1, 1, 1, 0]
    assert batch.is_token[0].tolist() == [1, 1, 1, 1, 1, 1, 1, 0]
    assert batch.can_point[0].tolist() == [1, 0, 0, 1, 1, 1, 0, 0]
    assert batch.answer[0].tolist() == [5, 5]
    assert windows.lengths().tolist() == [7]
    assert not any(np.any(array[1]) for array in batch)


def test_only_a_window_that_holds_the_whole_answer_is_labelled(tokenizer):
    windows = cut_windows([ask("shop " * 19 + "Ada sells " + "shop " * 20, "Ada sells")], tokenizer, SMALL)
    assert [(w.first, w.answer) for w in windows.windows] == [(0, None), (14, (8, 9)), (28, None)]


def test_an_answer_that_no_window_holds_is_reported(tokenizer, caplog):
    windows = cut_windows([ask("shop " * 10 + "eggs " * 25, "eggs " * 24 + "eggs")], tokenizer, SMALL)
    windows.warn_of_truncation("d.json", "They still count.")
    assert windows.unreachable == ["q"]
    assert "d.json: answers that no window holds: 1 (q)" in caplog.text


@given(st.lists(st.tuples(st.integers(0, 79), st.integers(1, 25)), min_size=1, max_size=4))
def test_a_window_is_labelled_with_the_first_gold_that_it_holds(tokenizer, places):
    spans = [(first, min(first + size, 80)) for first, size in places]
    golds = tuple(Gold(" ".join(["eggs"] * (end - first)), 5 * first) for first, end in spans)
    windows = cut_windows([Question("q", "what", "eggs " * 80, golds)], tokenizer, SMALL)
    for _, start, size, offset, answer in windows.windows:
        held = [(first, end - 1) for first, end in spans if start <= first and end <= start + size]
        assert (answer and tuple(each - offset + start for each in answer)) == (held[0] if held else None)
    assert bool(windows.unreachable) == (not any(window.answer for window in windows.windows))


@pytest.mark.parametrize(("words", "limit", "kept"), [(12, None, 12), (999, None, 12), (999, 4, 4)])
def test_a_question_is_kept_up_to_half_a_window_unless_a_length_is_given(tokenizer, words, limit, kept):
    windows = cut_windows([ask("Ada sells eggs", "eggs", "what " * words)], tokenizer, SMALL, question_length=limit)
    assert windows.shortened == ["q"] * (kept < words)
    assert windows.lengths().tolist() == [kept + 3 + 3]


def test_each_context_is_tokenized_once(tokenizer):
    first, second = cut_windows([ask("Ada sells eggs"), ask("Ada sells eggs")], tokenizer, SMALL).contexts
    assert first is second


def test_special_tokens_in_a_passage_stay_text(tokenizer):
    assert not {2, 3} & set(tokenizer.encode(["a [SEP] b [CLS]"])[0].ids.tolist())


@pytest.mark.parametrize("text", ["cafe\u0301", "``tide", "a \ud83d b", "½ ﬁg (42)", "e\u0301\u0323 ``x"])
def test_every_visible_character_belongs_to_a_token(tokenizer, text):
    (tokens,) = tokenizer.encode([text])
    covered = {index for start, end in zip(tokens.starts, tokens.ends, strict=True) for index in range(start, end)}
    assert covered == {index for index, character in enumerate(text) if not character.isspace()}
