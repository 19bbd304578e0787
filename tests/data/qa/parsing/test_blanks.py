"""A blank answer is "no answer" only where the file shows that someone has looked."""

import io
import json

import openpyxl
import pandas as pd
import pytest

from qajax import QajaxError
from qajax.data.qa.question_lists import questions_in
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import load_splits
from qajax.data.splits import DataConfig

CONTEXT = "Ada sells eggs - and none of the jam."
SHEET = "question,context,answer\nWhat?,Ada sells eggs.,eggs\nWhy?,Ada sells eggs.,{}\nWho?,Bo sells jam.,{}\n"


def rows(*labels):
    return [{"question": f"Q{number}?", "context": CONTEXT, **label} for number, label in enumerate(labels)]


def kinds(source):
    """Returns a letter for each question: a for answered, n for no answer, and ? for unlabelled."""
    questions = read_questions(source, for_training=True).questions
    return "".join("?" if each.answers is None else "a" if each.answers else "n" for each in questions)


def workbook(frame):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [frame.columns, *frame.fillna("").values]:
        book.active.append([cell or None for cell in row])
    book.save(content)
    return content.getvalue()


def markdown(frame):
    lines = [frame.columns, ["---"] * 3, *frame.fillna("").values]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines).encode()


SAVED = {
    "frame": lambda frame: frame,
    "records": lambda frame: frame.to_dict("records"),
    "CSV": lambda frame: frame.to_csv(index=False).encode(),
    "CSV from R": lambda frame: frame.to_csv(index=False, na_rep="NA").encode(),
    "JSON by column": lambda frame: frame.to_json().encode(),
    "Parquet": lambda frame: frame.to_parquet(),
    "workbook": workbook,
    "Markdown": markdown,
}


@pytest.mark.parametrize("progress", ["aa??", "??aa", "a?a?", "aaa?", "????"])
@pytest.mark.parametrize("form", SAVED)
def test_an_unreached_row_is_unlabelled_wherever_it_is(tmp_path, form, progress):
    source = SAVED[form](pd.DataFrame(rows(*({"answer": "eggs" if mark == "a" else None} for mark in progress))))
    if isinstance(source, bytes):
        (tmp_path / "d").write_bytes(source)
        source = tmp_path / "d"
    assert kinds(source) == progress


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"answer": "CANNOTANSWER"}, "n"),
        ({"answer": "[]"}, "n"),
        ({"answer": "", "is_impossible": "yes"}, "n"),
        ({"answer": "N/A", "answerable": "no"}, "n"),
        ({"answer": "", "status": "Done"}, "n"),
        ({"answer": "", "Reviewed": "TRUE"}, "n"),
        ({"answer": "", "Labelled by": "Bo"}, "n"),
        ({"answer": "", "status": "In progress"}, "?"),
        ({"answer": "", "status": ""}, "?"),
        ({"answer": " "}, "?"),
        ({"answer": "-"}, "?"),
        ({"answer": "n/a"}, "?"),
        ({"answer": "none"}, "a"),
    ],
)
def test_only_a_mark_means_no_answer(row, kind):
    assert kinds(rows({"answer": "eggs"}, row, {"answer": ""})) == f"a{kind}?"


def test_an_annotators_name_may_only_assign_the_work():
    assert kinds(rows({"answer": "eggs", "annotator": "Bo"}, {"answer": "", "annotator": "Bo"})) == "a?"
    assert (
        kinds(rows(*({"answer": answer, "annotator": name} for answer, name in (("eggs", "Bo"), ("", "Cy"), ("", "")))))
        == "a??"
    )


def test_the_only_blank_among_answers_with_offsets_is_no_answer(caplog):
    found, blank = {"answer": "eggs", "start": 10}, {"answer": "", "start": ""}
    assert kinds(rows(found, blank, found)) == "ana"
    assert "[1]: the answer is blank and is read as no answer" in caplog.text
    assert kinds(rows(found, blank, blank)) == "a??"
    assert kinds(rows(found, blank | {"context": "Another passage."})) == "a?"
    assert kinds(rows(found, blank | {"status": "open"})) == "a?"
    assert kinds(rows(found, blank, {"answer": "CANNOTANSWER"})) == "a?n"


def test_training_scoring_and_check_name_the_rows_and_the_remedies(cli, tmp_path):
    (path := tmp_path / "d.csv").write_text(SHEET.format("", ""))
    message = r"d\.csv: line 3, line 4: the answer is blank.*write CANNOTANSWER.*--skip-bad or data\.skip_bad"
    with pytest.raises(QajaxError, match=message):
        load_splits(DataConfig(train=str(path), holdout=None))
    with pytest.raises(QajaxError, match=message):
        read_questions(path).require_labels()
    status, out, error = cli("check", path, "--json")
    assert (status, json.loads(out)["doubts"], "CANNOTANSWER" in error) == (0, {"2": "line 3", "3": "line 4"}, True)


def test_blank_rows_can_be_skipped_asked_and_left_to_a_teacher(tmp_path, caplog):
    (path := tmp_path / "d.csv").write_text(SHEET.format("", ""))
    assert load_splits(DataConfig(train=str(path), holdout=None, skip_bad=True)).train.golds() == {"1": ["eggs"]}
    assert len(questions_in(path.read_bytes(), "d.csv")) == 3
    taught = load_splits(DataConfig(train=str(path), holdout=None), has_teacher=True).train
    assert [each.answers is None for each in taught.questions] == [False, True, True]
    assert "the teacher labels them" in caplog.text


def test_marking_the_blanks_gives_the_hash_that_a_run_stored_when_they_meant_no_answer(tmp_path):
    (path := tmp_path / "d.csv").write_text(SHEET.format("CANNOTANSWER", "CANNOTANSWER"))
    assert (
        read_questions(path).summary()["sha256"] == "406a04d0e7ce48a274955b5ae3f227a4dfe0877a8815ebd3b69e865269ea1448"
    )
