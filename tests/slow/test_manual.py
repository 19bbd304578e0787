"""The manual's examples, as typed, in a folder that has toy versions of the files and models that they name."""

import csv
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import toy
from emulators import BUCKET, point_at, upload
from manual import FIRST_PAGES, ROOT, blocks, commands, follow, furnish

import qajax
from qajax.data.qa.sources import read_questions

pytestmark = pytest.mark.slow

DOCS = ROOT / "docs"
# A quick test follows the first pages. The commands of the others take hours of real data, or several hosts.
LEFT_OUT = [*FIRST_PAGES, *DOCS.glob("results*.md"), DOCS / "train/accelerators.md"]
PAGES = [
    page
    for page in sorted(DOCS.rglob("*.md"))
    if page not in LEFT_OUT and any(kind == "python" or commands(kind, text) for _, kind, text in blocks(page))
]
# These pages' Python goes on from names that the reader is taken to have.
PRELUDES = {
    "reference/data.md": """
import datasets, pandas
reader, frame = qajax.Reader.load(), pandas.read_csv("labels.csv")
dataset = datasets.Dataset.from_pandas(frame)
"""
}
# What the example must have printed, or written into a file, besides running to its end.
PRINTED = {
    "deploy/library.md": ["training 2/2", "reading 0 {}"],
    "experiment/surgery.md": ["seed 1  mean F1  difference"],
}
WRITTEN = {"experiment/plugins.md": {"runs/confident/metrics.jsonl": "loss_spread", "runs/lion/result.json": "f1"}}


def write_table(path, rows, delimiter=","):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


@pytest.fixture
def workspace(tmp_path, monkeypatch, word_recipes, glove_file):
    monkeypatch.chdir(tmp_path)
    furnish(tmp_path)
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
    for name in ("train.tsv", "dev.tsv"):
        rows = [(f"{who} sells {what}.", n % 2) for who in toy.NAMES for n, what in enumerate(toy.THINGS)]
        write_table(name, [("sentence", "label"), *rows], "\t")
    for folder in ("notes", "books"):
        toy.write_corpus(Path(folder), 6)
    for name in ("mill.txt", "notes.md"):
        Path(name).write_text("The mill was built in 1841.")
    Path("letter.rtf").write_text(r"{\rtf1 The mill was built in 1841.}")
    Path("questions.txt").write_text("When was the mill built?\nWho painted it?\n")
    Path("survey.pdf").write_bytes(toy.pdf(["The mill was built in 1841."]))
    history = "git init -q && git -c user.name=Ada -c user.email=ada@example.org commit -q --allow-empty -m Parse"
    subprocess.run(history, shell=True, check=True)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(DOCS).as_posix())
def test_a_pages_examples_run_in_order(page, workspace, run, word_runs, emulator_port, monkeypatch):
    name, text = page.relative_to(DOCS).as_posix(), "".join(text for _, _, text in blocks(page))
    from_other_pages = {*re.findall(r"(?:runs|exports)/[\w-]+", text)} - {*re.findall(r"--out (\S+)", text)}
    for folder in from_other_pages & {"runs/albert", "runs/rate-2e-5", "runs/rate-3e-5"}:
        shutil.copytree(run.folder, folder)
    for folder in from_other_pages & {"runs/docqa", "runs/shared-norm"}:
        shutil.copytree(word_runs("docqa").folder, folder)
    if "exports/albert" in from_other_pages:
        qajax.export(qajax.load(run.folder), "exports/albert")
    for scheme in {*re.findall(r"\b(gs|s3)://", text)}:
        point_at(scheme, emulator_port(scheme), monkeypatch)
        for each in ("train.json", "notes"):
            upload(Path(each), f"{scheme}://{BUCKET}/{each}")
    if name in PRELUDES:
        Path("page.md").write_text(f"```python{PRELUDES[name]}```\n{page.read_text(encoding='utf-8')}", "utf-8")
        page = workspace / "page.md"
    # Offline, Hugging Face's client would refuse even the test's own server.
    printed = follow({page: workspace}, os.environ | {"HF_HUB_OFFLINE": "0" if "InferenceClient" in text else "1"})
    assert [part for part in PRINTED.get(name, []) if part not in printed] == []
    for file, part in WRITTEN.get(name, {}).items():
        assert part in Path(file).read_text()


def test_the_pages_with_expectations_exist():
    assert {DOCS / name for name in PRELUDES | PRINTED | WRITTEN} <= {*PAGES}


def test_the_ablation_script_runs(workspace):
    comparison = runpy.run_path("examples/ablation.py")["main"]()
    assert comparison.variants["reset"].difference.seeds == 3


def test_the_pipeline_pages_python_prints_what_it_shows_with_the_real_model(capsys):
    examples = [text for _, kind, text in blocks(DOCS / "deploy/pipeline.md") if kind == "python"]
    for example in examples:
        exec(example, {})
    first, second = capsys.readouterr().out.splitlines()
    before, after = re.search(r"^# (.*)", examples[0], re.MULTILINE)[1].split("...")
    assert (first[: len(before)], first[-len(after) :]) == (before, after)
    assert second.startswith("Ada Byrne mill ")
