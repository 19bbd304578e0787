import csv
import io
import json
import math
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.data.qa.sources import read_questions

QUESTION = "What does Flo sell?"
FILLER = "Shop is open. " * 30


@pytest.fixture(scope="module")
def reader(run):
    return qajax.Reader.load(run.folder)


@pytest.fixture(scope="module")
def calibrated(reader, held_out):
    return qajax.calibrate(reader.model, held_out, precision=0.8)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text(f"{FILLER}\n\n" * 8)
    (tmp_path / "docs/b.md").write_bytes(f"{FILLER}\r\n\r\nShop 12 is open. Flo sells\r\n**drums**.".encode())
    return tmp_path / "docs"


def test_an_answer_from_a_folder_points_into_its_file(reader, folder):
    answer = reader.ask(QUESTION, folder, passages=1)
    text = Path(answer.source).read_bytes().decode()
    assert (answer.answer, text[answer.start : answer.end]) == ("drums", "drums")
    assert (answer.sentence, answer.page, answer.calibrated) == ("Flo sells\r\n**drums**.", None, False)


def test_a_batch_on_an_index_gives_what_single_questions_do(reader, folder):
    questions = [QUESTION, "Why does Flo sell?"]
    batch = reader.ask(questions, reader.index([folder]), passages=1)
    assert batch == [reader.ask(question, folder, passages=1) for question in questions]
    assert (batch[1].answer, batch[1].source, batch[1].sentence) == (None, None, None)


def test_top_k_leaves_the_confidence_alone_and_gives_each_answer_its_own(reader):
    texts = {"a": "Shop 12 is open. Flo sells drums.", "b": "Shop 13 is open. Flo sells boats."}
    one, many = (reader.ask(QUESTION, texts, top_k=count) for count in (1, 4))
    assert (one.candidates, one.confidence) == (many.candidates[:1], many.candidates[0].confidence)
    assert ({span.text for span in many.candidates[:2]}, len(many.candidates)) == ({"drums", "boats"}, 4)
    assert sum(span.confidence for span in many.candidates) <= 1


def test_a_threshold_holds_for_one_call(reader):
    asked = "Why does Flo sell?", "Shop 12 is open. Flo sells drums."
    assert [reader.ask(*asked, threshold=each).answer is None for each in (math.inf, None)] == [False, True]
    for bad in (math.nan, "1"):
        with pytest.raises(QajaxError, match="threshold must be a number"):
            reader.ask(*asked, threshold=bad)


def test_a_string_that_names_a_path_is_neither_read_nor_taken_for_text(reader, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HOME", str(folder))
    for text in ("docs/", "docs/b.md\n", "~/b.md", {"notes": "docs/b.md"}):
        with pytest.raises(QajaxError, match=r"names a file or folder.*pathlib\.Path"):
            reader.ask(QUESTION, text)
    for text in (qajax.Retrieved("docs/b.md"), "docs/c.md", "", "~a\0b", "\ud83d", "x" * 5000):
        assert reader.ask(QUESTION, text).answer != "drums"


def test_a_file_of_questions_is_answered_from_standard_input_and_files(cli, run, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Shop 3 is open. Ada sells boats.")))
    (tmp_path / "q.csv").write_text(f"id,question\n=1+1,What does Ada sell?\n007,Why does Flo sell?\nx,{QUESTION}\n")
    common = "ask", "--questions", tmp_path / "q.csv", folder, "--model", run.folder, "--passages", 1, "--out"
    assert "2 answered, 1 declined" in cli(*common, folder / "a.csv", "-", "--top-k", 2).err
    first, second, _ = csv.DictReader((folder / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [first[key] for key in ("id", "answer", "source")] == ["'=1+1", "boats", "standard input"]
    assert (first["candidate_1_text"], second["id"], second["answer"]) == ("boats", "007", "")
    assert first["no_answer_score"].startswith("-"), "a number is no formula"

    for name, cause in (("docs/a.csv", "--overwrite"), ("q.csv", "named twice"), ("a.xlsx", ".jsonl, .json, .csv")):
        assert cause in cli(*common, tmp_path / name).err
    (folder / "q.txt").write_text(QUESTION)
    cli(*common[:2], folder / "q.txt", *common[3:], folder / "a.csv", "--overwrite", "--top-k", 1)
    assert (folder / "a.csv").read_text().count("b.md") == 2, "the questions and earlier answers are no documents"
    cli(*common[:3], folder / "b.md", *common[4:], tmp_path / "a.jsonl")
    rows = [*map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())]
    assert [(row["id"], row["answer"]) for row in rows[1:]] == [("007", None), ("x", "drums")]


def test_the_progress_of_many_questions_counts_questions(reader, folder):
    events = []
    with qajax.on_progress(events.append):
        reader.ask([QUESTION] * 3, folder, passages=1)
    assert [(each.done, each.total) for each in events] == [(0, 3), (1, 3), (2, 3), (3, 3), (3, 3)]


def test_ask_prints_the_answer_with_its_page_and_labels_its_confidence(cli, run, tmp_path):
    (tmp_path / "a.pdf").write_bytes(toy.pdf(["Shop 12 is open.", "Flo sells drums."]))
    arguments = tmp_path, "--model", run.folder
    printed = cli("ask", QUESTION, *arguments, "--top-k", 2).out
    assert printed.startswith("drums\n\n  Flo sells drums.\n")
    assert "a.pdf, page 2, characters 28 to 33" in printed
    assert "uncalibrated" in printed
    assert json.loads(cli("ask", "Why does Flo sell?", *arguments, "--json").out)["answer"] is None


def test_a_calibration_survives_export_and_leaves_eval_alone(calibrated, reader, recipe, tmp_path):
    fitted = calibrated.calibrations["paragraph"]
    assert fitted.right >= 0.8 * fitted.answered > 60
    loaded = qajax.Reader.load(qajax.export(calibrated, tmp_path))
    assert loaded.model.calibrations == calibrated.calibrations
    assert loaded.evaluate(recipe.data.eval) == reader.evaluate(recipe.data.eval)
    assert all(answer.calibrated for answer in loaded.predict(recipe.data.eval).values())
    assert "Reliability" in qajax.report(tmp_path).read_text()
    assert not qajax.reinit(calibrated, "heads/*", 0).calibrations


def test_predict_writes_confidences(cli, run, recipe, tmp_path):
    cli("predict", run.folder, recipe.data.eval, "--out", tmp_path / "p", "--confidences", tmp_path / "c")
    rated = json.loads((tmp_path / "c").read_text())
    assert rated["what-70"]["confidence"] > 0.5 > rated["why-70"]["confidence"]
    assert rated["what-70"]["calibrated"] is False


def test_the_precision_cut_off_decides_unless_a_threshold_is_given(calibrated, folder):
    unreachable = calibrated.calibrations["paragraph"].model_copy(update={"least_evidence": 31})
    strict, text = replace(calibrated, calibrations={"paragraph": unreachable}), "Shop 12 is open. Flo sells drums."
    reader = qajax.Reader(strict)
    assert reader.ask(QUESTION, text).answer is None
    assert not reader.ask(QUESTION, folder).calibrated, "paragraphs say nothing of documents"
    assert qajax.Reader(strict, threshold=strict.threshold).ask(QUESTION, text).answer == "drums"


def test_calibrating_at_document_level(cli, run, held_out, folder, tmp_path):
    arguments = "--out", tmp_path / "export", "--level", "document", "--passages", 2, "--limit", 40, "--json"
    fitted = json.loads(cli("calibrate", run.folder, held_out, *arguments).out)
    assert (fitted["questions"], fitted["passages"]) == (40, 2)
    assert fitted["unanswerable"] > 20, "those whose article was taken away count too"
    assert fitted["right"] <= 40 - fitted["unanswerable"]
    reader = qajax.Reader.load(tmp_path / "export")
    assert [reader.ask(QUESTION, folder, passages=count).calibrated for count in (None, 3)] == [True, False]


def test_a_precision_that_cannot_be_promised_is_refused(reader, recipe):
    with pytest.raises(QajaxError, match=r"no threshold can promise a precision of 0\.99.* 13 paragraphs"):
        qajax.calibrate(reader.model, recipe.data.eval, precision=0.99)
    with pytest.raises(QajaxError, match="precision: input should be less than 1"):
        qajax.calibrate(reader.model, recipe.data.eval, precision=90)


def test_rows_from_python_are_answered_scored_and_calibrated_like_their_file(reader, held_out):
    questions = read_questions(held_out).questions
    rows = [
        {"id": q.id, "title": q.title, "question": q.text, "context": q.context, "answers": q.golds} for q in questions
    ]
    assert reader.evaluate(rows) == reader.evaluate(held_out)
    assert list(reader.predict(pd.DataFrame(rows[:4]))) == [question.id for question in questions[:4]]
    assert reader.evaluate_documents(rows[:4], paragraphs=1)[0]["total"] == 4
    assert qajax.calibrate(reader.model, rows).calibrations["paragraph"].questions == len(rows)


def test_a_gold_that_is_no_span_is_scored_and_a_faulty_label_stops_no_prediction(reader):
    row = {"question": QUESTION, "context": "Shop 12 is open. Flo sells drums."}
    figures = reader.evaluate([row | {"answer": "steel drums"}])
    assert (figures["HasAns_f1"], figures["unreachable_answers"]) == (pytest.approx(200 / 3), 0)
    assert reader.predict([row | {"answer": "drums", "answerable": "no"}])["1"].answer == "drums"


def test_the_same_rows_find_their_run_again(recipe, tmp_path):
    def train(count):
        rows = [{"question": q.text, "context": q.context, "answers": q.golds} for q in toy.shop_questions(count)]
        overrides = {"data.train": rows, "data.eval": [rows[0] | {"answers": ["a paraphrase"]}], "train.max_steps": 2}
        return qajax.train(qajax.load_config(recipe, overrides), tmp_path / "run")

    first = train(20)
    assert (first.metrics["HasAns_total"], train(20).result) == (1, first.result)
    with pytest.raises(QajaxError, match=r"data\.train"):
        train(21)
