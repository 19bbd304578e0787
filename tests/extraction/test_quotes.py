import random

import pytest

from qajax.extraction.quotes import place_quote

TEXT = (
    "Rentals of the \u201cOld  Mill\u201d \u2014 Zo\u00eb\u2019s of\ufb01ce \u2013 start "
    "on the 5th day of March, 2019.\n"
    "Rent is $1,250.00, due in 15 days. Clause 1250 sets the rent. The balance is -40."
)


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ('the "old mill" -- Zoe\u0308\'s office', "the \u201cOld  Mill\u201d \u2014 Zo\u00eb\u2019s of\ufb01ce"),
        ("2019. rent", "2019.\nRent"),
        ('"due in 15 days..."', "due in 15 days"),
        ("'-40", "-40"),
        ("2019-03-05", "5th day of March, 2019"),
        ("3/5/19", "5th day of March, 2019"),
        ("05-Mar-19", "5th day of March, 2019"),
        ("$1250", "$1,250.00"),
        ("ue in 15 days", "ue in 15 days"),
        ("5 days", None),
        ("ent", None),
        ("2019-03-06", None),
        ("a new mill", None),
        (" ", None),
        ("...", None),
    ],
)
def test_a_quote_is_found_as_it_was_typed(typed, found):
    span = place_quote(TEXT, typed)
    assert (span and TEXT[slice(*span)]) == found


def test_a_whole_word_in_the_same_case_is_preferred():
    assert place_quote(TEXT, "Rent")[0] == TEXT.index("Rent is")
    assert place_quote(TEXT, "rent")[0] == TEXT.index("rent.")
    assert place_quote(TEXT, "Rent", near=0) == (0, 4)


def test_the_nearest_place_is_taken_or_else_the_first():
    assert [place_quote("ab cd ab cd ab", "AB", near)[0] for near in (None, 5, 99)] == [0, 6, 12]


def test_a_date_that_could_be_two_of_the_documents_is_not_placed():
    assert place_quote("From 1 February 2024 to 2 January 2024.", "01/02/2024") is None


def test_any_run_of_words_is_found_after_its_case_and_spacing_are_changed():
    rng = random.Random(0)
    words = [f"Stra\u00dfe{index}\u00e9" for index in range(50)]
    text = "".join(word + rng.choice([" ", "\n", "  ", "\u00a0"]) for word in words)
    for _ in range(50):
        first, last = sorted(rng.choices(range(50), k=2))
        expected = text.index(words[first]), text.index(words[last]) + len(words[last])
        assert place_quote(text, " ".join(words[first : last + 1]).upper()) == expected
