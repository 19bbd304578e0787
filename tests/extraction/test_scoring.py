import json
import os
import random
import runpy
from pathlib import Path

import pytest

from qajax.documents.document import Document
from qajax.errors import QajaxError
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import Field
from qajax.extraction.labelled import Labelled
from qajax.extraction.scoring import score_cells, score_table
from qajax.extraction.tables import write_table

FIELDS = [Field("Seller", "Who sells?"), Field("Fees", "What are the fees?")]
TEXTS = {
    "a.txt": "Sold by Acme Ltd and Bolt Inc. Late fees are ten pounds a day. Pay ACME LTD.",
    "b.txt": "Sold by Crane. Thank you.",
    "c.txt": "Sold by Dray.",
}
LABELS = """document,field,quote
a.txt,Seller,Acme Ltd
a.txt,Seller,Bolt Inc
a.txt,Fees,Late fees are ten pounds a day.
b.txt,Seller,Crane
b.txt,Fees,
c.txt,Seller,Dray
"""


def value(text, quote, confidence=0.905):
    return Value(quote, text.index(quote), text.index(quote) + len(quote), None, confidence)


@pytest.fixture
def cells(tmp_path):
    for name, text in {**TEXTS, "labels.csv": LABELS}.items():
        (tmp_path / name).write_text(text)
    a, b = ({"source": str(tmp_path / name)} for name in ("a.txt", "b.txt"))
    wrong, next_best = value(TEXTS["b.txt"], "Thank you", 0.605), value(TEXTS["b.txt"], "Crane", 0.305)
    return [
        Cell(**a, field="Seller", status="found", values=(value(TEXTS["a.txt"], "ACME LTD"),), needs_review=False),
        Cell(**a, field="Fees", status="found", values=(value(TEXTS["a.txt"], "ten pounds"),)),
        Cell(**b, field="Seller", status="found", values=(wrong,), candidates=(next_best,), needs_review=False),
        Cell(**b, field="Fees", status="absent", needs_review=False),
    ]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx"])
def test_a_table_gets_the_scores_worked_by_hand(cells, tmp_path, cli, suffix):
    write_table(cells, FIELDS, table := tmp_path / f"table{suffix}")
    scores = json.loads(cli("score", tmp_path / "labels.csv", table.rename(tmp_path / "table"), "--json").out)
    by_field = scores.pop("fields")
    assert scores == pytest.approx(
        {
            "documents": 3,
            "cells": 5,
            "cell_precision": 200 / 3,
            "cell_recall": 50,
            "cell_f1": 400 / 7,
            "clause_f1": 25,
            "no_review_share": 60,
            "no_review_precision": 200 / 3,
            "aupr": 20,
            "precision_at_80_recall": 0,
            "missing_documents": 1,
            "missing_cells": 1,
            "unreadable_cells": 0,
            "reviewed_cells": 0,
            "corrected_cells": 0,
        }
    )
    assert [(name, each["cell_f1"]) for name, each in by_field.items()] == [("Seller", 40), ("Fees", 100)]


def test_the_printed_table_says_what_is_lacking_and_what_was_corrected(cells, tmp_path, cli):
    write_table(cells, FIELDS, table := tmp_path / "table.jsonl")
    lines = [json.loads(line) for line in table.read_text().splitlines()]
    lines[2]["values"] = [{"text": "crane"}]
    table.write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "fields.csv").write_text("name,question\nSeller,Who sells?\n")
    printed = cli("score", tmp_path / "labels.csv", table, "--fields", tmp_path / "fields.csv").out.splitlines()
    assert [line.split()[:5] for line in printed[2:4]] == [
        [name, "3", "100.0", "66.7", "80.0"] for name in ("Seller", "all")
    ]
    assert printed[4] == "Labelled documents that the table lacks: 1."
    assert printed[-1] == "Cells that a person has corrected, which are scored as corrected: 1."
    assert cli("score", tmp_path / "labels.csv", table, "--threshold", 0).status == 2
    assert "The labels come first" in cli("score", table, tmp_path / "labels.csv").err


@pytest.mark.parametrize("title", ["a", "a.txt", None])
def test_a_data_sets_document_is_known_by_its_title_or_its_text(cells, tmp_path, title):
    write_table(cells, FIELDS, table := tmp_path / "table.jsonl")
    context = TEXTS["a.txt"].replace(" ", "   ") + (" More." if title else "")
    scores = score_table([{"title": title, "context": context, "question": "Who sells?", "answer": "Acme Ltd"}], table)
    assert (scores["cells"], scores["cell_f1"]) == (1, 100)


def test_another_file_of_the_same_name_is_another_document(cells, tmp_path):
    write_table(cells, FIELDS, table := tmp_path / "table.jsonl")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.txt").write_text("Sold by Acme Ltd.")
    with pytest.raises(QajaxError, match="has none of the cells"):
        score_table([{"path": tmp_path / "other/a.txt", "field": "Seller", "quote": "Acme Ltd"}], table)


def test_a_bare_yes_is_scored_for_presence_alone():
    text = TEXTS["a.txt"]
    cell = Cell(source=None, field="Fees", status="found", values=(value(text, "fees"),))
    scores = score_cells([Labelled(Document(text), {"Fees": ((0, len(text)),)})], [{"Fees": cell}], FIELDS)
    assert (scores["cell_f1"], scores["clause_f1"], scores["aupr"]) == (100, None, None)


def test_scores_equal_those_of_the_reference_scorer(tmp_path):
    folder = Path(os.environ.get("QAJAX_DATA", "")) / "cuad"
    if not (folder / "cells.py").exists():
        pytest.skip("needs cuad/cells.py and cuad/train.jsonl.gz under QAJAX_DATA")
    reference, rng = runpy.run_path(str(folder / "cells.py")), random.Random(0)
    contracts, labels, cells, quotes = reference["load"](folder / "train.jsonl.gz")[:15], [], [], {}
    for number, contract in enumerate(contracts):
        (path := tmp_path / f"{number}.txt").write_text(text := contract["text"], encoding="utf-8", newline="")
        for field in reference["FIELDS"]:
            clauses = contract["clauses"][field]
            labels += [{"path": path, "field": field, "quote": each["text"]} for each in clauses or [{"text": ""}]]
            # Each quote is a clause whose edges have been moved, or else some other stretch.
            spans = [(each["start"], len(each["text"])) for each in clauses] + [(rng.randrange(len(text) // 2), 80)]
            spans = [(max(start + rng.randint(-size, size) // 2, 0), size) for start, size in spans]
            spans = rng.sample(
                [(start, min(start + size, len(text))) for start, size in spans], rng.randint(0, len(spans))
            )
            quotes[contract["name"], field] = spans = [span for span in spans if text[slice(*span)].strip()]
            values = tuple(Value(text[start:end], start, end, None, 0.5) for start, end in spans)
            cells.append(Cell(source=str(path), field=field, status="found" if values else "absent", values=values))
    write_table(cells, reference["FIELDS"], tmp_path / "table.jsonl")
    scores, expected = score_table(labels, tmp_path / "table.jsonl"), reference["score"](contracts, quotes)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert 20 < expected["cell_f1"] < 80
