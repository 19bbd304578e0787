import json

import openpyxl
import pytest

from qajax.errors import QajaxError
from qajax.extraction.fields import MOST_FIELDS, Field, read_fields

ROWS = [
    ["Field name", "Question", "Type", "Multiple?", "Notes"],
    ["Seller", "Who sells,  and to whom?", "Short value", "yes", "see page 1"],
    ["2024", "What is due?", "Money", "", ""],
    ["Signed", "Is it signed?", "present/absent", "one", ""],
    ["Terms", "What are the terms?", "", "", ""],
]
FIELDS = [
    Field("Seller", "Who sells, and to whom?", "value", True),
    Field("2024", "What is due?", "amount"),
    Field("Signed", "Is it signed?", "presence", False),
    Field("Terms", "What are the terms?"),
]


def test_every_format_gives_the_same_fields(tmp_path):
    dicts = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
    texts = {
        "a.csv": "\ufeffOur fields\r\n\r\n" + "\r\n".join(map(";".join, ROWS)),
        "a.tsv": "\n".join(map("\t".join, ROWS)),
        "a.json": json.dumps({"fields": dicts}),
        "a.jsonl": "\n".join(map(json.dumps, dicts)),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append([int(cell) if cell.isdecimal() else cell for cell in row])
    book.save(tmp_path / "a.xlsx")
    for source in (*tmp_path.iterdir(), dicts, FIELDS):
        assert read_fields(source) == FIELDS


def test_questions_may_be_given_by_name(tmp_path):
    by_name = {"Name": "Who is it?", "Due": {"question": "When is it due?", "type": "Date"}}
    (tmp_path / "a.json").write_text(json.dumps(by_name))
    expected = [Field("Name", "Who is it?"), Field("Due", "When is it due?", "date")]
    assert read_fields(by_name) == read_fields(tmp_path / "a.json") == expected


def test_all_faults_are_in_one_message(tmp_path):
    (path := tmp_path / "f.csv").write_text(
        "name,question,type,several\nA,Q?,,\na ,R?,,\n,S?,,\nB,,,\nC,T?,colour,\nD,U?,,maybe\nE,V,W?,,,x\n"
    )
    with pytest.raises(QajaxError) as raised:
        read_fields(path)
    lines = str(raised.value).splitlines()
    assert lines[0] == f"{path}: 6 faults:"
    causes = ["already that of line 2", "no name", "no question", "unknown type 'colour'", "'maybe'", "6 cells"]
    for number, (line, cause) in enumerate(zip(lines[1:], causes, strict=True), start=3):
        assert line.startswith(f"  line {number}: ")
        assert cause in line


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([], "holds no fields"),
        (None, "must be a path"),
        (["Who?"], "item 0: it must have name and question"),
        ({"A": {"question": "Are pets allowed?", "type": "Yes/No"}}, "asks for a yes or no, and qajax only quotes"),
        ({"A": None}, "needs text as its question"),
        ({"A": "x" * 5000}, "the limit is 2,000"),
        ({f"F{index}": "Q?" for index in range(MOST_FIELDS + 1)}, f"the limit is {MOST_FIELDS}"),
    ],
)
def test_bad_fields_from_python_are_refused(fields, message):
    with pytest.raises(QajaxError, match=message):
        read_fields(fields)


def test_a_field_checks_itself():
    with pytest.raises(QajaxError, match="The field 'A' has the unknown type 'money'"):
        Field("A", "Q?", "money")
