"""An interrupted `qajax ask --questions` loses no answer, and goes on only with the same inputs."""

import csv
import json
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import jax
import pytest

import qajax
from qajax.cli.answer_files import AnswerFile

QUESTIONS = ["What does Flo sell?", "Why does Flo sell?", "What does Ada sell?", "What does Flo sell \u00e9?"]
UNFINISHED = Path("docs/.a.jsonl.unfinished")


@pytest.fixture
def command(run, tmp_path, monkeypatch):
    """The answers go into the folder of documents, where they could be taken for one."""
    monkeypatch.chdir(tmp_path)
    Path("docs").mkdir()
    Path("docs/a.txt").write_text("Shop 12 is open. Flo sells drums.")
    Path("docs/b.txt").write_text("Shop 3 is open. Ada sells boats.")
    Path("q.txt").write_text("\n".join(QUESTIONS), encoding="utf-8")
    return "ask", "--questions", "q.txt", "docs", "--model", run.folder


@pytest.fixture
def stopping(cli, monkeypatch):
    """Runs a command, and calls `stop` once it has `count` new answers."""
    ask_each = qajax.Reader.ask_each

    def call(count, *arguments, stop=lambda: signal.raise_signal(signal.SIGINT)):
        def interrupted(*given, **options):
            yield from islice(answers := ask_each(*given, **options), count)
            stop()
            yield from answers

        with monkeypatch.context() as patch:
            patch.setattr(qajax.Reader, "ask_each", interrupted)
            return cli(*arguments)

    return call


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_a_resumed_command_writes_what_an_unbroken_one_does(cli, stopping, command, name):
    out, unfinished = Path("docs", name), Path(f"docs/.{name}.unfinished")
    assert cli(*command, "--top-k", 2, "--out", name).status == 0
    arguments = *command, "--top-k", 2, "--out", out
    stopped = stopping(1, *arguments)
    assert (stopped.status, out.exists()) == (130, False)
    assert f"1 of 4 answers, which are in {unfinished}" in stopped.err
    stopped = stopping(2, *arguments, stop=lambda: signal.raise_signal(signal.SIGTERM))
    assert (stopped.status, "3 of 4 answers" in stopped.err) == (143, True)

    unfinished.write_bytes(unfinished.read_bytes()[:-20])
    assert "3 of 4 answers" in stopping(1, *arguments).err
    assert "Going on after the 3 answers" in cli(*arguments, unfinished).err
    assert out.read_bytes() == Path(name).read_bytes()
    assert sorted(path.name for path in Path("docs").iterdir()) == sorted([name, "a.txt", "b.txt"])


def test_answers_for_each_document_resume_in_the_middle_of_one(cli, stopping, command):
    Path("docs/0.pdf").write_bytes(b"%PDF-1.4 cut short")
    assert cli(*command, "--per-document", "--out", "whole.csv").status == 0
    arguments = *command, "--out", "resumed.csv"
    assert "5 of 12 answers" in stopping(5, *arguments, "--per-document").err
    assert "--per-document was given and is now not given" in cli(*arguments).err
    assert "Going on after the 5 answers" in cli(*arguments, "--per-document").err
    assert Path("resumed.csv").read_bytes() == Path("whole.csv").read_bytes()
    rows = csv.DictReader(Path("whole.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(row["source"], row["question"], "PDF" in row["skipped"]) for row in rows] == [
        (f"docs/{name}", question, name == "0.pdf") for name in ("a.txt", "b.txt", "0.pdf") for question in QUESTIONS
    ]


def test_each_documents_answer_is_printed_under_its_name(cli, command):
    options = *command[3:], "--per-document"
    assert cli("ask", QUESTIONS[0], *options).out.startswith("docs/a.txt:\ndrums\n")
    declined = "docs/b.txt: 2. Why does Flo sell?\nThe document does not answer this.\n"
    assert declined in cli(*command, "--per-document").out
    answers = json.loads(cli("ask", QUESTIONS[1], *options, "--json").out)["answers"]
    assert [(each["source"], each["answer"]) for each in answers] == [("docs/a.txt", None), ("docs/b.txt", None)]


def test_answers_from_before_an_option_existed_still_resume(cli, stopping, command):
    stopping(2, *command, "--out", "docs/a.jsonl")
    before, after = UNFINISHED.read_text().split(', "--per-document": "not given"')
    UNFINISHED.write_text(before + after)
    assert "Going on after the 2 answers" in cli(*command, "--out", "docs/a.jsonl").err


def test_a_killed_command_leaves_its_answers_and_no_lock(cli, command):
    script = """
import os, signal, sys, qajax.cli
ask_each = qajax.Reader.ask_each
def killed(*given, **options):
    yield next(ask_each(*given, **options))
    os.kill(os.getpid(), signal.SIGKILL)
qajax.Reader.ask_each = killed
qajax.cli.main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", script, *command, "--out", "docs/a.jsonl"]).returncode == -9
    resumed = cli(*command, "--out", "docs/a.jsonl", "--json")
    assert "Going on after the 1 answers" in resumed.err
    assert [row["question"] for row in json.loads(resumed.out)["answers"]] == QUESTIONS


def test_answers_of_another_origin_are_never_mixed_in(cli, stopping, command, run, ranker_folder):
    arguments, model = (*command, "--out", "docs/a.jsonl"), qajax.load(run.folder)
    stopping(2, *arguments)
    kept = UNFINISHED.read_bytes()

    def refusal(*more):
        outcome = cli(*arguments, *more)
        assert (outcome.status, "--overwrite" in outcome.err, UNFINISHED.read_bytes()) == (2, True, kept)
        return outcome.err.split(", but ")[1].split(". Undo")[0]

    assert refusal("--passages", 1) == "--passages was not given and is now 1"
    assert refusal("--top-k", 2, "--threshold", "inf").count(" is now ") == 2
    assert refusal("--ranker", ranker_folder) == "the ranker changed"
    assert refusal("--with", run.folder) == "the model changed"
    for number, other in enumerate([{"threshold": 3.0}, {"params": jax.tree.map(lambda x: x * 1.01, model.params)}]):
        assert refusal("--model", qajax.export(replace(model, **other), f"other{number}")) == "the model changed"
    Path("docs/b.txt").write_text("Shop 3 is open. Ada sells coins.")
    Path("docs/c.bin").write_bytes(b"\0\1\2\3\4")
    assert refusal() == "the documents changed (docs/b.txt, docs/c.bin)"
    Path("q.txt").write_text("\n".join(QUESTIONS[:3]))
    assert refusal().startswith("the questions changed; the documents")

    assert "Going on" not in cli(*arguments, "--overwrite").err
    assert len(Path("docs/a.jsonl").read_text().splitlines()) == 3


def test_a_finished_file_stays_until_its_replacement_is_whole(cli, stopping, command):
    arguments = *command, "--out", "docs/a.jsonl"
    Path("docs/a.jsonl").write_text("mine")
    assert "already exists" in cli(*arguments).err
    stopping(2, *arguments, "--overwrite")
    assert ("already exists" in cli(*arguments).err, Path("docs/a.jsonl").read_text()) == (True, "mine")
    assert "Going on after the 2 answers" in cli(*arguments, "--overwrite").err


def test_a_file_that_is_not_ours_is_kept(cli, stopping, command):
    arguments = *command, "--out", "docs/a.jsonl"
    UNFINISHED.write_text("mine\n")
    assert ("--overwrite" in cli(*arguments).err, UNFINISHED.read_text()) == (True, "mine\n")
    UNFINISHED.unlink()
    outcome = stopping(1, *arguments, stop=lambda: Path("docs/a.jsonl").write_text("written meanwhile"))
    assert (outcome.status, Path("docs/a.jsonl").read_text()) == (2, "written meanwhile")
    assert "4 of 4 answers" in outcome.err


def test_two_commands_do_not_write_one_file(cli, command):
    with AnswerFile(Path("docs/a.jsonl").absolute()).locked():
        outcome = cli(*command, "--out", "docs/a.jsonl", "--overwrite")
    assert (outcome.status, "another command is writing" in outcome.err, UNFINISHED.exists()) == (2, True, False)


def test_without_a_file_each_answer_is_printed_as_it_comes(cli, stopping, command, capsys):
    printed = []
    stopping(1, *command, stop=lambda: printed.append(capsys.readouterr().out))
    assert printed[0].startswith("1. What does Flo sell?\n")
    assert cli(*command).out.startswith(f"{printed[0]}\n2. Why")

    whole = json.loads(cli(*command, "--json").out)
    assert ([*whole], len(whole["answers"])) == (["answers"], 4)
    assert json.loads(stopping(2, *command, "--json").out) == {"answers": whole["answers"][:2], "unfinished": True}
