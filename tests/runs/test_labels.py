"""Training on labels of whole documents."""

import csv
import json

import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.data.splits import DataConfig
from qajax.runs.labels import labelled_questions, read_source
from qajax.runs.run import prepare
from qajax.runs.start import load_data

FILLER = "Shop is open. " * 200


def write(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return str(path)


@pytest.fixture
def fields(tmp_path):
    rows = ("goods", "What does Ada sell?", ""), ("why", "Why?", ""), ("open", "Is shop open?", "presence")
    return write(tmp_path / "fields.csv", ("name", "question", "type"), *rows)


@pytest.fixture
def labels(tmp_path):
    rows = []
    for thing in toy.THINGS[:4]:
        (tmp_path / f"{thing}.txt").write_text(f"{FILLER}Ada sells {thing}. {FILLER}Ada sells flags.")
        rows += [(f"{thing}.txt", *cell) for cell in (("goods", thing), ("goods", "flags"), ("why", "absent"))]
    return write(tmp_path / "labels.csv", ("document", "field", "quote"), *rows)


@pytest.fixture
def finetune(recipe, run, labels, fields):
    overrides = {"model.pretrained": run.folder, "data.train": labels, "data.fields": fields}
    return qajax.load_config("finetune", overrides | {"train.precision": "float32"})


@pytest.mark.slow
def test_a_run_says_what_it_will_do_and_does_not_resume_on_other_labels_or_texts(finetune, tmp_path, caplog):
    with caplog.at_level("INFO", "qajax"):
        trained = qajax.train(finetune, tmp_path / "run")
    counts, steps = trained.result["batches"]["documents"], trained.result["steps"]
    assert 6 <= counts["with_answer"] == counts["without_answer"] < counts["left_out"] / 10
    assert trained.result["batches"]["negatives"] == 0
    assert [trained.result["data"][split]["questions"] for split in ("train", "holdout")] == [6, 2]
    said = [f"{counts['left_out']} others are left out", f"for {steps} steps", "2 scorings of", "Step 0: holdout"]
    assert sorted(said, key=caplog.text.index) == said

    for name, old, new in (
        ("labels.csv", "goods,flags", "goods,sells flags"),
        ("boats.txt", "flags.", "flags!"),
        ("fields.csv", "Why?", "Why sell?"),
    ):
        before = (tmp_path / name).read_text()
        (tmp_path / name).write_text(before.replace(old, new))
        with pytest.raises(QajaxError, match="has changed since the run"):
            prepare(finetune, trained.folder, None, overwrite=False)
        (tmp_path / name).write_text(before)
    assert prepare(finetune, trained.folder, None, overwrite=False).summary["steps"] == steps


def test_what_check_writes_trains_alike_without_fields(finetune, labels, fields, cli, tmp_path):
    checked = cli("check", labels, "--fields", fields, "--write", tmp_path / "squad.json")
    assert "8 questions (4 answerable, 4 unanswerable) on 4 paragraphs from 4 documents" in checked.out
    as_squad = qajax.load_config(finetune, {"data.train": tmp_path / "squad.json", "data.fields": None})
    first, second = (prepare(each, None, None, overwrite=False).task for each in (finetune, as_squad))
    assert first.batch(0).token_ids.tolist() == second.batch(0).token_ids.tolist()


def test_only_the_reviewed_cells_of_a_table_are_trained_on(labels, fields, run, tmp_path):
    (tmp_path / "short.txt").write_text("Ada sells eggs.")
    qajax.extract(fields, tmp_path / "short.txt", model=run.folder, out=(table := tmp_path / "table.jsonl"))
    cells = [json.loads(line) for line in table.read_text().splitlines()]
    cells[0] |= {"status": "found", "values": [{"text": "eggs"}], "reviewed": True}
    table.write_text("".join(f"{json.dumps(cell)}\n" for cell in cells))
    (question,) = read_source(DataConfig(fields=fields), str(table), True).questions
    assert (question.text, question.answers) == ("What does Ada sell?", (("eggs", 10),))
    with pytest.raises(QajaxError, match=r"Add data\.fields=FILE"):
        read_source(DataConfig(), str(table), True)


@pytest.mark.parametrize("header", [("document", "field", "quote"), ("document", "question", "answer")])
@pytest.mark.parametrize("for_training", [True, False])
def test_labels_without_their_fields_say_what_to_add(header, for_training, cli, tmp_path):
    (tmp_path / "a.txt").write_text("Ada sells eggs.")
    source = write(tmp_path / "rows.csv", header, ("a.txt", "What does Ada sell?", "eggs"))
    with pytest.raises(QajaxError, match=r"Add data\.fields=FILE"):
        read_source(DataConfig(), source, for_training)
    assert "Add --fields FILE" in cli("check", source).err


def test_the_scored_sets_are_labels_too_or_a_data_set_of_other_questions(finetune, labels, tmp_path):
    config = qajax.load_config(finetune, {"data.holdout": labels, "data.eval": "sample:dev"})
    train, holdout, evaluation = load_data(config)[1]
    assert (holdout.questions, len(evaluation.questions)) == (train.questions, 96)


def test_a_field_with_no_quote_is_not_taught_as_always_absent(labels, fields, tmp_path, caplog):
    rows = [("document", "field", "quote"), ("boats.txt", "open", "yes"), ("coins.txt", "open", "no")]
    with pytest.raises(QajaxError, match="a reader learns from quotes"):
        labelled_questions(write(tmp_path / "rows.csv", *rows), fields, False)
    data = labelled_questions(write(tmp_path / "rows.csv", *rows, ("boats.txt", "goods", "boats")), fields, False)
    assert [question.golds for question in data.questions] == [["boats"]]
    assert "no quote at all" in caplog.text


def test_a_field_is_never_taught_as_absent_from_a_document_that_lacks_its_label(finetune, tmp_path):
    for thing in toy.THINGS:
        (tmp_path / f"{thing}.txt").write_text(f"Ada sells {thing}.")
    rows = [(f"{thing}.txt", "goods" if n % 2 else "why", thing) for n, thing in enumerate(toy.THINGS)]
    source = write(tmp_path / "rows.csv", ("document", "field", "quote"), *rows)
    plan = prepare(qajax.load_config(finetune, {"data.train": source, "data.holdout": None}), None, None, False)
    negatives = [each.context for each in plan.task._sampler.windows.questions if each.is_unanswerable]
    assert negatives
    assert not any(context.startswith("Ada sells") for context in negatives)
