import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from qajax import QajaxError
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.sources import read_questions
from qajax.data.sentences.sources import SentencesConfig, read_examples

HEADER, ROW = ["Question", "Context", "Answer"], ["When?", "In\n1841.", 1841]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def call(book):
        book.save(tmp_path / "d.xlsx")
        return read_questions(tmp_path / "d.xlsx")

    return call


def test_a_sheet_may_have_a_title_blank_rows_notes_and_a_merged_context(read):
    book = workbook(
        a=[
            ["Mill\nlabels"],
            [],
            [None, *HEADER],
            [None, *ROW, "a note"],
            [None, "Who?"],
            [],
            [None, "Why?", "a_x000D_"],
        ]
    )
    book["a"].merge_cells("C4:C5")
    assert read(book).questions == [
        Question("1", "When?", "In\n1841.", (Gold("1841", 3),)),
        Question("2", "Who?", "In\n1841.", None),
        Question("3", "Why?", "a\r", None),
    ]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (1841.0, "General", "1841"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (0.125, "0%", "13%"),
        (0.125, "0.00%", "12.50%"),
        (1500, "#,##0", "1,500"),
        (42, "0000", "0042"),
        (-2.5, "0.0#", "-2.5"),
        (1500, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "$1,500.00"),
        (-3, "#,##0_);(#,##0)", "(3)"),
        (45, "[$£-809]#,##0", "£45"),
        (45, '_-* #,##0\\ "€"_-', "45 €"),
        (0.5, "# ?/?", "0.5"),
        (date(1952, 5, 4), "d mmmm yyyy", "4 May 1952"),
        (date(1952, 5, 4), "[$-409]mmm\\ d\\,\\ yy;@", "May 4, 52"),
        (date(1952, 5, 4), "mm-dd-yy", "1952-05-04"),
        (datetime(1952, 5, 4, 9, 7), "dd/mm/yyyy hh:mm", "04/05/1952 09:07"),
        (time(14, 5), "h:mm AM/PM", "2:05 PM"),
    ],
)
def test_a_cell_is_read_as_it_is_shown(read, value, number_format, shown):
    book = workbook(a=[HEADER, ["Q?", "c", value]])
    book["a"]["C2"].number_format = number_format
    assert read(book).golds() == {"1": [shown]}


def test_every_sheet_is_read_or_named(read, caplog):
    book = workbook(notes=[["Read me"]], a=[HEADER, ROW], b=[HEADER[::-1], ROW[::-1]], old=[HEADER, ROW], empty=[])
    book["old"].sheet_state = "hidden"
    assert read(book).golds() == {"1": ["1841"], "2": ["1841"]}
    assert "'notes', 'old' (hidden)." in caplog.text
    assert "one table: 'a', 'b'." in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [["name"], ["Ada"]],
            "no visible sheet has a header with columns named question and context. Its sheets are 'a'",
        ),
        ([], "It is empty"),
        ([HEADER, ROW, [], [None, "c"]], "sheet 'a', row 4: \"question\" is missing"),
        ([HEADER, ["Q?", "c", "=B2"]], "sheet 'a', row 2: the formula in C2 has no saved result"),
    ],
)
def test_a_fault_names_its_sheet_and_row(read, rows, message):
    with pytest.raises(QajaxError, match=message):
        read(workbook(a=rows))


def test_labelled_sentences_are_read_too(tmp_path):
    workbook(a=[["text", "label"], ["Good.", 1.0]]).save(tmp_path / "d.xlsx")
    (example,) = read_examples(tmp_path / "d.xlsx", SentencesConfig(), needs_labels=True, skip_bad=False).examples
    assert (example.texts, example.spellings) == (("Good.",), ("1",))


def test_a_workbook_keeps_to_the_limit_once_unpacked(read, tmp_path, monkeypatch):
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    book = workbook(a=[HEADER, ["Q?", "c" * 30_000], *[["Q?"]] * 50])
    book["a"].merge_cells("B2:B52")
    with pytest.raises(QajaxError, match="more than 1 MB once unpacked"):
        read(book)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 2_000_000)
    with pytest.raises(QajaxError, match="more than 1 MB once unpacked"):
        read_questions(tmp_path / "big.xlsx")


def test_another_zip_file_is_named_as_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", "question,context")
    with pytest.raises(QajaxError, match=r"is a zip file, but no \.xlsx workbook"):
        read_questions(tmp_path / "d.zip")
