import unicodedata

import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from oracle import decode_gold_labels

from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.batching.word_batches import UNKNOWN
from qajax.data.qa.questions import Gold, Question
from qajax.data.tokenizers.glove import Glove
from qajax.data.tokenizers.vocabulary import Vocabulary, build_vocabulary, read_vocabulary
from qajax.data.tokenizers.words import split_words
from qajax.tasks.span_qa.decoding import DecodingConfig

GLOVE = Glove(["paris", "Bush", "bush", "NATO", "'s", "café"], np.arange(1, 7, dtype="f")[:, None])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Ada's dog doesn't (yet).", "Ada 's dog does n't ( yet ) ."),
        ("the U.S. paid $1,000.50, in 1990.", "the U.S. paid $ 1,000.50 , in 1990 ."),
        ("well-known 1914–18 km/h 30°C", "well - known 1914 – 18 km / h 30 ° C"),
        ("``so'' l’eau it’s", "`` so '' l ’ eau it ’s"),
        ("cafe\u0301\u00a0x\u200by\r\n🦊毎朝", "cafe\u0301 x y 🦊 毎 朝"),
    ],
)
def test_words_split_as_in_gloves_corpus(text, words):
    assert split_words(text).words == words.split(" ")


@given(st.text(st.characters() | st.sampled_from("n't.U,1 \u0301\ud83e")))
def test_words_are_ordered_slices_that_leave_out_nothing_visible(text):
    words, starts, ends = split_words(text)
    assert words == [text[start:end] for start, end in zip(starts, ends, strict=True)]
    assert (starts < ends).all()
    assert (ends[:-1] <= starts[1:]).all()
    visible = [each for each in text if not each.isspace() and unicodedata.category(each) not in ("Cc", "Cf")]
    assert "".join(words) == "".join(visible)


@given(st.lists(st.sampled_from([*toy.WORDS, "½", "(42)", "don't", "cafe\u0301", "毎朝"]), min_size=1), st.data())
def test_a_gold_span_comes_back_through_word_windows(words, data):
    first = data.draw(st.integers(0, len(words) - 1))
    gold = Gold(" ".join(words[first : first + 2]), len(" ".join([*words[:first], ""])))
    config = WindowConfig(max_length=20, overlap=8, max_question_length=4)
    windows = cut_windows([Question("q", "what", " ".join(words), (gold,))], Vocabulary(GLOVE), config)
    span = decode_gold_labels(windows, DecodingConfig())[0].span_at(0)
    assert (span.text, span.start) == gold


def test_lookup_tries_the_word_as_written_and_then_other_spellings():
    question = Question("q", "?", "Paris Bush BUSH nato Ada’s cafe\u0301")
    batch = cut_windows([question], Vocabulary(GLOVE), WindowConfig()).batch([0], 1, 9)
    assert batch.context.glove[0, :, 0].tolist() == [0, 1, 2, 3, 4, 0, 5, 6, 0]
    assert batch.context.is_word[0].tolist() == [False, *[True] * 7, False]


def test_frequent_words_that_glove_lacks_are_learned_and_rare_characters_are_not(tmp_path):
    # "quux" is frequent, but one document has it all, and an export must not tell of that document.
    contexts = ["Zork zork" + " quux" * 20 * (n == 0) for n in range(26)]
    questions = [Question(str(n), "Paris?", context, article=str(n)) for n, context in enumerate(contexts)]
    build_vocabulary(questions, GLOVE).save(tmp_path)
    vocabulary = read_vocabulary(tmp_path)
    assert (vocabulary.learned_words, vocabulary.characters) == (["?", "zork"], ["k", "o", "r"])
    zork, quux, paris = vocabulary.encode(["ZORK quux Paris"])[0].ids
    assert (zork["learned"], quux["learned"], paris["learned"]) == (4, UNKNOWN, 0)
    assert paris["characters"][:6].tolist() == [UNKNOWN, UNKNOWN, 4, UNKNOWN, UNKNOWN, 0]
