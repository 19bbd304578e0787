import json
import subprocess
import sys
from dataclasses import replace

import pytest
import toy

from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.sources import read_questions

FILLER = "Shop is open. " * 30


def test_check_counts_repairs_and_writes_a_clean_file(cli, tmp_path):
    (tmp_path / "d.csv").write_text("id;question;context;answer;start\nq1;When?;In 1841.;1841;4\nq2;Who?;In 1841.;;\n")
    report = json.loads(cli("check", tmp_path / "d.csv", "--write", tmp_path / "d.json", "--json").out)
    assert (report["questions"], report["unanswerable"], report["repairs"]) == (2, 1, {"offset shifted": ["q1"]})
    assert read_questions(tmp_path / "d.json").questions[0].answers == (Gold("1841", 3),)
    assert "Repaired: 0" in cli("check", tmp_path / "d.json").out
    assert "named twice" in cli("check", tmp_path / "d.json", "--write", tmp_path / "d.json", "--overwrite").err


def test_check_lists_every_fault_and_writes_nothing(cli, tmp_path):
    ghosts = [Question(f"ghost-{number}", "Who?", "Ada.", (Gold("Bo", 0),)) for number in range(80)]
    arguments = "check", toy.write_squad(tmp_path / "d.json", toy.shop_questions(1) + ghosts), "--write", tmp_path / "w"
    status, _, error = cli(*arguments)
    assert (status, error.count("does not occur"), (tmp_path / "w").exists()) == (2, 80, False)
    assert "Skipped: 80" in cli(*arguments, "--skip-bad").out


def test_a_split_by_document_shares_no_context(cli, held_out, tmp_path):
    assert cli("check", held_out, "--split", 0.25, "--out", tmp_path).status == 0
    output = cli(
        "check", tmp_path / "holdout.json", "--against", tmp_path / "train.json", "--against", held_out, "--json"
    )
    report = json.loads(output.out)
    assert (report["documents"], [other["contexts"] for other in report["shared"]]) == (30, [0, 30])


def test_even_two_documents_are_split_whole(cli, tmp_path):
    questions = [replace(question, title=f"street {n % 4 // 2}") for n, question in enumerate(toy.shop_questions(8))]
    cli("check", toy.write_squad(tmp_path / "d.json", questions), "--split", 0.2, "--out", tmp_path)
    parts = [read_questions(tmp_path / name).questions for name in ("train.json", "holdout.json")]
    assert sorted([question.title for question in part] for part in parts) == [["street 0"] * 8, ["street 1"] * 8]


@pytest.mark.parametrize("kind", ["run", "checkpoint"])
def test_check_finds_what_a_model_would_lose_without_loading_jax(run, checkpoint, tmp_path, kind):
    questions = [
        Question("long", "What?", FILLER, (Gold(FILLER.strip(), 0),)),
        Question("part", "What?", "Bo sells boats.", (Gold("oat", 10),)),
        Question("wordy", "why " * 50, "Bo sells boats.", (Gold("boats", 9),)),
    ]
    arguments = toy.write_squad(tmp_path / "d.json", questions), "--model", run.folder if kind == "run" else checkpoint
    command = [sys.executable, "-X", "importtime", "-m", "qajax", "check", *arguments, "--json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert list(json.loads(finished.stdout)["losses"].values()) == [["long"], ["part"], ["wordy"]]
    assert "jax" not in {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
