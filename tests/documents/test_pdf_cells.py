"""Cells and columns of a PDF that nearly touch, or that are merged."""

import pytest
from pdfs import CASES, at, read, typed, words

from qajax.documents.reading import read_document


@pytest.mark.parametrize(
    ("file", "row"),
    [
        (
            "close_columns.pdf",
            "Kiosk: Park gate, Spring: 9,471.60, Summer: 27,059.15, Autumn: 12,738.45, Winter: 4,326.70.",
        ),
        (
            "merged_cell.pdf",
            "Pool: Small pool behind the café, heated and shallow enough for beginners, Day: Thursday, "
            "Session: Toddler class, Price: £2.80.",
        ),
    ],
)
def test_the_cases(file, row):
    assert row in read_document(CASES / file).text.split("\n")


@pytest.mark.parametrize(("gap", "is_ruled"), [(0, True), (1, True), (5, True), (0.7, False), (1.5, False), (5, False)])
@pytest.mark.parametrize("by_column", [False, True])
def test_cells_that_nearly_touch_stay_apart(gap, is_ruled, by_column):
    rows = [("Name", "Oats", "Flax"), ("Quay", "1200", "1350"), ("Park", "4100", "2075"), ("Mill", "3300", "8015")]
    places = sorted(((row, column) for row in range(4) for column in range(3)), key=lambda place: place[by_column])
    page = [typed(100 + (24 + gap) * column, 600 - 14 * row, rows[row][column]) for row, column in places]
    page += [f"{x} 550 m {x} 612 l S\n" for x in (124 + gap / 2, 148 + 1.5 * gap) if is_ruled]
    assert read([typed(100, 700, "The crops of the year"), *page]).text.split("\n")[2:] == [
        f"Name: {name}, Oats: {oats}, Flax: {flax}." for name, oats, flax in rows[1:]
    ]


def test_cells_that_are_drawn_as_one_string_stay_apart():
    page = [f"BT /F3 10 Tf 100 {600 - 14 * row} Td [({row}2.50)-120({row}7.25)] TJ ET\n" for row in (1, 2, 3)]
    assert words(page) == "12.50 17.25 22.50 27.25 32.50 37.25"


@pytest.mark.parametrize("row", [("(3,170)", "$18.00"), ("12.5%", "-31.7%")])
def test_amounts_that_nearly_touch_stay_apart_under_centred_headings(row):
    second = 100.7 + 6 * len(row[0])
    page = [typed(109, 614, "Q1"), typed(second + 12, 614, "Q2"), typed(100, 600, row[0]), typed(second, 600, row[1])]
    assert words(page).split() == ["Q1", "Q2", *row]


def test_words_that_line_up_or_have_a_box_around_them_are_no_cells():
    texts = ["Pay 100 now and keep it", "Pay 200 now and keep it", "Pay 300 now and keep it"]
    page = [typed(100, 600 - 12 * row, text) for row, text in enumerate(texts)]
    assert read([*page, "122 597 22 11 re S\n"]).text == " ".join(texts)


@pytest.mark.parametrize("by_row", [False, True])
def test_columns_of_prose_with_a_narrow_gutter_are_read_in_turn(by_row):
    left = ["The mill by the river was", "built in 1841 by one John", "Harker. He also made that"]
    right = ["lock, which is of oak and", "opens twice a day. It was", "last mended in June 1902."]
    columns = [
        [typed(x, 600 - 12 * row, text) for row, text in enumerate(each)] for x, each in ((100, left), (254, right))
    ]
    page = [each for part in (zip(*columns, strict=True) if by_row else columns) for each in part]
    assert read(page).text == " ".join(left + right)


def table(*cells, is_ruled=True, height=0.5):
    """Each cell is its column, row, width, height and lines. `height` is how far down its cell the text is set."""
    page = []
    for column, row, columns, rows, *texts in cells:
        x, top = 72 + 110 * column, 600 - 24 * row
        first = top - 14 - height * (24 * (rows - 1) - 12 * (len(texts) - 1))
        page += [at(x + 4, first - 12 * index, text, 10, "F1" if row else "F2") for index, text in enumerate(texts)]
        page += [f"{x} {top} {110 * columns} {-24 * rows} re S\n"] * is_ruled
    return page


def timetable(merged, **options):
    """The third of the columns, which is drawn at the place `merged`, has one cell for all three rows."""
    order = [0, 1]
    order.insert(merged, 2)
    rows = [("Day", "Fee", "Pool"), ("Mon", "4", None), ("Tue", "5", ""), ("Wed", "6", "")]
    cells = [
        (column, row, 1, 1, text)
        if text
        else (column, row, 1, 3, "Small pool behind", "the cafe, heated", "and shallow")
        for row, texts in enumerate(rows)
        for column, text in enumerate(texts[each] for each in order)
        if text != ""
    ]
    return read(table(*cells, **options)).text.split("\n")


POOL = "Pool: Small pool behind the cafe, heated and shallow"


@pytest.mark.parametrize("height", [0, 0.5, 1])
@pytest.mark.parametrize("merged", [0, 1, 2])
def test_a_merged_cell_stands_in_each_of_its_ruled_rows(merged, height):
    rows = [[f"Day: {day}", f"Fee: {fee}"] for day, fee in (("Mon", 4), ("Tue", 5), ("Wed", 6))]
    assert timetable(merged, height=height) == [", ".join([*row[:merged], POOL, *row[merged:]]) + "." for row in rows]


@pytest.mark.parametrize("height", [0, 0.5, 1])
@pytest.mark.parametrize("merged", [0, 1, 2])
def test_without_rules_a_merged_cell_stays_whole_in_its_first_row(merged, height):
    first, *rest = timetable(merged, is_ruled=False, height=height)
    assert sorted(first.removesuffix(".").replace(POOL, "Pool").split(", ")) == ["Day: Mon", "Fee: 4", "Pool"]
    assert rest == ["Day: Tue, Fee: 5.", "Day: Wed, Fee: 6."]


def test_a_table_needs_no_outer_border():
    cells = [(0, 0, 1, 1, "Pool"), (1, 0, 1, 1, "Day"), (0, 1, 1, 2, "Small"), (1, 1, 1, 1, "Mon"), (1, 2, 1, 1, "Tue")]
    rules = "182 600 m 182 528 l 72 576 m 292 576 l 182 552 m 292 552 l S\n"
    assert read([*table(*cells, is_ruled=False), rules]).text == "Pool: Small, Day: Mon.\nPool: Small, Day: Tue."


def test_a_cell_whose_lines_are_as_far_apart_as_the_rows_stays_whole():
    cells = [(0, 0, 1, 1, "Pool"), (1, 0, 1, 1, "Day"), (2, 0, 1, 1, "Fee")]
    page = [*table(*cells, is_ruled=False), at(76, 556, "Small pool behind", 10), at(76, 536, "the old cafe", 10)]
    page += [
        at(x, y, text, 10)
        for y, row in ((566, "M4"), (546, "T5"), (526, "W6"))
        for x, text in zip((186, 296), row, strict=True)
    ]
    assert read(page).text.split("\n")[0] == "Pool: Small pool behind the old cafe, Day: M, Fee: 4."


def test_headings_and_values_may_span_columns():
    page = table(
        *[(0, 0, 1, 2, "Shop"), (1, 0, 2, 1, "2024"), (1, 1, 1, 1, "Sales"), (2, 1, 1, 1, "Costs")],
        *[(0, 2, 1, 1, "Quay"), (1, 2, 1, 1, "10"), (2, 2, 1, 1, "11"), (0, 3, 1, 1, "Park"), (1, 3, 2, 1, "closed")],
    )
    assert read(page).text.split("\n") == [
        "Shop: Quay, 2024 Sales: 10, 2024 Costs: 11.",
        "Shop: Park, 2024 Sales and 2024 Costs: closed.",
    ]


@pytest.mark.parametrize(("one", "other"), [(("2", "12.00"), ("3", "9.00")), (("Few", "Low"), ("Many", "High"))])
def test_rows_with_no_rules_between_them_are_not_taken_for_one_cell(one, other):
    rows = [("Item", "Count", "Price"), ("Oats", *one), ("Rye", *other)]
    page = [at(76 + 110 * x, 586 - 24 * y, text, 10) for y, row in enumerate(rows) for x, text in enumerate(row)]
    page += [f"{72 + 110 * x} {top} 110 {height} re S\n" for x in range(3) for top, height in ((600, -24), (576, -48))]
    text = read([*page, *table((0, 3, 2, 1, "Total"), (2, 3, 1, 1, "21.00"))]).text
    assert text.split("\n")[:2] == ["Item: {}, Count: {}, Price: {}.".format(*row) for row in rows[1:]]
