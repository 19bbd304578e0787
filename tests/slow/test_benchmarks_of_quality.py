"""The benchmarks that need no PyTorch still run, at toy size."""

import gzip
import json
import runpy
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import toy
from invoices import invoice

import qajax

pytestmark = pytest.mark.slow


def output(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_module(f"benchmarks.quality.{name}", run_name="__main__")
    return capsys.readouterr().out


def test_calibration_and_documents(run, tmp_path, monkeypatch, capsys):
    common = [toy.write_squad(tmp_path / "d.json", toy.shop_questions(200, first=100)), "--model", run.folder]
    table = output("calibration", [*common, "--trials", 3], monkeypatch, capsys).splitlines()
    split_by, precision, found, not_broken = table[2].split()[:4]
    assert (split_by, precision, not_broken) == ("paragraph", "0.8", "3")
    assert int(found) > 0  # A hundred paragraphs are not always enough.
    sizes = ["--questions", 10, "--calibration-questions", 20]
    assert "Calibrated: F1" in output("documents", common + sizes, monkeypatch, capsys)
    for measure, expected in (("speed", "with BM25 alone"), ("gold", "Given the gold paragraph")):
        assert expected in output("documents", [*common, *sizes, "--measure", measure], monkeypatch, capsys)


def test_named_documents(run, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("QAJAX_RANKER")
    reader = qajax.Reader.load(run.folder)
    monkeypatch.setattr(qajax.Reader, "load", lambda: reader)
    monkeypatch.setattr("qajax.retrieval.reranked.is_english", lambda texts: False)  # No ranker is downloaded.
    squad = toy.write_squad(tmp_path / "d.json", toy.shop_questions(20, first=100))
    for layout in ("articles", "paragraphs"):
        table = output("named_documents", [layout, squad, "--penalties", 0], monkeypatch, capsys)
        assert float(table.split()[-1]) > 0
    clauses = {"Parties": [{"text": "ACME, INC."}], "Governing Law": [{"text": "Ohio", "start": 5}]}
    (tmp_path / "c.gz").write_bytes(gzip.compress(json.dumps({"text": "Acme Ohio", "clauses": clauses}).encode()))
    # The toy model cannot read so long a question. These answers are one of each outcome, in the table's order.
    found = [("Ohio", "0", 5), ("Acme", "0", 0), ("Ohio", "1", 5), (None, None, 0)]
    answers = (SimpleNamespace(answer=text, source=source, start=at, end=at + 4) for text, source, at in found)
    monkeypatch.setattr(reader, "ask", lambda question, collection: next(answers))
    table = output("named_documents", ["contracts", tmp_path / "c.gz"], monkeypatch, capsys)
    assert ["".join(row.split()[1:]) for row in table.splitlines()[-4:]] == ["1000", "0100", "0010", "0001"]


def test_fine_tuning_and_its_holdout_rules(run, tmp_path, monkeypatch, capsys):
    squad = toy.write_squad(tmp_path / "squad.json", toy.shop_questions(900, first=100))
    streets = [replace(q, title=f"street {n // 10}") for n, q in enumerate(toy.shop_questions(80, first=1000))]
    policy = toy.write_squad(tmp_path / "policy.json", streets)
    common = ["--out", tmp_path, "--model", run.folder, "--squad-train", squad, "--policy", policy]
    for job in ("squad", "policy"):
        table = output("finetune", [job, *common, "--squad-dev", squad, "--seeds", 0], monkeypatch, capsys)
        assert [line.split()[0] for line in table.strip().splitlines()] == ["step", "start", "seed"]
    assert "best on the holdout" in output("holdout_rules", [*common, "--trials", 2], monkeypatch, capsys)


def test_ensembles(run, word_runs, held_out, monkeypatch, capsys):
    arguments = [held_out, "--models", run.folder, word_runs("bidaf").folder, "--questions", 40]
    assert output("ensembles", arguments, monkeypatch, capsys).splitlines()[-1].startswith("ensemble")


def test_tables(run, tmp_path, monkeypatch, capsys):
    (tmp_path / "fields.csv").write_text("name,question\nTotal,total?")
    for split, numbers in (("train", range(8)), ("test", range(100, 103))):
        lines = (
            json.dumps({"name": str(number), "text": text, "clauses": {"Total": [{"text": quotes["Total"][0]}]}})
            for number in numbers
            for text, quotes in [invoice(number)]
        )
        (tmp_path / f"{split}.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    (tmp_path / "pdf").mkdir()
    (tmp_path / "pdf/100.pdf").write_bytes(toy.pdf(invoice(100)[0].split("\n\n")))
    common = [tmp_path, tmp_path / "work", "--labelled", 0, 8, "--model", run.folder]
    table = output("tables", [*common, "--plot", tmp_path / "curve.svg"], monkeypatch, capsys)
    assert table.splitlines()[-1].split()[:2] == ["8", "100.0"]
    assert "Clause F1" in (tmp_path / "curve.svg").read_text()
    assert output("tables", [*common, "--pdf"], monkeypatch, capsys).splitlines()[-2].split()[:4] == [
        "8",
        "pdf",
        "1",
        "100.0",
    ]
    assert "8 labelled" in output("tables", [*common, "--speed", 2], monkeypatch, capsys)


def test_review_order(run, tmp_path, monkeypatch, capsys):
    (tmp_path / "fields.csv").write_text("name,question\nTotal,total?")
    lines = (
        json.dumps({"name": str(number), "text": text, "clauses": {"Total": [{"text": quotes["Total"][0]}]}})
        for number in range(10)
        for text, quotes in [invoice(number)]
    )
    (tmp_path / "train.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    sizes = ["--skip", 2, "--contracts", 8, "--learn-every", 4, "--seeds", 0, 1]
    arguments = [tmp_path, tmp_path / "work", *sizes, "--model", run.folder, "--plot", tmp_path / "curve.svg"]
    table = output("review_order", arguments, monkeypatch, capsys)
    rows = [line.split() for line in table.split("\n\n")[0].splitlines()[1:]]
    assert [row[0] for row in rows] == ["ours", "no-learning", "cells", "cells", "rows"]
    assert {row[-1] for row in rows} == {"100.0"}  # Every cell is reviewed by then.
    assert "Random cells" in (tmp_path / "curve.svg").read_text()
    monkeypatch.setattr(qajax, "learn", None)  # A second run finds all that was learned in the work folder.
    assert output("review_order", arguments, monkeypatch, capsys) == table


def test_policy_tables(run, tmp_path, monkeypatch, capsys):
    policies = []
    for number in range(10):
        text, quotes = invoice(number)
        answer = {"text": quotes["Total"][0], "answer_start": text.index(quotes["Total"][0])}
        asked = {"id": str(number), "question": "total?" if number % 3 else "sum?", "answers": [answer]}
        paragraph = {"context": text, "qas": [asked | {"type": f"Bill|||Total|||{number}"}]}
        policies.append({"title": str(number), "paragraphs": [paragraph]})
    (tmp_path / "d.json").write_text(json.dumps({"data": policies}))
    table = output("policy_tables", [tmp_path / "d.json", "--model", run.folder], monkeypatch, capsys)
    _, _, documents, _, learned, _ = table.splitlines()[1].split()
    assert (documents, learned) == ("10", "100.0")
