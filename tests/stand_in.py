"""An extractor with no model, and ways to edit a table of any format as a person would."""

import csv
import io
import re

import openpyxl

from qajax import Cell, Extractor, Field, Value
from qajax.documents.passages import as_printed
from qajax.extraction.tables.entries import typed_value

FIELDS = [
    Field("Seller", "Who sells?"),
    Field("Goods", "What is sold?", several=True),
    Field("Signed", "When was it signed?", "date"),
    Field("Price", "What does it cost?", "amount"),
    Field("Warranty", "Is there a warranty?", "presence"),
]
TEXTS = {
    "a.txt": "Seller: Ann Lee\nGoods: drums\nGoods: flutes\nSigned: 4 March 2020\nPrice: $1,250.50\nWarranty: a year\n"
    "Bo Chan saw it on 9 May 2021, with 300 harps.",
    "b.txt": "Seller: Cy Diaz?\nSigned: 01/02/2020\nNothing more is promised.",
}


class StandIn(Extractor):
    """Quotes what follows "name: " on each line, and doubts a quote that ends in a question mark."""

    learned = None

    def __init__(self, name="first", before_each=lambda document: None):
        self.name, self.before_each, self.asked = name, before_each, []

    def method(self, field):
        return f"{self.name} {field.question}"

    def cells(self, fields, document):
        self.before_each(document)
        self.asked += [(document.source.rpartition("/")[2], field.name) for field in fields]
        return [self._cell(field, as_printed(document)) for field in fields]

    def _cell(self, field, document):
        values = tuple(
            Value(
                found[1],
                *found.span(1),
                confidence=0.75,
                value=typed_value(found[1], field).value,
                **document.place_of(*found.span(1)),
            )
            for found in re.finditer(f"^{re.escape(field.name)}: (.*\\S)", document.text, re.MULTILINE)
        )
        return Cell(
            source=document.source,
            field=field.name,
            status="found" if values else "absent",
            values=values,
            confidence=0.75,
            needs_review=any(value.text.endswith("?") for value in values),
        )


def write_documents(folder, texts=TEXTS):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


def rows_in(path):
    if path.suffix == ".xlsx":
        return [list(row) for row in openpyxl.load_workbook(path)["Table"].values]
    return list(csv.reader(io.StringIO(path.read_text("utf-8-sig"))))


def save_rows(path, rows, **dialect):
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        book["Table"].delete_rows(1, book["Table"].max_row)
        for row, cells in enumerate(rows, start=1):
            for column, content in enumerate(cells, start=1):
                book["Table"].cell(row, column, content)
        book.save(path)
    else:
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, **dialect).writerows(rows)


def type_in(path, name, **contents):
    """Types into the row of the document `name`, under each heading. A heading that is not there is added."""
    rows = rows_in(path)
    for heading, content in contents.items():
        if heading not in rows[0]:
            rows = [[*row, None if index else heading] for index, row in enumerate(rows)]
        next(row for row in rows if str(row[0]).endswith(name))[rows[0].index(heading)] = content
    save_rows(path, rows)


def shown_in(path, name):
    header, *rows = rows_in(path)
    return dict(zip(header, next(row for row in rows if str(row[0]).endswith(name)), strict=True))
