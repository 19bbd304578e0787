import json
import shutil
import weakref
from dataclasses import asdict, replace
from pathlib import Path

import openpyxl
import pytest
from stand_in import FIELDS, TEXTS, StandIn, rows_in, save_rows, shown_in, type_in, write_documents

import qajax
from qajax import Field, QajaxError
from qajax.extraction.labels import read_labels
from qajax.extraction.tables import read_table
from qajax.extraction.tables.files import TableFile


@pytest.fixture
def docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_documents(Path("docs"))


@pytest.fixture
def out(request, docs):
    return Path(getattr(request, "param", "table.jsonl"))


in_each_format = pytest.mark.parametrize("out", ["table.xlsx", "table.csv", "table.jsonl"], indirect=True)


def run(out, documents="docs", fields=FIELDS, model=None, **options):
    """Returns the cells by document and field, and what the model was asked."""
    model = model or StandIn()
    cells = qajax.extract(fields, documents, model=model, out=out, **options)
    return {(Path(cell.source).name, cell.field): cell for cell in cells}, model.asked


def correct_seller(out, text="Bo Chan"):
    if out.suffix != ".jsonl":
        return type_in(out, "a.txt", Seller=text)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    lines[0]["values"][0]["text"] = text
    return out.write_text("".join(json.dumps(line) + "\n" for line in lines))


@in_each_format
def test_a_table_reads_back_as_its_cells_and_leaves_no_other_file(out):
    cells, _ = run(out)
    assert cells == run(None)[0]
    entries = read_table(out)
    assert [entry.cell for entry in entries] == list(cells.values())
    assert [entry.field for entry in entries] == FIELDS * 2
    assert entries[0].path == Path("docs/a.txt").resolve()
    assert sorted(each.name for each in Path().iterdir()) == ["docs", out.name]


def test_a_rerun_reads_only_what_is_new_or_changed(out, docs):
    first, _ = run(out)
    assert run(out) == (first, [])
    write_documents(docs, {"b.txt": "Seller: Di", "c.txt": "Seller: Ed"})
    fields = [replace(FIELDS[0], question="Who is selling?"), *FIELDS[1:], Field("Buyer", "Who buys?")]
    cells, asked = run(out, fields=fields)
    whole = [(name, field.name) for name in ("b.txt", "c.txt") for field in fields]
    assert asked == [("a.txt", "Seller"), ("a.txt", "Buyer"), *whole]
    assert cells == run(None, fields=fields)[0]


def test_a_correction_outlives_another_model_overwrite_and_a_changed_document(out, docs, caplog):
    run(out)
    correct_seller(out)
    for options in ({"model": StandIn("second")}, {"model": StandIn("second"), "overwrite": True}):
        cells, asked = run(out, **options)
        assert set(asked) == set(cells) - {("a.txt", "Seller")}
    (value,) = (cell := cells["a.txt", "Seller"]).values
    assert (TEXTS["a.txt"][value.start : value.end], cell.reviewed, cell.needs_review) == ("Bo Chan", True, False)

    write_documents(docs, {"a.txt": "Seller: Flo\nBo Chan left."})
    for _ in range(2):
        caplog.clear()
        cell = run(out)[0]["a.txt", "Seller"]
        assert (cell.values, cell.reviewed, cell.needs_review) == ((value,), True, True)
        assert "has changed since these cells were reviewed" in caplog.text
    entry = read_table(out)[0]
    assert (entry.typed, entry.extracted.values[0].text) == (("Bo Chan",), "Ann Lee")


def test_marking_a_changed_cell_again_places_it_in_the_new_text(docs):
    run(out := Path("table.csv"))
    correct_seller(out)
    write_documents(docs, {"a.txt": "Bo Chan left."})
    run(out)
    assert shown_in(out, "a.txt")["Seller: review"] == "document changed"
    type_in(out, "a.txt", **{"Seller: review": "x"})
    cell = run(out)[0]["a.txt", "Seller"]
    assert (cell.values[0].start, cell.values[0].end, cell.needs_review, cell.cause) == (0, 7, False, None)


@in_each_format
def test_a_review_is_no_label_for_another_question_until_it_is_made_again(out, caplog):
    run(out)
    correct_seller(out)
    fields = [replace(FIELDS[0], question="Who saw it?"), *FIELDS[1:]]
    with pytest.raises(QajaxError, match=r"it answers 'Who sells\?'. Run extract, and then check"):
        read_labels(out, fields)
    assert [run(out, fields=each)[0]["a.txt", "Seller"].needs_review for each in (fields, FIELDS)] == [True, False]
    for _ in range(2):
        cell = run(out, fields=fields)[0]["a.txt", "Seller"]
        assert (cell.values[0].text, cell.reviewed, cell.needs_review) == ("Bo Chan", True, True)
    assert "the question has changed" in caplog.text
    with pytest.raises(QajaxError, match=r"it answers 'Who sells\?'. Check the cell"):
        read_labels(out, fields)

    if out.suffix == ".jsonl":
        out.write_text(out.read_text().replace('"needs_review": true', '"needs_review": false', 1))
    else:
        type_in(out, "a.txt", reviewed="x")
    assert len(read_labels(out, fields)[0].spans["Seller"]) == 1
    cell = run(out, fields=fields)[0]["a.txt", "Seller"]
    assert (cell.needs_review, cell.cause, read_table(out)[0].field) == (False, None, fields[0])


@in_each_format
@pytest.mark.parametrize("name", ["Vendor", "seller"])
def test_reviews_follow_a_renamed_field(out, name):
    run(out)
    correct_seller(out)
    cells, asked = run(out, fields=[replace(FIELDS[0], name=name), *FIELDS[1:]])
    assert ("a.txt", name) not in asked
    assert (cells["a.txt", name].values[0].start, cells["a.txt", name].reviewed) == (TEXTS["a.txt"].index("Bo"), True)
    assert {entry.cell for entry in read_table(out)} == set(cells.values())
    assert ("a.txt", "Seller") not in cells


@pytest.mark.parametrize("out", ["table.xlsx", "table.csv"], indirect=True)
@pytest.mark.parametrize("typed", ["2020-02-01", "1 February 2020"])
def test_a_marked_row_keeps_the_date_that_settles_an_ambiguous_one(out, typed):
    run(out)
    type_in(out, "b.txt", Signed=typed, reviewed="x")
    for _ in range(2):
        (value,) = run(out)[0]["b.txt", "Signed"].values
        assert (value.text, value.value) == ("01/02/2020", "2020-02-01")


def test_a_typed_date_is_settled_by_the_words_that_it_stands_for(docs):
    run(out := Path("table.csv"))
    type_in(out, "a.txt", Signed="09/05/2021")
    assert [(each.text, each.value) for each in run(out)[0]["a.txt", "Signed"].values] == [("9 May 2021", "2021-05-09")]


def test_cells_without_their_record_are_labels_only_where_they_are_marked(docs):
    run(out := Path("table.xlsx"))
    type_in(out, "b.txt", reviewed="x")
    book = openpyxl.load_workbook(out)
    for sheet in ("Table", "Quotes"):
        save_rows(Path(f"{sheet}.csv"), book[sheet].values)
    assert [Path(each.document.source).name for each in read_labels("Table.csv", FIELDS)] == ["b.txt"]
    save_rows(Path("unmarked.csv"), [(row[0], *row[2:]) for row in book["Table"].values])
    del book["qajax record"]
    book.save(out)
    for name in ("Quotes.csv", "unmarked.csv", out):
        with pytest.raises(QajaxError, match="it is not known what was reviewed"):
            read_labels(name, FIELDS)


@in_each_format
def test_only_reviewed_cells_outlive_their_listing(out, caplog):
    run(out)
    correct_seller(out)
    cells, _ = run(out, "docs/b.txt", FIELDS[1:3])
    assert set(cells) == {("b.txt", "Goods"), ("b.txt", "Signed"), ("a.txt", "Seller")}
    assert "dropped 7 unreviewed cells" in caplog.text
    assert {entry.cell for entry in read_table(out)} == set(cells.values())
    assert run(out)[0]["a.txt", "Seller"].values[0].text == "Bo Chan"


def test_a_new_field_in_a_reviewed_row_is_not_reviewed(docs):
    run(out := Path("table.xlsx"), fields=FIELDS[:2])
    type_in(out, "a.txt", reviewed="x")
    run(out, fields=FIELDS[:3])
    assert [entry.cell.reviewed for entry in read_table(out)] == [True, True, False, False, False, False]


def test_rows_follow_their_documents(tmp_path, monkeypatch):
    project = write_documents(tmp_path / "project", {})
    run(project / "table.csv", write_documents(project / "docs"))
    correct_seller(project / "table.csv")
    project = project.rename(tmp_path / "moved")
    assert read_table(project / "table.csv")[0].path == project / "docs/a.txt"
    monkeypatch.chdir(project / "docs")
    for documents in (".", "../docs", project / "docs"):
        cells, asked = run("../table.csv", documents)
        assert (len(cells), asked, cells["a.txt", "Seller"].source) == (10, [], "a.txt")
    Path("a.txt").rename("z.txt")
    cells, asked = run("../table.csv", ".")
    assert (len(rows_in(project / "table.csv")), asked, cells["z.txt", "Seller"].reviewed) == (3, [], True)


def test_one_name_for_another_file_is_another_row(docs, monkeypatch):
    run(out := Path("table.csv").resolve())
    correct_seller(out)
    write_documents(write_documents(Path("other"), {}) / "docs", {"a.txt": "Seller: Gil"})
    monkeypatch.chdir("other")
    run(out)
    assert [row[2] for row in rows_in(out)] == ["Seller", "Bo Chan", "Gil"]


@in_each_format
def test_an_unreadable_file_has_a_row_and_is_tried_again(out, docs):
    (docs / "c.pdf").write_bytes(b"\0\1\2")
    cell = run(out)[0]["c.pdf", "Price"]
    assert (cell.status, bool(cell.cause)) == ("unreadable", True)
    assert read_table(out)[-2].cell == cell
    (docs / "c.pdf").write_text("Price: $5")
    assert run(out)[0]["c.pdf", "Price"].values[0].value == 5


def test_the_folders_other_files_are_no_documents(docs):
    write_documents(docs, {"fields.csv": "name,question\nSeller,Who?", "~$table.xlsx": "x", "Thumbs.db": "x"})
    for name in ("one.csv", "two.jsonl", "table.xlsx", "table.xlsx"):
        assert list(run(docs / name, fields=docs / "fields.csv")[0]) == [("a.txt", "Seller"), ("b.txt", "Seller")]


def test_an_interrupted_run_goes_on_even_after_half_a_line(out, docs):
    def stop(document):
        if document.source.endswith("b.txt"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(out, model=StandIn(before_each=stop))
    assert not out.exists()
    with Path(f".{out}.unfinished").open("a") as journal:
        journal.write('\n[{"source": "docs/b.txt", "fie')
    cells, asked = run(out, docs.resolve())
    assert (len(cells), {name for name, _ in asked}) == (10, {"b.txt"})
    assert not list(Path().glob(".*"))


def test_an_edit_saved_during_the_run_is_kept(out):
    run(out)
    cells, _ = run(out, model=StandIn("second", lambda _: correct_seller(out)))
    assert cells["a.txt", "Seller"].values[0].text == "Bo Chan"
    assert read_table(out)[0].typed == ("Bo Chan",)


def test_an_edit_saved_while_the_table_is_written_is_kept(docs):
    run(out := Path("table.csv"))
    edits = [correct_seller]

    def merge(table):
        while edits:
            edits.pop()(out)
        return table.entries, {}

    TableFile(out, False).update(merge)
    assert read_table(out)[0].typed == ("Bo Chan",)


def test_no_document_outlives_its_turn(docs):
    write_documents(docs, {f"{number}.txt": f"Seller: {number}" for number in range(5)})
    seen = []

    def watch(document):
        assert not any(each() for each in seen)
        seen.append(weakref.ref(document))

    run("table.jsonl", model=StandIn(before_each=watch))
    assert len(seen) == 7


def test_texts_are_given_by_name_and_progress_counts_them():
    events = []
    with qajax.on_progress(events.append):
        cells, _ = run(None, {"one": "Seller: Ann", "two": " "}, FIELDS[:1])
    assert [(cell.source, cell.status) for cell in cells.values()] == [("one", "found"), ("two", "unreadable")]
    assert [(each.stage, each.done, each.total) for each in events[1:3]] == [("extracting", 1, 2), ("extracting", 2, 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"documents": "missing"}, "missing: no such file or folder"),
        ({"documents": []}, "there is no document to read"),
        ({"documents": {"one": 5}}, "needs a name and a text"),
        ({"out": "table.txt"}, "must end in one of"),
        ({"out": "mine.csv"}, "is no table that extract wrote"),
        ({"out": "mine.csv", "fields": "mine.csv", "overwrite": True}, "is named twice"),
        ({"fields": {"reviewed": "Who reviewed it?"}}, "two columns would be headed 'reviewed'"),
    ],
)
def test_a_mistake_is_refused_before_the_model_loads(docs, options, message):
    Path("mine.csv").write_text(mine := "name,question\nSeller,Who?")
    with pytest.raises(QajaxError, match=message):
        qajax.extract(**{"fields": FIELDS, "documents": docs, "out": "table.csv", "model": "./no-model"} | options)
    assert Path("mine.csv").read_text() == mine


def test_overwrite_replaces_another_file_and_a_lock_keeps_a_second_run_out(docs):
    shutil.copy(docs / "a.txt", out := Path("table.csv"))
    with TableFile(out, True).locked(), pytest.raises(QajaxError, match="another command is writing"):
        run(out, overwrite=True)
    run(out, overwrite=True)
    assert len(read_table(out)) == 10


def test_the_command_prints_the_table_or_writes_it(cli, docs, monkeypatch):
    monkeypatch.setattr(qajax.Extractor, "load", lambda *_, **__: StandIn())
    Path("fields.csv").write_text("name,question\nSeller,Who?\nGoods,What?")
    assert [line.split() for line in cli("extract", "fields.csv", docs).out.splitlines()[1:]] == [
        ["docs/a.txt", "Seller", "Ann", "Lee", "0.75"],
        ["Goods", "drums", "0.75"],
        ["flutes", "0.75"],
        ["docs/b.txt", "Seller", "Cy", "Diaz?", "0.75", "needed"],
        ["Goods", "[absent]", "0.75"],
    ]
    code, printed, messages = cli("extract", "fields.csv", docs, "--out", "table.xlsx", "--json")
    assert (code, "3 found, 1 absent" in messages) == (0, True)
    assert json.loads(printed) == json.loads(
        json.dumps({"cells": [asdict(each.cell) for each in read_table("table.xlsx")]})
    )
