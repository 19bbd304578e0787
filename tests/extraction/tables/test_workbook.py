import zipfile
from datetime import datetime

import openpyxl
import pytest
from openpyxl.comments import Comment
from openpyxl.worksheet.table import Table
from stand_in import FIELDS, TEXTS, rows_in

from qajax import QajaxError
from qajax.extraction.tables import read_table


def test_the_sheets_show_real_values_quotes_and_doubts(fill):
    out = fill(".xlsx", TEXTS | {"=c": "Seller: =1+1"})
    assert rows_in(out) == [
        ["source", "reviewed", "quotes and pages", "Seller", "Goods", "Signed", "Price", "Warranty"],
        ["a.txt", None, "show", "Ann Lee", "drums\nflutes", datetime(2020, 3, 4), 1250.5, "present"],
        ["b.txt", None, "show", "Cy Diaz?", None, "01/02/2020", None, "absent"],
        ["=c", None, "show", "=1+1", None, None, None, "absent"],
    ]
    with zipfile.ZipFile(out) as archive:
        assert not [name for name in archive.namelist() if b"<f>" in archive.read(name)]
    book = openpyxl.load_workbook(out)
    table, quotes = book["Table"], book["Quotes"]
    assert (table.freeze_panes, table.auto_filter.ref) == ("B2", "A1:H4")
    assert [(table[at].font.italic, table[at].fill.fill_type) for at in ("D2", "D3")] == [
        (False, None),
        (True, "solid"),
    ]
    assert table["G2"].number_format.startswith('"$"')
    assert table["C3"].hyperlink.location == "'Quotes'!A8"
    assert [cell.value for cell in quotes[8][:7]] == ["b.txt", "Seller", "Cy Diaz?", None, None, 0.75, "needed"]


def test_a_cell_is_reviewed_among_the_quotes_and_an_ambiguous_date_is_settled(fill):
    book = openpyxl.load_workbook(out := fill(".xlsx"))
    book["Quotes"]["G2"], book["Quotes"]["C4"], book["Table"]["F3"] = "x", "harps", datetime(2020, 2, 1)
    book.save(out)
    reviewed = {
        entry.key: [(value.text, value.value) for value in entry.cell.values]
        for entry in read_table(out)
        if entry.cell.reviewed
    }
    assert reviewed == {
        ("a.txt", "Seller"): [("Ann Lee", None)],
        ("a.txt", "Goods"): [("drums", None), ("harps", None)],
        ("b.txt", "Signed"): [("01/02/2020", "2020-02-01")],
    }
    book["Table"]["E2"] = "Bo Chan"
    book.save(out)
    with pytest.raises(QajaxError, match="changed to different words"):
        read_table(out)


def test_a_persons_sheets_formulas_comments_and_names_stay(fill, caplog):
    book = openpyxl.load_workbook(out := fill(".xlsx", fields=FIELDS[:2]))
    table = book["Table"]
    table["F1"], table["F3"], table["D3"].comment = "Length", "=LEN(D3)", Comment("Ask them.", "Jo")
    table.title, table.column_dimensions["D"].width = "Sales", 33
    book["Quotes"]["K1"], book["Quotes"]["K5"] = "Note", "odd"
    book.create_sheet("Mine")["A1"] = "mine"
    book.save(out)

    book = openpyxl.load_workbook(fill(".xlsx", {"b.txt": TEXTS["b.txt"]}, FIELDS[:3]))
    assert list(book["Sales"].values)[1:] == [("b.txt", None, "show", "Cy Diaz?", None, "=LEN(D2)", "01/02/2020")]
    assert (book["Sales"]["D2"].comment.text, book["Sales"].column_dimensions["D"].width) == ("Ask them.", 33)
    assert (book["Mine"]["A1"].value, book["Quotes"]["K2"].value) == ("mine", "odd")
    assert "check the formulas" in caplog.text


def test_a_range_formatted_as_a_table_grows_and_a_note_outlives_its_quote(fill):
    book = openpyxl.load_workbook(out := fill(".xlsx", fields=FIELDS[1:2]))
    book["Table"].add_table(Table(displayName="Sales", ref="A1:D3"))
    book["Table"]["D2"], book["Quotes"]["K1"], book["Quotes"]["K3"] = "drums", "Note", "not flutes"
    book.save(out)
    book = openpyxl.load_workbook(fill(".xlsx", fields=FIELDS[1:3]))
    formatted = book["Table"].tables["Sales"]
    assert (formatted.ref, formatted.column_names[-1], book["Table"].auto_filter.ref) == ("A1:E3", "Signed", None)
    assert book["Quotes"]["K3"].value == "not flutes"
    assert read_table(out)[0].typed == ("drums",)
