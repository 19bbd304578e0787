import math

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from oracle import decode_gold_labels

from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.word_edges import whole_end, whole_start
from qajax.tasks.span_qa.decoding import DecodingConfig, WindowLogits, decode

WINDOWS = WindowConfig(max_length=40, overlap=16, max_question_length=4)
AWKWARD = ["½", "ﬁg", "(42)", "``x", "cafe\u0301", "🦊", "[SEP]", "毎朝", "İz"]
WORDS = st.lists(st.sampled_from(toy.WORDS + AWKWARD), min_size=1, max_size=60)
SPACES = st.sampled_from([" ", "  ", "\r\n", "\u00a0"])


def random_logits(windows, seed):
    rng = np.random.default_rng(seed)
    return [WindowLogits(i, *rng.normal(size=(2, 40)), rng.normal()) for i in range(len(windows.windows))]


@given(WORDS, SPACES, st.data())
def test_a_gold_span_comes_back_through_windows_labels_and_decoder(tokenizer, words, space, data):
    first = data.draw(st.integers(0, len(words) - 1))
    gold = Gold(space.join(words[first : first + 2]), len(space.join(["", *words[:first], ""])))
    question = Question("q", "what", space + space.join(words), (gold,))
    (prediction,) = decode_gold_labels(cut_windows([question], tokenizer, WINDOWS), DecodingConfig())
    span = prediction.span_at(0)
    assert (span.text, span.start, span.end) == (gold.text, gold.start, gold.end)


@given(WORDS, st.integers(0, 99), st.integers(1, 40), st.sampled_from([1, 5, 100]), st.sampled_from([0, 0.3, 1]))
def test_decoding_matches_trying_every_span(tokenizer, words, seed, longest, n_best, weight):
    context = " ".join(words)
    windows = cut_windows([Question("q", "what", context)], tokenizer, WINDOWS)
    logits, tokens, best = random_logits(windows, seed), windows.contexts[0], {}
    for window, each in zip(windows.windows, logits, strict=True):
        for i in range(window.size):
            for j in range(i, min(i + longest, window.size)):
                start, end = tokens.starts[window.first + i], tokens.ends[window.first + j]
                key = whole_start(context, start), whole_end(context, end)
                best[key] = max(best.get(key, -math.inf), each.start[window.offset + i] + each.end[window.offset + j])
    null, head = min(each.start[0] + each.end[0] for each in logits), min(each.unanswerable for each in logits)

    config = DecodingConfig(max_answer_length=longest, n_best=n_best, answerability_weight=weight)
    (prediction,) = decode(windows, reversed(logits), config)
    assert [(s.start, s.end) for s in prediction.spans] == sorted(best, key=best.get, reverse=True)[:n_best]
    assert all(span.text == context[span.start : span.end] for span in prediction.spans)
    assert prediction.no_answer_score == pytest.approx((1 - weight) * (null - max(best.values())) + weight * head)


@pytest.mark.parametrize("context", ["", " \n "])
def test_a_blank_context_is_declined_at_any_threshold(tokenizer, context):
    windows = cut_windows([Question("q", "what", context)], tokenizer, WINDOWS)
    (prediction,) = decode(windows, random_logits(windows, 0), DecodingConfig())
    assert prediction.text_at(math.inf) == ""


def test_the_best_span_is_kept_when_null_beats_it(tokenizer):
    windows = cut_windows([Question("q", "what", "Ada sells eggs", ())], tokenizer, WINDOWS)
    (prediction,) = decode_gold_labels(windows, DecodingConfig())
    assert (prediction.text_at(0), prediction.text_at(math.inf)) == ("", "Ada")


def test_an_answer_that_ends_on_a_piece_of_a_number_is_completed(tokenizer):
    question = Question("q", "what", "open 1910–1940, sells eggs", (Gold("1910–19", 5),))
    (prediction,) = decode_gold_labels(cut_windows([question], tokenizer, WINDOWS), DecodingConfig())
    assert prediction.text_at(0) == "1910–1940"
