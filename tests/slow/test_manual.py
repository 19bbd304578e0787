"""The manual's commands, as typed, in a folder that has toy versions of the files and models that they name."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest
import toy

import qajax
from qajax.config import flatten
from qajax.data.qa.sources import read_questions

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# The commands of the other two pages take hours of real data, or several hosts.
PAGES = [
    page for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")) if page.stem not in ("results", "accelerators")
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("qajax ")]


def write_table(path, rows, delimiter=","):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


@pytest.fixture
def workspace(tmp_path, monkeypatch, word_recipes, glove_file):
    monkeypatch.chdir(tmp_path)
    data = word_recipes["docqa"].data
    shutil.copy(data.train, "train.json")
    shutil.copy(glove_file, "glove.6B.50d.txt")
    for name in ("dev.json", "dev-v1.1.json", "dev-v2.0.json"):
        shutil.copy(data.eval, name)
    toy.write_squad(Path("held-out.json"), toy.shop_questions(300, first=100))
    for name, source in (("labels.csv", data.train), ("more-labels.csv", data.eval), ("test.csv", data.eval)):
        rows = [(q.text, q.context, "".join(q.golds) or "CANNOTANSWER") for q in read_questions(source).questions]
        write_table(name, [("question", "context", "answer"), *rows])
    write_table("questions.csv", [("question", "context"), *((q.text, q.context) for q in toy.shop_questions(8, 500))])
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("train.tsv", "dev.tsv"):
        rows = [(f"{who} sells {what}.", n % 2) for who in toy.NAMES for n, what in enumerate(toy.THINGS)]
        write_table(name, [("sentence", "label"), *rows], "\t")
    for folder in ("notes", "books"):
        toy.write_corpus(Path(folder), 6)
    for name in ("mill.txt", "notes.md"):
        Path(name).write_text("The mill was built in 1841.")
    Path("questions.txt").write_text("When was the mill built?\nWho painted it?\n")
    Path("survey.pdf").write_bytes(toy.pdf(["The mill was built in 1841."]))


def toy_overrides(name, checkpoint, run):
    short = {"train": {"max_steps": 2, "evaluations": 1}, "data.holdout": 0.2}
    if name == "gpt-pretrain-small":
        return short | {"model.decoder": toy.DECODER, "bpe.merges": 40}
    if name.startswith("gpt"):
        return short
    short |= {"data": {"train": "train.json", "eval": "dev.json"}}
    if name.startswith(("bidaf", "docqa")):
        return short | {"model": {"units": 4, "character_filters": 4}, "data.glove": "glove.6B.50d.txt"}
    if name.startswith("distill"):
        short |= {"distill.teacher": run.folder, "model.depth": 1}
    return short | {
        "model.pretrained": checkpoint,
        "windows": {"max_length": 48, "overlap": 8, "max_question_length": 12},
    }


def at_toy_size(command, checkpoint, run):
    stand_ins = {
        "albert/albert-base-v2": checkpoint,
        "model.pretrained=FacebookAI/xlm-roberta-base": f"model.pretrained={checkpoint}",
        "hf:rajpurkar/squad_v2:validation": "dev.json",
    }
    command = [stand_ins.get(word, word) for word in command]
    if command[0] in ("train", "sweep"):
        typed = {word.partition("=")[0] for word in command}
        overrides = flatten(toy_overrides(command[1], checkpoint, run))
        command += [f"{key}={value}" for key, value in overrides.items() if key not in typed]
    if command[0] == "ask" and "--model" not in command:
        command += ["--model", run.folder]
    return command


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_a_pages_commands_run_in_order(page, workspace, cli, checkpoint, run, word_runs):
    written = {command[command.index("--out") + 1] for command in commands(page) if "--out" in command}
    from_other_pages = {word.rpartition("=")[2] for command in commands(page) for word in command} - written
    for name in from_other_pages & {"runs/albert", "runs/docqa", "runs/shared-norm"}:
        shutil.copytree((run if name == "runs/albert" else word_runs("docqa")).folder, name)
    if "exports/albert" in from_other_pages:
        qajax.export(qajax.load(run.folder), "exports/albert")
    for command in commands(page):
        outcome = cli(*at_toy_size(command, checkpoint, run))
        assert outcome.status == 0, f"{shlex.join(command)}\n{outcome.err}"
    assert [name for name in written if not Path(name).exists()] == []


def test_the_documents_pages_python_runs(workspace, run, monkeypatch, capsys):
    reader = qajax.Reader.load(run.folder)
    monkeypatch.setattr(qajax.Reader, "load", lambda: reader)
    exec("".join(blocks(ROOT / "docs/ask/documents.md", "python")), {})
    assert len(capsys.readouterr().out.splitlines()) == 2


def test_the_ablations_pages_python_runs(recipe, tmp_path, monkeypatch):
    load_config, short = qajax.load_config, qajax.load_config(recipe, {"train.max_steps": 4})
    monkeypatch.setattr(qajax, "load_config", lambda _, overrides: load_config(short, overrides), raising=False)
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(ROOT / "docs/experiment/plugins.md", "python")), {})
    assert "loss_spread" in Path("runs/confident/metrics.jsonl").read_text()
    assert Path("runs/lion/result.json").is_file()


def test_the_pipeline_pages_python_runs(capsys):
    for block in blocks(ROOT / "docs/deploy/pipeline.md", "python"):
        exec(block, {})
    first, second = capsys.readouterr().out.splitlines()
    first = blocks(ROOT / "docs/deploy/pipeline.md", "python")[0]
    before, after = re.search(r"^# (.*)", first, re.MULTILINE)[1].split("...")
    assert (first[: len(before)], first[-len(after) :]) == (before, after)
    assert second.startswith("Ada Byrne mill ")
