import csv
import io
import json
import math
import re
import sys
from dataclasses import asdict
from pathlib import Path

import openpyxl
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.cli.answer_text import answer_text, skipped_lines
from qajax.documents.document import Document, Part
from qajax.retrieval.collection import Collection

QUESTION = "What does Flo sell?"


@pytest.fixture(scope="module")
def reader(run):
    return qajax.Reader.load(run.folder)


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


@pytest.mark.parametrize("text", ["docs/", "docs/b.md\n", "~/b.md", "docs", "/etc/some folder", "my notes.PDF"])
def test_a_string_like_a_path_is_text_whatever_the_disk_holds(reader, folder, monkeypatch, caplog, text):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder.parent)
    beside_the_files = reader.ask(QUESTION, text), reader.ask(QUESTION, {"notes": text})
    assert ["pathlib.Path" in message for message in caplog.messages] == [True, True]
    monkeypatch.setenv("HOME", str(folder / "nowhere"))
    monkeypatch.chdir(folder)
    assert (reader.ask(QUESTION, text), reader.ask(QUESTION, {"notes": text})) == beside_the_files
    assert reader.index(text).documents[0].text == text


def test_prose_gets_no_hint_about_paths(reader, caplog):
    for text in ("Flo sells drums and/or eggs.", "See docs/b.md\nor c.md", "", "~a\0b", "\ud83d", "x" * 5000, "磨坊"):
        reader.ask(QUESTION, text)
    assert caplog.messages == []


def test_a_string_causes_no_call_to_the_file_system(reader, folder, monkeypatch):
    # After any command has run in this process, each batch reads the process's own size from /proc.
    monkeypatch.setattr("qajax.tasks.span_qa.runner.release_if_crowded", lambda: None)

    def calls_during(texts):
        calls = []

        def note(frame, event, function):
            if event == "c_call" and getattr(function, "__module__", None) in ("posix", "nt", "io", "_io", "pwd"):
                calls.append(function.__name__)

        sys.setprofile(note)
        try:
            for text in texts:
                reader.ask(QUESTION, text)
                reader.index(text)
        finally:
            sys.setprofile(None)
        return set(calls) - {"fspath", "getpid", "cpu_count"}

    texts = [str(folder / "b.md"), "~/b.md", {"notes": str(folder)}, "Flo sells drums."]
    calls_during(texts)  # The first calls import and compile.
    assert calls_during(texts) == set()
    assert "stat" in calls_during([folder / "b.md"])


def test_what_could_not_be_read_is_in_every_answer(reader, folder):
    (folder / "scan.pdf").write_bytes(b"%PDF-1.4 broken")
    answered, declined = reader.ask([QUESTION, "Why does Flo sell?"], folder, passages=1)
    assert (answered.answer, declined.answer, answered.skipped) == ("drums", None, declined.skipped)
    assert [(type(each), each.source) for each in declined.skipped] == [(qajax.Skipped, str(folder / "scan.pdf"))]
    assert reader.ask(QUESTION, folder / "b.md").skipped == ()


def test_a_decline_says_what_was_not_read_on_every_output(cli, run, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    names = ["=[red]\x1b[2J\nx.bin", *(f"{'z' * 200}{number}.bin" for number in range(200))]
    for name in names:
        Path(name).write_bytes(b"\0\1\2\3\4")
    common = "ask", "Why does Flo sell?", ".", "--model", run.folder, "--passages", 1
    printed = cli(*common, "--out", tmp_path / "a.csv").out.splitlines()
    assert printed[:2] == ["No answer was found in what could be read.", "Not read:"]
    assert (printed[2].split(":")[0], printed[7:]) == (r"  =[red]\x1b[2J x.bin", ["  and 196 more"])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert re.fullmatch(r"'=\[red\].{1000,6000} \| and 191 more", row["skipped"])

    shown = json.loads(cli(*common, "--json", "--out", tmp_path / "a.json").out)
    assert shown["skipped"] == json.loads((tmp_path / "a.json").read_text())[0]["skipped"]
    assert (len(shown["skipped"]), [*shown["skipped"][0]]) == (201, ["source", "page", "cause"])


def test_the_pages_that_one_cause_kept_from_being_read_share_a_line():
    skipped = [{"source": "a.pdf", "page": page, "cause": "It is a scan."} for page in range(2, 14)]
    assert skipped_lines(skipped[:1], 5) == ["a.pdf, page 2: It is a scan."]
    assert skipped_lines(skipped, 5) == ["a.pdf, pages 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 2 more: It is a scan."]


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


def test_an_answer_names_its_sheet_in_every_output(cli, run, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Shop 12 is open."])
    book.create_sheet("Shops").append(["Flo sells drums."])
    book.save(tmp_path / "a.xlsx")
    arguments = QUESTION, tmp_path / "a.xlsx", "--model", run.folder
    assert "a.xlsx, sheet Shops, characters" in cli("ask", *arguments, "--out", tmp_path / "a.csv").out
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert [row[key] for key in ("answer", "page", "part", "ocr")] == ["drums", "", "sheet Shops", "False"]


def test_an_answer_that_reaches_into_a_recognized_page_says_so(reader):
    parts = [Part(0, 1, "page 1"), Part(13, 2, "page 2", ocr=True)]
    answer = reader.ask(QUESTION, Collection([Document("Flo sells drums.", "a.pdf", parts)]))
    assert (answer.answer, answer.page, answer.part, answer.ocr) == ("drums", 1, "page 1", True)
    assert "a.pdf, page 1, read by OCR, characters 10 to 15" in answer_text(asdict(answer))


def test_predict_writes_confidences(cli, run, recipe, tmp_path):
    cli("predict", run.folder, recipe.data.eval, "--out", tmp_path / "p", "--confidences", tmp_path / "c")
    rated = json.loads((tmp_path / "c").read_text())
    assert rated["what-70"]["confidence"] > 0.5 > rated["why-70"]["confidence"]
    assert rated["what-70"]["calibrated"] is False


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
