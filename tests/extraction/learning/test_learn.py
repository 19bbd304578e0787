import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import safetensors.numpy
from invoices import FIELDS, declining_reader, invoice, write_labels

import qajax
from qajax import Extractor, Field, QajaxError
from qajax.documents.document import Document, Skipped
from qajax.extraction.finding.hashing import hashed
from qajax.extraction.finding.learned import LeftOut
from qajax.extraction.finding.sentences import Found
from qajax.extraction.finding.unlearned import Search

NEW = {str(number): invoice(number)[0] for number in range(100, 106)}


@pytest.fixture(scope="module")
def start(run):
    return Extractor(declining_reader(qajax.load(run.folder)))


@pytest.fixture(scope="module")
def lesson(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("invoices")
    return qajax.learn(write_labels(folder, range(12)), FIELDS, folder / "learned", model=start)


def test_values_several_values_clauses_and_absence_are_learned(lesson):
    cells = qajax.extract(FIELDS, NEW, model=lesson.extractor)
    for cell in cells:
        wanted = invoice(int(cell.source))[1][cell.field]
        assert sorted(each.text for each in cell.values) == sorted(wanted)
        assert (cell.status, cell.calibrated) == ("found" if wanted else "absent", True)
        assert all(NEW[cell.source][each.start : each.end] == each.text for each in (*cell.values, *cell.candidates))
    assert [cell.values[0].value for cell in cells if cell.field == "Total"] == [
        float(invoice(int(name))[1]["Total"][0][1:].replace(",", "")) for name in NEW
    ]
    returns = lesson.report["fields"]["Returns"]
    assert (returns["present"], returns["learned"]["f1"], returns["untrained"]["recall"]) == (8, 100, 0)


def test_labels_that_follow_no_rule_score_badly_since_each_is_left_out(start, tmp_path):
    def at_random(number, quotes):
        return {"Any": [random.Random(number).choice(invoice(number)[0].split("\n\n"))]}

    labels = write_labels(tmp_path, range(15), at_random)
    assert (
        qajax.learn(labels, [Field("Any", "what?", "clause")], model=start).report["fields"]["Any"]["learned"]["f1"]
        < 60
    )


def test_a_field_keeps_the_untrained_way_where_that_is_better_or_labels_are_few(start, tmp_path, monkeypatch):
    def chosen(text):
        return random.Random(text).choice(text.split("\n\n"))

    def find(self, reader, field):
        text = self._document.text
        return [Found(at := text.index(chosen(text)), at + len(chosen(text)), 5)]

    def relabel(number, quotes):
        return {"Any": [chosen(invoice(number)[0])], "Returns": quotes["Returns"]} | {
            "Few": quotes["Due"] * (number < 2)
        }

    monkeypatch.setattr(Search, "find", find)
    fields = [Field("Any", "what?", "clause"), FIELDS[3], Field("Few", "when?")]
    lesson = qajax.learn(write_labels(tmp_path, range(9), relabel), fields, model=start)
    assert [each["keeps"] for each in lesson.report["fields"].values()] == ["untrained", "learned", "untrained"]
    assert lesson.report["fields"]["Few"]["learned"] is None
    cells = lesson.extractor.cells(fields, Document(NEW["100"]))
    assert [each.calibrated for each in cells] == [False, True, False]
    assert cells[0].values[0].text == chosen(NEW["100"])


def test_presence_is_learned_from_yes_and_no_alone(start, tmp_path):
    labels = write_labels(tmp_path, range(12), lambda _, quotes: {"Returns": ["yes" if quotes["Returns"] else "no"]})
    fields = [Field("Returns", "returns?", "presence")]
    for cell in qajax.extract(fields, NEW, model=qajax.learn(labels, fields, model=start).extractor):
        assert ["eturned" in each.text for each in cell.values] == [True] * (int(cell.source) % 3 > 0)


def test_a_clause_is_absent_even_if_no_label_ever_said_so(start, tmp_path):
    labels = write_labels(tmp_path, [1, 2, 4, 5, 7, 8, 10, 11], lambda _, quotes: {"Returns": quotes["Returns"]})
    cells = qajax.extract(FIELDS[3:], NEW, model=qajax.learn(labels, FIELDS[3:], model=start).extractor)
    assert [cell.status == "found" for cell in cells] == [int(name) % 3 > 0 for name in NEW]


def test_a_short_value_is_absent_even_if_every_label_had_one(lesson):
    texts = {
        name: text.replace(f", and the sum payable is {invoice(int(name))[1]['Total'][0]} in all", "")
        for name, text in NEW.items()
    }
    texts = {name: re.sub(r" Pay no later.*", "", text) for name, text in texts.items()}
    texts["letter"] = "Thank you for your letter of 4 June 2024.\n\nThe boiler will cost $4,500.50."
    cells = qajax.extract(FIELDS[:2], texts, model=lesson.extractor)
    assert [(cell.source, cell.values) for cell in cells if cell.values] == []


def test_a_quote_that_states_no_clear_date_needs_review(lesson):
    [cell] = lesson.extractor.cells([replace(FIELDS[1], type="amount")], Document(NEW["100"]))
    assert (cell.confidence > 0.75, cell.values[0].value, cell.needs_review) == (True, None, True)


def test_too_few_labels_are_refused_before_a_model_is_loaded(tmp_path):
    with pytest.raises(QajaxError, match=r"labels\.csv: .* 3 documents that have it, and no field is in more than 2"):
        qajax.learn(write_labels(tmp_path, range(2)), FIELDS, model="no/such-model")


def test_a_renamed_field_is_still_learned_and_a_reworded_one_is_not(lesson, caplog):
    total, extractor = FIELDS[0], lesson.extractor
    fields = [replace(total, name="Sum"), replace(total, question="how much?"), replace(FIELDS[1], type="clause")]
    assert [each.calibrated for each in extractor.cells(fields, Document(NEW["100"]))] == [True, False, False]
    assert extractor.method(fields[1]) != extractor.method(total)
    assert "'Total' was not learned with this question" in caplog.text
    [cell] = extractor.cells([replace(FIELDS[2], several=False)], Document(NEW["100"]))
    assert len(cell.values) == 1


@pytest.mark.parametrize("text", ["", "...", "_", "\ud800 x", "x" * 4000, "\u4e00\u4e8c\u3002\u4e09"])
def test_any_text_gives_cells(lesson, text):
    fields = [*FIELDS, Field("New", "why?", several=True)]
    assert [cell.field for cell in lesson.extractor.cells(fields, Document(text))] == [each.name for each in fields]


def test_what_seems_absent_needs_review_if_a_page_was_unreadable(lesson):
    whole = Document(invoice(102)[0], "a.pdf")
    scanned = replace(whole, skipped=[Skipped("a.pdf", 2, "It is a scan.")])
    cells = [lesson.extractor.cells(FIELDS[3:], each)[0] for each in (whole, scanned)]
    assert [(each.needs_review, each.cause) for each in cells] == [
        (False, None),
        (True, "Skipped page 2: It is a scan."),
    ]


def test_offsets_are_into_what_the_text_command_prints(lesson, tmp_path, cli):
    text = f"<!-- the sum payable is $7,777.50 in all -->\n\n\x1b\U0001f600 {NEW['100']}"
    (path := tmp_path / "a.md").write_bytes(text.replace("\n", "\r\n").encode())
    printed, cells = cli("text", path).out, qajax.extract(FIELDS, path, model=lesson.extractor)
    assert [printed[each.start : each.end] for each in cells[0].values] == invoice(100)[1]["Total"]


def test_a_precision_is_promised_only_where_the_labels_show_it(lesson, start, caplog):
    strict = Extractor(start.reader, lesson.extractor.learned, 0.9)
    assert "cannot show" in caplog.text
    assert all(cell.needs_review for cell in qajax.extract(FIELDS, NEW, model=strict))
    assert strict.method(FIELDS[0]) != lesson.extractor.method(FIELDS[0])
    with pytest.raises(QajaxError, match="only from labels"):
        Extractor(start.reader, precision=0.9)
    with pytest.raises(QajaxError, match="between 0 and 1"):
        Extractor.load(lesson.folder, precision=90)


def test_easy_absent_cells_do_not_vouch_for_wrong_quotes():
    draw = np.random.default_rng(0)
    confidence, is_found = draw.uniform(0.5, 1, 30000), np.arange(30000) % 6 == 0
    is_right = draw.random(30000) < np.where(is_found, confidence, 1)
    least = LeftOut(confidence, is_found, is_right, np.arange(30000) // 12).least_confidences(0.9)
    assert least[False] <= 0.5
    assert 0.8 <= least[True] < 0.97  # Above 0.8, the mean of a uniform confidence is 0.9.


def test_the_saved_folder_gives_the_same_cells_and_holds_no_text(lesson, start):
    loaded = Extractor.load(lesson.folder).with_reader(start.reader)
    assert loaded.fields == FIELDS
    assert loaded.method(FIELDS[0]) == lesson.extractor.method(FIELDS[0])
    assert qajax.extract(FIELDS, NEW, model=loaded) == qajax.extract(FIELDS, NEW, model=lesson.extractor)
    saved = b"".join(each.read_bytes() for each in lesson.folder.iterdir() if each.is_file()).lower()
    assert [word for word in (b"freight", b"refund", b"payab", b".txt", b"invoices") if word in saved] == []
    # Nor can a guess at what only one document says be confirmed.
    stems = safetensors.numpy.load_file(lesson.folder / "weights.safetensors")["terms/0/vocabulary"]
    name = invoice(0)[1]["Carriers"][0][:5].lower()
    assert [hashed([[(stem, 1)]]).columns[0] in stems for stem in ("refun", name)] == [True, False]


@pytest.mark.parametrize("name", ["fields.json", "weights.safetensors", "reader/export.json"])
def test_a_changed_file_is_refused(lesson, tmp_path, name):
    with (shutil.copytree(lesson.folder, tmp_path / "copy") / name).open("ab") as file:
        file.write(b" ")
    with pytest.raises(QajaxError, match=f"{name}: is damaged"):
        Extractor.load(tmp_path / "copy")


def test_the_folder_is_versioned_and_not_replaced_unasked(lesson, tmp_path, cli):
    manifest = shutil.copytree(lesson.folder, tmp_path / "copy") / "learned.json"
    with pytest.raises(QajaxError, match="already holds learned fields"):
        qajax.learn(lesson.folder.parent / "labels.csv", FIELDS, manifest.parent)
    assert "holds learned fields" in cli("ask", "Who?", manifest, "--model", manifest.parent).err
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(QajaxError, match="newer qajax"):
        Extractor.load(manifest.parent)


def test_a_workbook_is_corrected_learned_from_and_filled_again(start, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(qajax.Reader, "load", lambda *_, **__: start.reader)
    monkeypatch.chdir(tmp_path)
    write_labels(tmp_path / "docs", range(12)).unlink()
    Path("fields.csv").write_text("name,question,type\nTotal,total?,amount\nReturns,returns?,clause")
    extract = "extract", "fields.csv", "docs", "--out", "table.xlsx"
    cli(*extract)
    headings, *rows = (book := openpyxl.load_workbook("table.xlsx"))["Table"].rows
    for row in rows:
        cells = {heading.value: cell for heading, cell in zip(headings, row, strict=True)}
        if (number := int(Path(cells["source"].value).stem)) < 9:
            cells["reviewed"].value = "x"
            for name in ("Total", "Returns"):
                cells[name].value = "".join(invoice(number)[1][name])
    book.save("table.xlsx")

    printed = cli("learn", "table.xlsx", "--fields", "fields.csv", "--out", "learned", "--model", ".").out
    assert printed.splitlines()[3].split()[:6] == ["Returns", "9", "6", "100", "100", "100"]
    cli("export", "learned", "--out", "shared")
    cells = json.loads(cli(*extract, "--model", "shared", "--json").out)["cells"]
    assert len(cells) == 24
    for cell in cells:
        number = int(Path(cell["source"]).stem)
        assert [each["text"] for each in cell["values"]] == invoice(number)[1][cell["field"]]
        assert cell["reviewed"] == (number < 9)
