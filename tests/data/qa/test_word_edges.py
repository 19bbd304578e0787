import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.data.qa.word_edges import is_whole, whole_end, whole_start


def widened(text, start, end):
    return whole_start(text, start), whole_end(text, end)


@pytest.mark.parametrize(
    ("text", "cut", "whole"),
    [
        ("in 1910–1940 it", "1910–19", "1910–1940"),
        ("by 5.8 °C.", "5.8 °", "5.8 °C"),
        ("by 5.8 °C.", "8 °C", "5.8 °C"),
        ("of 1973–74,", "1973–", "1973–74"),
        ("of 1973–74,", "–74", "1973–74"),
        ("held 1,500 boats", "500", "1,500"),
        ("held 1\u202f500 boats", "500", "1\u202f500"),
        ("only 1/2 of it", "2 of it", "1/2 of it"),
        ("on 12/05/2020.", "12/05", "12/05/2020"),
        ("the U.S. Army", "S. Army", "U.S. Army"),
        ("her Ph.D. thesis", "Ph", "Ph.D"),
        ("at −5 degrees", "5 degrees", "−5 degrees"),
        ("Ada O'Brien", "Brien", "O'Brien"),
        ("Ada's mill", "Ada'", "Ada's"),
        ("they don’t", "don", "don’t"),
        ("a cafe\u0301 here", "cafe", "cafe\u0301"),
        ("a can\u00adcel fee", "can", "can\u00adcel"),
        ("в Москве", "Моск", "Москве"),
        ("यह किताब है", "कित", "किताब"),
    ],
)
def test_a_cut_word_or_number_is_completed(text, cut, whole):
    start = text.index(cut)
    assert not is_whole(text, start, start + len(cut))
    assert text[slice(*widened(text, start, start + len(cut)))] == whole


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("of 1973–74,", "1973"),
        ("of 2008/09", "2008"),
        ("so it is.Then", "it is"),
        ("pages 5-7", "7"),
        ("Ada's mill", "Ada"),
        ("de l'eau", "eau"),
        ("in 1841. Then", "1841"),
        ("a fee of $40", "40"),
        ("東京都に住む", "東京"),
        ("于2008年建成", "2008"),
        ("서울에서 산다", "서울"),
        ("เมืองไทยสวย", "ไทย"),
    ],
)
def test_a_fair_answer_is_left_as_it_is(text, part):
    start = text.index(part)
    assert widened(text, start, start + len(part)) == (start, start + len(part))


@given(st.text("ab1 .,-'°C東\u0301", min_size=1, max_size=30), st.data())
def test_a_widened_span_is_whole_and_holds_the_old_one(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    first, last = widened(text, start, end)
    assert 0 <= first <= start < end <= last <= len(text)
    assert is_whole(text, first, last)


def test_encoded_data_is_not_swallowed():
    assert widened("a" * 10_000, 5000, 5004) == (5000, 5004)
