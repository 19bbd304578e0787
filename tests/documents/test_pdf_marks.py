"""Text that a PDF strikes out, prints twice, numbers by the line or hyphenates softly."""

import pytest
from pdfs import CASES, at, lines, read, typed, words

from qajax.documents.reading import read_document

FEE = "The fee is 85 110 pounds"


def stroke(left, right, y):
    return f"{left} {y} m {right} {y} l S\n"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("struck_out.pdf", "is £110, which includes the use of the kitchen. The hall may hold no more than 95 people"),
        ("struck_out.pdf", "A deposit of £60 is returned"),
        ("double_struck.pdf", "tenants The lift will be out of service from Tuesday 9 April while its cables"),
        ("double_struck.pdf", "on extension 4471. Parcels will be held in the bookkeeper's office"),
        ("line_numbers.pdf", "CLAIM The plaintiff runs a small boat yard on the east bank"),
        ("line_numbers.pdf", "to keep the winch in working order and to repair any fault within 14 days"),
    ],
)
def test_the_cases(file, text):
    assert text in " ".join(read_document(CASES / file).text.split())


@pytest.mark.parametrize(
    "mark",
    [
        stroke(166, 178, 703),
        stroke(166, 172, 703) + stroke(172, 178, 703),
        stroke(166, 178, 702) + stroke(166, 178, 704),
        "166 702 m 178 704 l S\n",
        "1 0 0 rg 166 702.5 12 0.6 re f 0 g\n",
        "q 0.1 0 0 0.1 100 700 cm 6 w 660 30 m 780 30 l S Q\n",
    ],
)
@pytest.mark.parametrize("turn", ["", "0 1 -1 0 792 0 cm\n"])
def test_a_line_through_a_word_strikes_it_out(mark, turn):
    for page in ([mark, typed(100, 700, FEE)], [typed(100, 700, FEE), mark]):
        assert read([turn, *page]).text == "The fee is 110 pounds"


@pytest.mark.parametrize(
    "mark",
    [
        pytest.param(stroke(166, 178, 698.5), id="underline"),
        pytest.param(stroke(166, 178, 700), id="baseline"),
        pytest.param(stroke(166, 178, 707), id="overline"),
        pytest.param(stroke(20, 590, 703), id="rule across the page"),
        pytest.param("1 1 0 rg 166 698 12 10 re f 0 g\n", id="highlight"),
        pytest.param("q 1 1 0 RG 9 w 166 703 m 178 703 l S Q\n", id="highlighter pen"),
        pytest.param("q 1 G 166 703 m 178 703 l S Q\n", id="white"),
        pytest.param("95 650 155 53 re S\n", id="side of a box"),
        pytest.param(stroke(95, 250, 703) + "95 650 m 95 720 l 250 650 m 250 720 l S\n", id="rule of a table"),
        pytest.param("0.9 g 95 703 m 250 703 l 255 703 255 650 250 650 c 95 650 l f 0 g\n", id="rounded panel"),
    ],
)
def test_other_marks_strike_nothing_out(mark):
    assert read([mark, typed(100, 700, FEE)]).text == FEE


def test_a_line_that_misses_the_ink_of_the_letters_strikes_nothing_out():
    flattened = "BT /F3 10 Tf 1 0 2 0.3 100 700 Tm (2024) Tj ET\n"
    assert words([flattened, stroke(100, 128, 706)]) == "2024"


def test_a_speck_on_a_large_letter_strikes_nothing_out():
    assert words([at(100, 700, "Mill", 40, "F3"), "132 711 8 1 re f\n"]) == "Mill"


def test_a_fraction_and_an_underlined_subscript_are_kept():
    fraction = [typed(100, 700, "Pay"), typed(130, 706, "1"), stroke(129, 137, 703), typed(130, 694, "4")]
    assert sorted(words(fraction).replace(" ", "").replace("[", "").replace("]", "")) == sorted("Pay14")
    water = ["BT /F3 10 Tf 100 700 Td (Pure H) Tj /F3 6 Tf -3 Ts (2) Tj /F3 10 Tf 0 Ts (O here) Tj ET\n"]
    assert words([*water, stroke(100, 176, 698.8)]) == "Pure H2O here"


@pytest.mark.parametrize(
    ("text", "struck", "left"),
    [
        ("Pay in thirtysixty days", "thirty", "Pay in sixty days"),
        ("The landlords agree", "lord", "The lands agree"),
        ("Pay by cheque or card, in full", "or card", "Pay by cheque, in full"),
        ("Pay by cheque, or card", ",", "Pay by cheque or card"),
        ("The rent (now 5) is due", "now", "The rent (5) is due"),
        ("The rent and all other charges are due", "and all other charges", "The rent are due"),
    ],
)
def test_the_words_around_a_strike_close_up(text, struck, left):
    start = 100 + 6 * text.index(struck)
    assert read([typed(100, 700, text), stroke(start, start + 6 * len(struck), 703)]).text == left


def test_a_struck_line_leaves_its_paragraph_whole():
    texts = ["The tenant shall pay the rent of", "nine hundred pounds in coin, and", "600 pounds on the first of May."]
    page = [typed(100, 700 - 12 * row, text) for row, text in enumerate(texts)]
    assert read([*page, stroke(100, 292, 691)]).text == f"{texts[0]} {texts[2]}"


def test_a_page_that_is_struck_out_whole_is_no_scan():
    document = read(lines("Ada sells eggs."), [typed(100, 700, "Void"), stroke(100, 124, 703)])
    assert (document.text, list(document.skipped)) == ("Ada sells eggs.", [])


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        ("/Subtype/StrikeOut/Rect[166 697 178 709]", "The fee is 110 pounds a day"),
        (
            "/Subtype/StrikeOut/Rect[100 685 244 709]"
            "/QuadPoints[208 709 244 709 208 697 244 697 100 697 106 697 100 685 106 685]",
            "The fee is 85 110 day",
        ),
        ("/Subtype/StrikeOut/F 2/Rect[166 697 178 709]", f"{FEE} a day"),
        ("/Subtype/Highlight/Rect[166 697 178 709]", f"{FEE} a day"),
        ("/Subtype/Underline/Rect[166 697 178 709]", f"{FEE} a day"),
    ],
)
def test_only_a_visible_strike_out_annotation_strikes(annotation, text):
    assert words([typed(100, 700, FEE), typed(100, 688, "a day")], fields=[annotation]) == text


BOOKS = "The bookkeeper will add 1100 to all bills"


@pytest.mark.parametrize("shifts", [[(0, 0)], [(0.3, 0)], [(-0.4, 0)], [(1.2, -1.2)], [(0.4, 0), (0, 0.4), (0.8, 0.8)]])
@pytest.mark.parametrize("unit", ["line", "word", "glyph", "part"])
@pytest.mark.parametrize("is_late", [False, True])
def test_text_that_is_printed_again_is_read_once(shifts, unit, is_late):
    cuts = {"line": [0], "word": [0, 4, 15, 20, 24, 29, 32, 36], "glyph": range(len(BOOKS)), "part": [0, 8, 26]}[unit]
    pieces = [(100 + 6 * start, BOOKS[start:end]) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    copies = [[typed(x + dx, 700 + dy, text) for dx, dy in shifts] for x, text in pieces]
    rest = [typed(100, 680 - 12 * row, "and so on") for row in range(6)]
    if is_late:
        page = [typed(100, 700, BOOKS), *rest, *(copy for each in copies for copy in each)]
    else:
        page = [
            *(one for (x, text), each in zip(pieces, copies, strict=True) for one in (typed(x, 700, text), *each)),
            *rest,
        ]
    assert words(page) == BOOKS + " and so on" * 6


@pytest.mark.parametrize("unit", [BOOKS.split(" ", 0), [*BOOKS], [f"{word} " for word in BOOKS.split()]])
def test_a_string_that_steps_back_to_print_again_is_read_once(unit):
    parts = "".join(f"({text}){600 * len(text) - 100}({text})100" for text in unit)
    assert words([f"BT /F3 10 Tf 100 700 Td [{parts}] TJ ET\n"]) == BOOKS


@pytest.mark.parametrize("spacing", [0, -0.5, 0.8])
def test_real_double_letters_are_kept(spacing):
    text = "Hawaii will fill 1111 llamas ... aa bonbon that that"
    assert words([f"{spacing} Tc ", at(100, 700, text)]) == text


CLAIM = [
    "The plaintiff runs a small boat yard on the east bank of",
    "the river. It has rented the slipway from the defendant",
    "since 2019. The lease requires the defendant to keep the",
    "winch in working order and to repair any fault within",
    "14 days of written notice, which it has failed to do in",
    "each of the last three years.",
]


def numbered(texts, numbers, x=60, pitch=24, number_pitch=None):
    page = [at(x - 6 * len(str(n)), 720 - (number_pitch or pitch) * row, n) for row, n in enumerate(numbers) if n]
    return page + [at(90, 720 - pitch * row, text) for row, text in enumerate(texts) if text]


@pytest.mark.parametrize(
    "options",
    [
        {"numbers": range(1, 7)},
        {"numbers": range(1, 29)},
        {"numbers": range(207, 213)},
        {"numbers": range(1, 7), "x": 560},
        {"numbers": range(1, 7), "x": 84},
        {"numbers": range(1, 29), "pitch": 13, "number_pitch": 24},
    ],
    ids=str,
)
def test_line_numbers_are_left_out(options):
    assert words(numbered(CLAIM, **options)) == " ".join(CLAIM)


def test_every_fifth_line_may_be_numbered():
    numbers = [row if row % 5 == 0 else "" for row in range(1, 19)]
    assert words(numbered(CLAIM * 3, numbers, pitch=14)) == " ".join(CLAIM * 3)


def test_a_page_of_short_lines_loses_its_numbers_with_the_rest():
    last = ["Dated 3 May", "Ann Lee"]
    assert words(numbered(CLAIM, range(1, 7)), numbered(last, range(7, 9))) == " ".join(CLAIM + last)


def test_a_firm_may_have_its_name_beside_the_numbers():
    firm = [at(10, 96, "Park & Lee", 6), at(10, 88, "Attorneys", 6)]
    assert words([*numbered(CLAIM, range(1, 29)), *firm]) == " ".join([*CLAIM, "Park & Lee Attorneys"])


def test_a_pleading_in_capitals_loses_its_numbers():
    assert words(numbered([*map(str.upper, CLAIM)], range(1, 26), pitch=14)) == " ".join(CLAIM).upper()


def test_a_diary_keeps_its_days():
    entries = ["Dentist at ten", "", "Market day", "", ""] * 6
    expected = " ".join(f"{day} {entry}".strip() for day, entry in enumerate(entries, start=1))
    assert words(numbered(entries, range(1, 31), pitch=22)) == expected


def test_a_list_elsewhere_in_a_pleading_keeps_its_numbers():
    assert words(numbered(CLAIM, range(1, 7)), numbered(["Lease", "Letter"], [1, 2], x=75)).endswith("1 Lease 2 Letter")


def test_the_marks_of_questions_and_answers_make_no_table_of_a_transcript():
    marks = [at(70, 720 - 24 * row, "QA"[row % 2]) for row in range(24)]
    texts = ["Did you see the winch fail on that day?", "Yes."] * 12
    expected = " ".join(f"{'QA'[row % 2]} {text}" for row, text in enumerate(texts))
    assert words([*numbered(texts, range(1, 26), x=50), *marks]) == expected


def test_a_transcript_loses_its_numbers():
    texts = [
        "Q.   Did you see the winch fail?",
        "A.   Yes.",
        "Q.   And did you then write to the owner of",
        "it?",
        "A.   No.",
    ]
    assert words(numbered(texts * 5, range(1, 26), pitch=26)) == " ".join(" ".join(texts * 5).split())


@pytest.mark.parametrize(
    "items",
    [
        ["Oats", "Rye", "Barley", "Flax"],
        ["The tenant pays the rent on the first of May.", "The landlord repairs the roof."] * 14,
        ["a copy of the lease that both of the parties signed", "the keys to the front and back doors of it"] * 2,
        ["the tenant pays the rent on the first of May; and", "the agent, Mr. Reed, keeps the deposit;"] * 2,
        ["Approval of the minutes of the last general meeting", "Report of the treasurer on the accounts"] * 14,
    ],
)
def test_a_numbered_list_keeps_its_numbers(items):
    expected = " ".join(f"{number} {item}" for number, item in enumerate(items, start=1))
    assert words(numbered(items, range(1, len(items) + 1))) == expected


def test_numbered_paragraphs_keep_their_numbers():
    numbers = [row // 6 + 1 if row % 6 == 0 else "" for row in range(18)]
    assert words(numbered(CLAIM * 3, numbers, pitch=14)) == " ".join(f"{n} {' '.join(CLAIM)}" for n in (1, 2, 3))


@pytest.mark.parametrize("heading", [[], [at(45, 744, "No."), at(90, 744, "Crop"), at(300, 744, "Sacks")]])
def test_a_table_keeps_its_first_column_though_most_rows_are_empty(heading):
    page = [*heading, *numbered(["Oats", "Rye"], range(1, 29)), at(300, 720, "40"), at(300, 696, "55")]
    assert all(str(number) in words(page).replace(",", "").split() for number in range(1, 29))


@pytest.mark.parametrize(
    ("texts", "text"),
    [
        (["It is co\xadop\xader\xada\xadtive."], "It is cooperative."),
        (
            ["It was done most self\xad", "ishly, in a well-", "known way."],
            "It was done most selfishly, in a well-known way.",
        ),
        (["The house needs some house\xad", "cleaning."], "The house needs some housecleaning."),
        (["See the By\xadLaws at 10003\xad1502."], "See the By-Laws at 10003-1502."),
    ],
)
def test_a_soft_hyphen_splits_no_word(texts, text):
    page = [typed(100, 700 - 12 * row, each) for row, each in enumerate(texts)]
    assert words(page, meanings={"\xad": "\xad"}) == text


def test_a_font_that_prints_one_hyphen_as_a_soft_one_does_so_on_every_page():
    pages = [typed(100, 700, "It costs four\xadmillion dollars.")], [typed(100, 700, "See Rule 12b\xad2.")]
    assert words(*pages, meanings={"\xad": "\xad"}) == "It costs four-million dollars. See Rule 12b-2."


def test_a_soft_hyphen_at_the_end_of_a_page_splits_no_word():
    pages = [typed(100, 700, "It was done most self\xad")], [typed(100, 700, "ishly.")]
    assert words(*pages, meanings={"\xad": "\xad"}) == "It was done most selfishly."


def test_a_space_that_is_drawn_alone_parts_words_however_narrow_it_is():
    assert words([typed(100, 700, "8.2.1"), typed(130, 700, " "), typed(130.7, 700, "one Party")]) == "8.2.1 one Party"
    assert words([typed(100, 700, "land"), typed(124.7, 700, "lord")]) == "landlord"


def test_a_page_number_between_dashes_is_no_broken_word():
    assert words(lines("It runs on.", "-6-", "7", "And so on.")) == "It runs on. -6- 7 And so on."


def test_what_is_scaled_beyond_any_number_is_passed_over():
    huge = ["99999999 0 0 99999999 0 0 cm\n" * 6, typed(100, 650, "far away "), stroke(100, 200, 653)]
    assert words([typed(100, 700, f"{FEE} "), *huge]) == FEE
