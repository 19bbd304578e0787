import csv
import json

import openpyxl
import pytest

from qajax.documents.passages import as_printed
from qajax.documents.reading import read_document
from qajax.errors import QajaxError
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import Field
from qajax.extraction.labels import names_documents, read_labels
from qajax.extraction.tables import version_of, write_table

FIELDS = [Field("Seller", "Who sells?"), Field("Due", "When is it due?", "date")]


def table_in(folder, suffix):
    """Writes a table in which every document's seller is "Invoice", and no date was found."""
    cells = []
    for path in sorted((folder / "docs").iterdir()):
        cells.append(
            Cell(source=str(path), field="Seller", status="found", values=(Value("Invoice", 0, 7, None, 0.9),))
        )
        cells.append(Cell(source=str(path), field="Due", status="absent", needs_review=False))
    write_table(cells, FIELDS, path := folder / f"table{suffix}")
    return path


def edit(path, changes):
    """Types into a spreadsheet's cells, which are given by the row's number below the header and the heading."""
    if path.suffix == ".csv":
        header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines(keepends=True))
        for (row, heading), typed in changes.items():
            rows[row][[each.lower() for each in header].index(heading)] = typed
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].iter_rows()
    for (row, heading), typed in changes.items():
        rows[row][[str(each.value).lower() for each in header].index(heading)].value = typed
    book.save(path)


def quotes(labelled):
    return [
        {name: [doc.text[slice(*span)] for span in each] for name, each in spans.items()} for doc, spans in labelled
    ]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_only_corrected_and_confirmed_cells_are_labels(folder, suffix):
    path = table_in(folder, suffix)
    assert names_documents(path)
    with pytest.raises(QajaxError, match="No cell is reviewed"):
        read_labels(path, FIELDS)
    edit(path, {(0, "due"): "2019-03-05", (1, "reviewed"): "x", (1, "seller"): "crane & co"})
    assert quotes(read_labels(path, FIELDS)) == [{"Due": ["5 March 2019"]}, {"Seller": ["Crane & Co"], "Due": []}]


def test_a_field_that_was_renamed_is_known_by_its_question(folder):
    edit(path := table_in(folder, ".csv"), {(0, "seller"): "Acme Ltd", (1, "seller"): "absent"})
    assert quotes(read_labels(path, {"Vendor": "Who sells?"})) == [{"Vendor": ["Acme Ltd"]}, {"Vendor": []}]


def test_a_wrong_quote_and_a_missing_file_are_faults(folder):
    edit(path := table_in(folder, ".csv"), {(0, "seller"): "Nobody", (0, "due"): "5 March 2019", (1, "reviewed"): "x"})
    (folder / "docs/b.txt").unlink()
    with pytest.raises(QajaxError, match=r"2 faults:\n.*'Seller': the quote 'Nobody' is not in.*\n.*there is no file"):
        read_labels(path, FIELDS)
    assert quotes(read_labels(path, FIELDS, skip_bad=True)) == [{"Due": ["5 March 2019"]}]


def test_a_review_of_an_earlier_version_is_no_label(folder):
    path, document = table_in(folder, ".jsonl"), folder / "docs/a.txt"
    line = json.loads(path.read_text().splitlines()[1])
    line["reviewed"], line["qajax"]["version"] = True, version_of(as_printed(read_document(document)))
    path.write_text(json.dumps(line))
    assert quotes(read_labels(path, FIELDS)) == [{"Due": []}]
    document.write_text("Now it is due on 1 May 2021.")
    with pytest.raises(QajaxError, match="the document has changed"):
        read_labels(path, FIELDS)
