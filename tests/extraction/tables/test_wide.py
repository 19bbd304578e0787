from datetime import date

import openpyxl
import pytest
from stand_in import FIELDS, TEXTS, rows_in, save_rows, shown_in, type_in

from qajax import QajaxError
from qajax.documents import reading
from qajax.documents.document import Document, Part
from qajax.extraction.tables import read_table

both = pytest.mark.parametrize("suffix", [".csv", ".xlsx"])


def reviews(path):
    return {entry.key: (entry.cell.status, entry.typed) for entry in read_table(path) if entry.cell.reviewed}


@both
def test_each_kind_of_edit_is_a_review_and_is_placed_by_the_next_run(fill, suffix):
    out = fill(suffix)
    type_in(out, "a.txt", Seller=None, Goods="flutes\nharps", Signed=date(2021, 5, 9), Price=300, Warranty="No")
    type_in(out, "b.txt", Goods="not in the text", Warranty="yes", reviewed=True)
    assert reviews(out) == {
        ("a.txt", "Seller"): ("absent", ()),
        ("a.txt", "Goods"): ("found", ("flutes", "harps")),
        ("a.txt", "Signed"): ("found", ("2021-05-09",)),
        ("a.txt", "Price"): ("found", ("300",)),
        ("a.txt", "Warranty"): ("absent", ()),
        ("b.txt", "Seller"): ("found", None),
        ("b.txt", "Goods"): ("found", ("not in the text",)),
        ("b.txt", "Signed"): ("found", None),
        ("b.txt", "Price"): ("absent", None),
        ("b.txt", "Warranty"): ("found", ()),
    }
    entries = read_table(fill(suffix))
    values = [value for entry in entries[:5] for value in entry.cell.values]
    placed = [(TEXTS["a.txt"][value.start : value.end], value.value) for value in values]
    assert placed == [("flutes", None), ("harps", None), ("9 May 2021", "2021-05-09"), ("300", 300)]
    assert [(value.text, value.start) for value in entries[6].cell.values] == [("not in the text", None)]
    assert [shown_in(out, name)["reviewed"] for name in TEXTS] == ["yes", "yes"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
@pytest.mark.parametrize(
    ("part", "shown"),
    [
        (Part(0, 3, "page 3"), "3"),
        (Part(0, 3, "page 3", ocr=True), "page 3, read by OCR"),
        (Part(0, None, "sheet =A1"), "sheet =A1"),
    ],
)
def test_a_quotes_place_is_shown_and_is_no_edit(fill, suffix, part, shown, tmp_path, monkeypatch):
    (documents := tmp_path / "a").touch()
    monkeypatch.setattr(reading, "_extract", lambda content, name: Document("Seller: Ann Lee", name, [part]))
    fill(suffix, documents)
    entry = read_table(out := fill(suffix, documents))[0]
    (value,) = entry.cell.values
    assert (value.page, value.part, value.ocr, entry.cell.reviewed) == (*part[1:], False)
    if suffix == ".csv":
        assert shown_in(out, "a")["Seller: page"] == shown
    elif suffix == ".xlsx":
        header, first, *_ = openpyxl.load_workbook(out)["Quotes"].values
        assert str(first[header.index("page")]) == shown


@both
def test_no_text_is_taken_for_a_formula_an_edit_or_markup(fill, suffix):
    odd = [
        "a b",
        "a  b",
        "=1+1",
        "+1",
        "@a",
        "'tis",
        "007",
        "a_x000D_b",
        "\x01\ufffe\ud800",
        'a "b"; c',
        "#N/A",
        "😀" * 20_000,
    ]
    out = fill(suffix, {text[:9]: f"Seller: {text}\n={text[:9]}: x" for text in odd}, {"Seller": "Who?", "==1+1": "=2"})
    assert (len(read_table(out)), reviews(out)) == (2 * len(odd), {})
    cells = [cell for row in rows_in(out) for cell in row if cell]
    assert max(len(cell.encode("utf-16-le")) for cell in cells) <= 2 * 32_767
    if suffix == ".csv":
        assert not [cell for cell in cells if cell[0] in "=+-@"]


def test_a_csv_may_be_sorted_titled_and_saved_in_another_country(fill):
    header, first, second = rows_in(out := fill(".csv"))
    first[header.index("Signed")], first[header.index("Price")] = "04.03.2020", "1250,5"
    second[header.index("Seller: review")] = "WAHR"
    # The records stay where they were, as after a sort that left out the last column.
    rows = [["Sales"], [], header, [*second[:-1], first[-1]], [*first[:-1], second[-1]]]
    save_rows(out, rows, delimiter=";")
    assert reviews(out) == {("b.txt", "Seller"): ("found", None)}
    assert [row[0] for row in rows_in(fill(".csv"))] == ["Sales", "", "source", "b.txt", "a.txt"]


@both
def test_a_persons_column_stays_with_its_row(fill, suffix):
    out = fill(suffix, {"0.txt": "Seller: Al", **TEXTS})
    type_in(out, "b.txt", Notes="call them")
    fill(suffix, {"a.txt": TEXTS["a.txt"], "c.txt": "Seller: Di"}, FIELDS[1:])
    notes = {row[0]: shown_in(out, row[0])["Notes"] or None for row in rows_in(out)[1:]}
    assert notes == {"a.txt": None, "b.txt": "call them", "c.txt": None}


def test_no_takes_a_review_back_and_emptying_a_mark_only_warns(fill, caplog):
    type_in(out := fill(".csv"), "a.txt", Seller="Bo Chan", Price=300, reviewed="x")
    type_in(fill(".csv"), "a.txt", **{"reviewed": "", "Goods: review": ""})
    assert len(reviews(out)) == 5
    assert "emptied mark takes no review back" in caplog.text
    assert "emptying its mark of review does nothing" in caplog.text
    type_in(out, "a.txt", **{"reviewed": "no", "Seller: review": "no"})
    assert list(reviews(fill(".csv"))) == [("a.txt", "Price")]
    assert shown_in(out, "a.txt")["Seller"] == "Ann Lee"


def test_a_deleted_column_keeps_its_reviews(fill, caplog):
    type_in(out := fill(".csv"), "a.txt", Seller="Bo Chan")
    save_rows(out, [row[:2] + row[3:] for row in rows_in(fill(".csv"))])
    assert shown_in(fill(".csv"), "a.txt")["Seller"] == "Bo Chan"
    assert "no column is headed 'Seller'" in caplog.text


@pytest.mark.parametrize(
    ("suffix", "edit", "message"),
    [
        (".csv", {"reviewed": "ask Jo"}, "row 2, column 'reviewed': 'ask Jo' is no mark"),
        (".csv", {"Seller": "#NAME?"}, "column 'Seller': it holds the spreadsheet error"),
        (".csv", {"Seller: page": "3"}, "its page was changed"),
        (".csv", {"Warranty": "no", "Warranty: quote": "harps"}, "says absent, but has been given a quote"),
        (".csv", {"qajax record": "qajax1:eJzVlt9v"}, "row 2: its record"),
        (".csv", {"source": "b.txt"}, "row 3: row 2 is already that of 'b.txt'"),
        (".xlsx", {"source": "Ann's"}, "row 2: its source was changed"),
        (".xlsx", {"Price": "=2*3"}, "it holds a formula"),
    ],
)
def test_an_edit_that_is_not_understood_stops_the_run_and_stays(fill, suffix, edit, message):
    type_in(out := fill(suffix), "a.txt", **edit)
    before = out.read_bytes()
    with pytest.raises(QajaxError, match=message):
        fill(suffix)
    assert out.read_bytes() == before
