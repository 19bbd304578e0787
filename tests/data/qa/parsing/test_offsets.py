import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.data.qa.parsing.rows import QuestionRow, collect
from qajax.data.qa.questions import Gold

COUNTERS = {
    "code points": len,
    "UTF-16 units": lambda text: len(text.encode("utf-16-le")) // 2,
    "UTF-8 bytes": lambda text: len(text.encode()),
}


def placed(context, *answers):
    fields = [{"question": "Q?", "answers": [{"text": text, "answer_start": start}]} for text, start in answers]
    data = collect("file", [QuestionRow("row", context=context, fields=each) for each in fields], for_training=True)
    assert not data.faults
    assert {question.context for question in data.questions} == {context}
    return [question.answers[0] for question in data.questions], data.repairs


@given(
    st.lists(st.sampled_from(["ab", "ab", "é", "毎", "🦊", "\r\n", " "]), min_size=1, max_size=30),
    st.sampled_from(list(COUNTERS)),
    st.sampled_from(["\r\n", "\n"]),
)
def test_offsets_in_any_unit_find_the_very_occurrence_that_was_meant(pieces, unit, line_end):
    # The last word occurs once, and so shows the unit. A wrong offset for "ab" often lands on another "ab".
    pieces = [*pieces, "é毎毎毎毎毎🦊\r\n", "end"]
    golds = [Gold(text, len("".join(pieces[:index]))) for index, text in enumerate(pieces) if text in ("ab", "end")]
    context = "".join(pieces)
    unaligned = [(text, COUNTERS[unit](context[:start].replace("\r\n", line_end))) for text, start in golds]
    found, repairs = placed(context, *unaligned)
    assert found == golds
    assert bool(repairs) == (unaligned != golds)


@pytest.mark.parametrize(
    ("context", "answer", "gold", "repair"),
    [
        ("red buoy, red buoy", ("red buoy", 9), ("red buoy", 10), "offset shifted"),
        ("red, red", ("red", 10**30), ("red", 5), "offset shifted"),
        ("red + red", ("red", 3), ("red", 0), "offset shifted: first of two equally near occurrences taken"),
        ("red" + " " * 1230 + "red", ("red", "1,234"), ("red", 1233), "offset shifted"),
        ("red, red", ("red", "4,0"), ("red", 5), "offset shifted"),
        ("a red buoy", (" red ", 1), ("red", 2), "spaces trimmed"),
        ("tired or red", ("red", None), ("red", 9), "no offset: found"),
        ("red or red", ("red", -1), ("red", 0), "no offset: first of several occurrences taken"),
        ("12\u00a0000 litres", ("12 000", 0), ("12\u00a0000", 0), "text respelled"),
        ("a cafe\u0301", ("caf\u00e9", 2), ("cafe\u0301", 2), "text respelled"),
    ],
)
def test_each_repair_is_made_and_counted(context, answer, gold, repair):
    assert placed(context, answer) == ([gold], {repair: ["1"]})


@pytest.mark.parametrize(
    ("context", "answer", "start"),
    [
        ("1,500 then 500", ("500", None), 11),
        ("5.8 or -5 or 5", ("5", None), 13),
        ("1,500 then, at last, 500", ("500", 5), 21),
        ("a 30km walk", ("30", None), 2),
        ("30km or 30 miles", ("30", None), 8),
        ("Ada's mill", ("Ada", None), 0),
        ("two boats", ("boat", 5), 4),
        ("سافر إلى مصر والسودان", ("السودان", None), 14),
        ("הוא גר בירושלים", ("ירושלים", None), 8),
        ("भारतीय रेल", ("भारत", None), 0),
        ("建于1902年", ("1902", None), 2),
    ],
)
def test_an_answer_is_found_where_it_cuts_no_word_or_number(context, answer, start):
    assert placed(context, answer)[0] == [Gold(answer[0], start)]


@pytest.mark.parametrize("start", [None, 0])
@pytest.mark.parametrize(
    ("context", "text"),
    [
        ("of 1,500", "500"),
        ("of 1,500", "1"),
        ("of 3.14", "14"),
        ("at 10:30", "30"),
        ("to O'Brien", "Brien"),
        ("共有1,500艘", "500"),
        ("of H2O", "2"),
    ],
)
def test_part_of_a_word_or_number_is_refused_unless_an_offset_confirms_it(context, text, start):
    row = QuestionRow("row", context=context, fields={"question": "Q?", "answer": text, "answer_start": start})
    assert "only inside a word or a number" in collect("file", [row], for_training=True).faults[0]
    assert placed(context, (text, context.index(text)))[0] == [Gold(text, context.index(text))]


def test_a_shift_that_the_other_answers_share_beats_nearness():
    context = "one two ox, and an ox"
    golds = [Gold("one", 0), Gold("two", 4), Gold("ox", 8)]
    assert placed(context, *((text, start + 9) for text, start in golds))[0] == golds
