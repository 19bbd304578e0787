import json
from pathlib import Path

import openpyxl
import pytest

from qajax.errors import QajaxError
from qajax.extraction.fields import Field
from qajax.extraction.labels import as_questions, names_documents, read_labels

FIELDS = [
    Field("Seller", "Who sells?"),
    Field("Due", "When is it due?", "date"),
    Field("Fees", "Are there late fees?", "presence"),
]
LONG = """document,field,quote
docs/a.txt,Seller,Acme Ltd
docs\\a.txt,seller,bolt inc
docs/a.txt,Due,2019-03-05
docs/a.txt,Fees,Yes
docs/b.txt,who sells,Crane & Co
docs/b.txt,Fees,
"""
WIDE = """Source;our archive

File;Seller;Due;Fees;Notes
docs/a.txt;"Acme Ltd; Bolt Inc";05-Mar-19;TRUE;fine
docs/b.txt;Crane & Co;;no;
"""
EXPECTED = {
    "a.txt": {"Seller": ["Acme Ltd", "Bolt Inc"], "Due": ["5 March 2019"], "Fees": ["everything"]},
    "b.txt": {"Seller": ["Crane & Co"], "Fees": []},
}


def quotes(labelled):
    def quote(text, span):
        return "everything" if span == (0, len(text)) else text[slice(*span)]

    return {
        document.source and Path(document.source).name: {
            name: [quote(document.text, span) for span in found] for name, found in spans.items()
        }
        for document, spans in labelled
    }


def written(folder, text, name="labels.csv"):
    (folder / name).write_text(text if isinstance(text, str) else json.dumps(text))
    return folder / name


def squad(*articles):
    def paragraph(context, answers_by_question):
        qas = [
            {"question": asked, "answers": [{"text": text, "answer_start": context.index(text)} for text in texts]}
            for asked, texts in answers_by_question
        ]
        return {"context": context, "qas": qas}

    return {"data": [{"title": title, "paragraphs": [paragraph(*p) for p in each]} for title, *each in articles]}


def test_long_and_wide_rows_give_the_same_labels(folder, monkeypatch):
    book, (header, *rows) = openpyxl.Workbook(), [line.split(",") for line in LONG.splitlines()]
    for row in (header, *rows):
        book.active.append(row)
    book.save(folder / "long.xlsx")
    dicts = [dict(zip(header, row, strict=True)) for row in rows]
    files = [written(folder, LONG), written(folder, WIDE, "wide.csv"), written(folder, dicts, "long.json")]
    for source in (*files, folder / "long.xlsx"):
        assert names_documents(source)
        assert quotes(read_labels(source, FIELDS)) == EXPECTED
    monkeypatch.chdir(folder)
    assert quotes(read_labels(dicts, FIELDS)) == EXPECTED


def test_an_empty_cell_of_a_wide_table_is_no_label_and_says_so(folder, caplog):
    assert "Due" not in read_labels(written(folder, WIDE), FIELDS)[1].spans
    assert "empty cells are no labels: 1 (line 5, 'Due')" in caplog.text


def test_a_row_that_is_marked_as_not_reviewed_is_no_label(folder):
    path = written(folder, "path,field,quote,reviewed\ndocs/a.txt,Seller,Acme Ltd,x\ndocs/a.txt,Due,,\n")
    assert quotes(read_labels(path, FIELDS)) == {"a.txt": {"Seller": ["Acme Ltd"]}}


def test_a_start_chooses_the_place_and_confirms_a_word_as_a_quote(folder):
    path = written(folder, "file,field,answer,start\ndocs/a.txt,Seller,Acme Ltd,70\ndocs/b.txt,Seller,None,53\n")
    first, second = read_labels(path, FIELDS)
    assert first.spans["Seller"][0][0] == first.document.text.rindex("Acme")
    assert second.spans["Seller"] == ((53, 57),)


def test_faults_are_listed_together_or_cost_their_whole_cell(folder, caplog):
    bad = "docs/a.txt,Seller,Nobody\ndocs/c.txt,Due,x\ndocs/c.txt,Fees,\ndocs/b.txt,Fees,yes\n"
    path = written(folder, LONG + bad + ",Due,x\ndocs/b.txt,Seller,no\n")
    with pytest.raises(QajaxError) as raised:
        read_labels(path, FIELDS)
    head, *lines = str(raised.value).splitlines()
    assert head == f"{path}: 5 faults:"
    causes = {8: "is not in", 9: "no file", 11: "line 7 says the opposite", 12: "no document", 13: "could be a quote"}
    for line, (number, cause) in zip(lines, causes.items(), strict=True):
        assert line.startswith(f"  line {number}: ")
        assert cause in line
    kept = quotes(read_labels(path, FIELDS, skip_bad=True))
    assert kept == {"a.txt": {"Due": ["5 March 2019"], "Fees": ["everything"]}}
    assert "skipped 5" in caplog.text


def test_a_copy_under_another_name_is_the_same_document(folder, caplog):
    written(folder, "\n\n" + (folder / "docs/b.txt").read_text().upper().replace(" ", "  "), "copy.txt")
    labelled = read_labels(written(folder, LONG + "copy.txt,Due,9 May 2020\ncopy.txt,Seller,Crane & Co\n"), FIELDS)
    assert quotes(labelled) == {**EXPECTED, "b.txt": {**EXPECTED["b.txt"], "Due": ["9 May 2020"]}}
    assert "copies count as one document" in caplog.text


def test_an_article_is_one_document_and_lacks_a_field_only_if_every_paragraph_does(tmp_path, caplog):
    data = squad(
        (
            "one",
            ("Sold\r\nby\r\nAcme.", [("WHO  sells?", ["Acme"]), ("When is it due?", []), ("Are there late fees?", [])]),
            ("Also by Bolt, Crane.", [("Who sells?", ["Bolt"]), ("Who sells?", ["Crane"]), ("When is it due?", [])]),
        ),
        ("two", ("Nothing.", [("Who sells?", []), ("Who buys?", [])])),
    )
    path = written(tmp_path, data, "squad.json")
    assert not names_documents(path)
    expected = {"one": {"Seller": ["Acme", "Bolt", "Crane"], "Due": []}, "two": {"Seller": []}}
    assert quotes(read_labels(path, FIELDS)) == expected
    assert "left out labels that match no field (1): 'Who buys?'" in caplog.text
    with pytest.raises(QajaxError, match=r"The nearest is 'Who buys\?'. Did you mean 'Who buys it\?'"):
        read_labels(written(tmp_path, squad(("two", ("No.", [("Who buys?", [])]))), "s.json"), {"B": "Who buys it?"})


def test_a_column_of_documents_may_hold_their_texts(tmp_path):
    path = written(tmp_path, "document,question,answer\nIt is sold by Acme.,Who sells?,Acme\n")
    assert not names_documents(path)
    assert quotes(read_labels(path, FIELDS)) == {None: {"Seller": ["Acme"]}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "needs columns named document, field and quote"),
        ("document,field,quote\n", "holds no labels"),
        ("document,Seller\ndocs/a.txt,NA\n", "holds no labels"),
        ("document,field,quote\ndocs/a.txt,Seller,\n", "every quote is empty"),
        ("document,field,quote\ndocs/a.txt,Seler,Acme\n", "Did you mean 'Seller'"),
    ],
)
def test_a_file_without_labels_says_what_is_needed(folder, text, message):
    with pytest.raises(QajaxError, match=message):
        read_labels(written(folder, text), FIELDS)


def test_labels_become_questions_about_whole_documents(folder):
    labelled = read_labels(written(folder, LONG), FIELDS)
    questions = as_questions(labelled, FIELDS).require_labels().questions
    assert [(Path(each.title).name, each.text, each.golds) for each in questions] == [
        ("a.txt", "Who sells?", ["Acme Ltd", "Bolt Inc"]),
        ("a.txt", "When is it due?", ["5 March 2019"]),
        ("b.txt", "Who sells?", ["Crane & Co"]),
        ("b.txt", "Are there late fees?", []),
    ]
    assert all(each.context[gold.start : gold.end] == gold.text for each in questions for gold in each.answers)


@pytest.mark.parametrize(
    "row",
    [
        {"source": "a.pdf", "title": "A", "paragraphs": []},
        {"source": "a.pdf", "question": "Who sells?", "content": "Acme sells.", "answer": "Acme"},
        {"source": "a.pdf", "question": "Who sells?", "text": "Acme sells.", "answer": "Acme"},
        {"source": "a.pdf", "question": "Who sells?", "text": "Acme sells.", "label": [[0, 4, "answer"]]},
        {"document": "Acme sells.", "query": "Who sells?", "answer": "Acme"},
    ],
)
def test_a_data_set_that_notes_its_files_does_not_name_documents(row):
    assert not names_documents([row])


def test_a_document_with_only_empty_quotes_gets_a_warning(folder, caplog):
    path = written(folder, "document,field,quote\ndocs/a.txt,Seller,Acme Ltd\ndocs/b.txt,Seller,\n")
    assert quotes(read_labels(path, FIELDS))["b.txt"] == {"Seller": []}
    assert "every quote is empty for docs/b.txt" in caplog.text
