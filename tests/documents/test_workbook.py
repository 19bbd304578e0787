import io
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH

from qajax import QajaxError
from qajax.documents.reading import document_from_bytes

MOMENT = datetime(2024, 3, 4, 0, 5, 6, 700_000)


def read(rows, change=lambda sheet: None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    change(workbook.active)
    workbook.save(content := io.BytesIO())
    return document_from_bytes(content.getvalue(), "file")


def text_of(rows, change=lambda sheet: None):
    return read(rows, change).text.removeprefix("Sheet\n\n")


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (MOMENT, "dd/mm/yyyy", "04/03/2024"),
        (MOMENT, "M/D/YY h:mm AM/PM;@", "3/4/24 12:05 AM"),
        (MOMENT, r"[$-409]dddd\,\ mmmm\ d\,\ yyyy", "Monday, March 4, 2024"),
        (MOMENT, "[$-407]d. mmmm yyyy", "4. März 2024"),
        (MOMENT, "[$-fr-FR]ddd d mmm", "lun. 4 mars"),
        (MOMENT, 'yyyy"年"m"月"d"日"', "2024年3月4日"),
        (MOMENT, "mmm-yy", "Mar-24"),
        (MOMENT, "mm:ss.0", "05:06.7"),
        (MOMENT, '"due" hh:mm:ss', "due 00:05:07"),
        (MOMENT, "mm-dd-yy", "2024-03-04"),  # This stands for the viewer's own short date.
        (date(1900, 2, 1), "d mmm yyyy", "1 Feb 1900"),
        (time(16, 30), "h:mm", "16:30"),
        (timedelta(hours=37, minutes=30), "[h]:mm", "37:30"),
        ("2024", "d mmm yyyy", "2024"),
        (-1234.5, "#,##0.00 €;(#,##0.00 €)", "(1,234.50 €)"),
        (1250, "£#,##0.00", "£1,250.00"),
        (1250, "[$€-407] #,##0", "€ 1,250"),
        (1250.5, "#,##0.00 zł", "1,250.50 zł"),
        (5, "0.0x", "5.0x"),
        (12500, "0.00E+00", "1.25E+04"),
        (MOMENT, '[$-411]ggge"年"m"月"d"日"', "2024-03-04"),
        (417, "00000", "00417"),
        (0.1 + 0.2, "General", "0.3"),
        ("one_x000D_ two", "General", "one two"),
    ],
)
@pytest.mark.parametrize("is_bold", [False, True])
def test_a_cell_reads_as_it_is_displayed(value, code, shown, is_bold):
    def change(sheet):
        sheet["A1"].number_format, sheet["A1"].font = code, Font(bold=is_bold)

    assert text_of([[value]], change) == shown


def test_dates_may_count_from_1904():
    assert text_of([[MOMENT]], lambda sheet: setattr(sheet.parent, "epoch", MAC_EPOCH)) == "2024-03-04 0:05:07"


def test_dates_may_be_spelled_out_as_in_a_strict_file():
    assert text_of([[MOMENT]], lambda sheet: setattr(sheet.parent, "iso_dates", True)) == "2024-03-04 0:05:07"


def test_a_title_may_be_merged_across_a_whole_row():
    rows = [["Title"], *([["a", 1]] * 300)]
    assert text_of(rows, lambda sheet: sheet.merged_cells.add("A1:XFD1")).startswith("Title\n\na: 1.\n")


def test_fonts_strike_out_raise_and_draw_ticks():
    def change(sheet):
        sheet["B3"].font, sheet["B2"].font, sheet["B4"].font = Font(strike=True), Font(name="Wingdings"), Font(b=True)

    cells = CellRichText(
        "10", TextBlock(InlineFont(vertAlign="superscript"), "6"), TextBlock(InlineFont(strike=True), "0")
    )
    rows = [["Cells", cells], ["Paid", "ü"], ["Fee", 5], ["Owed", -3]]
    assert text_of(rows, change) == "Cells: 10^6.\nPaid: ✓.\nFee.\nOwed: -3."


def test_a_cell_whose_start_is_struck_out_keeps_the_rest():
    def change(sheet):
        sheet["A1"].font = sheet["A2"].font = Font(strike=True)

    assert text_of([[CellRichText("£600", TextBlock(InlineFont(), " £640"))], ["Gone"]], change) == "£640"


def test_headings_are_found_below_titles_and_by_their_boldness():
    def change(sheet):
        for cell in sheet[3]:
            cell.font = Font(bold=True)

    rows = [["Rota"], ["Week", "nine"], [None, "Van", "Driver", "Depot", "Mate"], [None, "Blue", "Ann", "Osk", "Bo"]]
    assert text_of(rows, change) == "Rota\n\nWeek: nine.\n\nVan: Blue, Driver: Ann, Depot: Osk, Mate: Bo."


def test_words_under_a_tables_numbers_after_a_gap_do_not_take_its_headings():
    rows = [["Item", "Shop", "Price"], ["Oak", "Osk", 5], [], ["Ash", "Osk", 6], [], ["Checked by", "Ann", "Bo"]]
    assert text_of(rows).splitlines()[1:] == ["Item: Ash, Shop: Osk, Price: 6.", "", "Checked by, Ann, Bo."]


def test_a_formula_without_a_result_is_reported_and_not_shown():
    document = read([["Total", "=1+1"]])
    assert (document.text, "no stored result" in document.skipped[0].cause) == ("Sheet\n\nTotal", True)


def test_a_text_that_many_cells_share_counts_for_each(monkeypatch):
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    with pytest.raises(QajaxError, match="file: holds more than 1 MB"):
        read([["a" * 30_000]] * 40)
