from pathlib import Path

import pytest
from invoices import FIELDS, declining_reader, invoice, write_labels
from reviewer import SELLER, choose, extracted, saved, texts_of
from stand_in import FIELDS as SALE_FIELDS
from stand_in import StandIn

import qajax
from qajax import Extractor, Reader
from qajax.extraction.reviewing.relearn import OtherModelError, refill, relearn
from qajax.extraction.reviewing.review import Review
from qajax.extraction.tables import read_table
from qajax.extraction.tables.files import TableFile

TEXTS = {f"{number}.txt": invoice(number)[0] for number in range(15)}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def reader(run, monkeypatch):
    """The name of a reader, which loads as one that takes no time."""
    monkeypatch.setattr(Reader, "load", lambda model, **options: declining_reader(qajax.load(run.folder)))
    return str(run.folder)


def reviewed(table):
    """Reviews every field but Due in twelve of the invoices, and writes nothing into the table."""
    review = Review(TableFile(table))
    for number in range(12):
        for name, quotes in invoice(number)[1].items():
            name == "Due" or choose(review, (f"docs/{number}.txt", name), *quotes)
    return TableFile(table)


def test_relearning_refills_only_unreviewed_cells_of_fields_with_labels(reader, caplog):
    file = reviewed(table := extracted("table.xlsx", TEXTS, FIELDS, reader))
    Path("docs/14.txt").rename("away")
    before = read_table(table)
    report = relearn(file, reader)
    assert [name for name, each in report["fields"].items() if each["learned"]] == ["Total", "Carriers", "Returns"]
    for old, new in zip(before, read_table(table), strict=True):
        number = int(Path(old.source).stem)
        if old.cell.reviewed or old.field.name == "Due" or number == 14:
            assert new == old
        else:
            assert (sorted(texts_of(new)), new.cell.calibrated) == (sorted(invoice(number)[1][new.field.name]), True)
    assert "left as they are: docs/14.txt" in caplog.text
    assert relearn(file) == report

    caplog.set_level("INFO", "qajax")
    Path("away").rename("docs/14.txt")
    qajax.extract(FIELDS, "docs", model="table.xlsx.learned", out=table)
    assert "after reading 1 of 15 documents" in caplog.text


def test_relearning_asks_before_it_replaces_the_cells_of_a_model_that_learned_elsewhere(reader):
    better = qajax.learn(write_labels(Path("more"), range(20, 32)), FIELDS, "better", model=reader).extractor
    file = reviewed(table := extracted("table.jsonl", TEXTS, FIELDS, better))
    before = read_table(table)
    for model in (reader, "better"):
        with pytest.raises(OtherModelError, match="'Total'"):
            relearn(file, model)
    assert (read_table(table), Path("table.jsonl.learned").exists()) == (before, False)
    relearn(file, reader, replaces_any=True)
    assert saved(table, ("docs/13.txt", "Total")).method == Extractor.load("table.jsonl.learned").method(FIELDS[0])


def test_a_stopped_refill_keeps_what_it_did_and_what_was_reviewed_meanwhile():
    review = Review(TableFile(table := extracted()))

    def interfere(document):
        if document.source.endswith("b.txt"):
            choose(review, SELLER, "Bo Chan")
            raise SystemExit

    with pytest.raises(SystemExit):
        refill(TableFile(table), StandIn("second", interfere), SALE_FIELDS)
    assert [each.method.split()[0] for each in read_table(table)] == ["first", *["second"] * 4, *["first"] * 5]
    assert texts_of(saved(table)) == ["Bo Chan"]
