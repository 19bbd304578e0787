"""Label and prediction files as users bring them, through the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "cases"


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("sentinel.csv", [1, 2, 0]),
        ("unannotated.csv", [1, 0, 1]),
        ("label_studio.json", [1, 1, 0]),
        ("label_studio_emoji.json", [3, 1, 0]),
        ("prodigy.jsonl", [2, 1, 2]),
        ("doccano.jsonl", [6, 0, 0]),
        ("argilla.json", [2, 1, 1]),
        ("dpr.json", [1, 0, 0]),
        ("query_text.json", [1, 0, 0]),
        ("markdown_table.csv", [1, 0, 0]),
        ("document_text.csv", [0, 0, 1]),
        ("one_bad_gold.json", [2, 0, 0]),
    ],
)
def test_check_counts_each_kind_of_question_and_writes_the_same(cli, tmp_path, file, counts):
    for arguments in ((CASES / file, "--write", tmp_path / "clean.json"), (tmp_path / "clean.json",)):
        status, out, _ = cli("check", *arguments, "--json")
        assert (status, [json.loads(out)[kind] for kind in ("answerable", "unanswerable", "unlabelled")]) == (0, counts)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("answerable.csv", 'line 3: "answerable" is false'),
        ("inside_number.csv", "line 2: the answer '500' occurs only"),
    ],
)
def test_check_refuses_a_label_that_would_teach_something_wrong(cli, file, cause):
    status, _, error = cli("check", CASES / file, "--json")
    assert (status, cause in error) == (2, True)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("sentinel.csv", {"f1": 100, "total": 3}),
        ("one_bad_gold.json", {"f1": 50, "total": 2}),
        ("prediction_list.json", {"f1": 100, "total": 1}),
        ("unspaced.json", {"f1": 0, "total": 1, "character_f1": 600 / 7}),
    ],
)
def test_scores(cli, file, expected):
    figures = json.loads(cli("score", CASES / file, (CASES / file).with_suffix(".pred.json"), "--json").out)
    assert {key: figures[key] for key in expected} == pytest.approx(expected)


@pytest.fixture
def score(cli, tmp_path):
    def call(predictions, *options):
        (tmp_path / "p").write_text(predictions)
        return cli("score", CASES / "sentinel.csv", tmp_path / "p", "--json", *options)

    return call


ROWS = [
    {"id": n, "prediction_text": text, "no_answer_probability": n / 4}
    for n, text in ((1, "two minutes"), (2, ""), (3, ""))
]


@pytest.mark.parametrize(
    "predictions",
    [
        '{"1": "two minutes", "2": "ANSWERNOTFOUND", "3": " CANNOTANSWER"}',
        json.dumps(ROWS),
        "\n".join(map(json.dumps, ROWS)),
        "ID,Prediction\n1,two minutes\n2,\n3,\n",
    ],
    ids=["sentinels", "list", "lines", "table"],
)
def test_predictions_score_the_same_however_they_are_saved(score, predictions):
    assert json.loads(score(predictions).out)["f1"] == 100


def test_a_list_of_predictions_can_give_its_own_no_answer_scores(score, tmp_path):
    assert json.loads(score(json.dumps(ROWS), "--na-probs", tmp_path / "p").out)["best_f1_thresh"] == 0.25


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [
        (json.dumps([*ROWS, ROWS[0]]), "[3] (id '1'): duplicate id: [0]"),
        (json.dumps([*ROWS, {"id": 4}]), '[3]: expected an object with "id" and "prediction_text"'),
        ('```json\n{"1": ""}\n```', "line 1, column 1: not valid JSON: a Markdown code fence"),
    ],
)
def test_faulty_predictions_are_named(score, predictions, cause):
    status, _, error = score(predictions)
    assert (status, cause in error) == (2, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            'Here it is:\n\n```json\n[{"question": "Q?"}]\n```\n',
            "line 3, column 1: not valid JSON: a Markdown code fence",
        ),
        ('[{"question": "Q?"}]\n```\n', "line 2, column 1: not valid JSON: a Markdown code fence"),
        ('// labels\n// v2\n{"data": []}', "line 1, column 1: not valid JSON: JSON allows no comments"),
        ('/* my\nlabels */ {"data": []}', "JSON allows no comments"),
        ('# labels\n{"question": "Q?"}\n{"question": "R?"}\n', "JSON allows no comments"),
        ('{\n  "data": [] // none yet\n}', "line 2, column 14: not valid JSON: JSON allows no comments"),
    ],
)
def test_what_surrounds_json_is_named(cli, tmp_path, content, cause):
    (tmp_path / "d.json").write_text(content)
    assert cause in cli("check", tmp_path / "d.json").err


@pytest.mark.parametrize("field", ["id", "answer", "answer_start", "answerable"])
@pytest.mark.parametrize("value", ["word " * 5000, [["word"] * 50] * 50], ids=["text", "list"])
def test_a_long_value_is_shortened(cli, tmp_path, field, value):
    row = {"question": "Q?", "context": "c", "answer": "x", field: value}
    (tmp_path / "d.json").write_text(json.dumps([row]))
    status, _, error = cli("check", tmp_path / "d.json")
    assert (status, len(error) - len(str(tmp_path)) < 350) == (2, True)


def test_a_document_in_place_of_a_path_is_shortened(cli):
    status, _, error = cli("check", "word " * 5000)
    assert (status, len(error) < 400) == (2, True)


def test_output_survives_an_encoding_that_lacks_its_characters(tmp_path):
    (tmp_path / "d.csv").write_text("id,question,context,answer\n桥,Q?,a b,a\n山,Q?,a b,石\n", encoding="utf-8")
    command = [sys.executable, "-m", "qajax", "check", tmp_path / "d.csv", "--skip-bad"]
    finished = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (finished.returncode, rb"\u6865" in finished.stdout, rb"\u77f3" in finished.stderr) == (0, True, True)
