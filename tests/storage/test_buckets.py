"""Runs, studies, exports, data and documents in emulated buckets. `slow/test_buckets.py` has real processes."""

import json
import shutil
from pathlib import Path

import pytest
import toy
from emulators import upload
from processes import assert_identical
from stand_in import FIELDS, StandIn, rows_in, type_in, write_documents

import qajax
from qajax import QajaxError
from qajax.checkpoint import Checkpoints, CheckpointWriter
from qajax.data.corpus.sources import open_corpus
from qajax.data.tokenizers.glove import read_glove
from qajax.errors import StoreError
from qajax.extraction.labels import read_labels
from qajax.extraction.scoring import score_table
from qajax.files.buckets import client, copies, records
from qajax.files.reading import cache_folder
from qajax.files.store import open_store
from qajax.params import fingerprint
from qajax.tasks.span_qa.task import SpanTask

pytestmark = pytest.mark.parametrize("scheme", ["gs"])  # Only `files/test_buckets.py` depends on the service.


def test_a_run_resumes_from_an_empty_disk_past_a_damaged_checkpoint(bucket, run, recipe, monkeypatch, caplog):
    batch, recipe = SpanTask.batch, qajax.load_config(recipe, {"train.checkpoint_every": 50})
    with monkeypatch.context() as patch:
        patch.setattr(SpanTask, "batch", lambda task, step: 1 / 0 if step == 60 else batch(task, step))
        with pytest.raises(ZeroDivisionError):
            qajax.train(recipe, bucket)
    assert not copies.path_of(bucket).exists()

    before = client.find(bucket)
    with pytest.raises(QajaxError, match="holds a run with another recipe"):
        qajax.train(qajax.load_config(recipe, {"seed": 1}), bucket)
    assert client.find(bucket) == before  # It made no claim, which would have stopped a healthy run.

    client.delete(records.latest(bucket).files["checkpoints/50/record/metadata"].url)
    with caplog.at_level("INFO", "qajax"):
        resumed = qajax.train(recipe, bucket)
    assert f"{bucket}/checkpoints/50: is damaged" in caplog.text
    assert "Resuming from step 40" in caplog.text
    assert (resumed.folder, json.loads(client.read(f"{bucket}/result.json"))) == (bucket, resumed.result)
    assert_identical(bucket, run.folder)
    assert b"<html" in client.read(qajax.report(bucket))
    stored = {each.url for each in client.find(f"{bucket}/.objects").values()}
    assert stored == {each.url for each in records.latest(bucket).files.values()}


def test_an_uploaded_run_opens_while_it_is_pruned_and_an_outage_is_no_damage(bucket, run, monkeypatch, caplog):
    folder = open_store(upload(run.folder, bucket)) / "checkpoints"
    steps, download = Checkpoints(folder).steps(), client.download

    def unreachable(url, file):
        raise StoreError("It does not answer.")

    with monkeypatch.context() as patch, open_store(bucket).own() as owned:
        patch.setattr(client, "download", unreachable)
        for use in (lambda: CheckpointWriter(owned / "checkpoints"), Checkpoints(folder).ranked_steps):
            with pytest.raises(StoreError, match="does not answer"):
                use()
    assert Checkpoints(folder).steps() == steps

    def pruning(url, file):
        if "/120/params/" in url:
            client.for_each(client.delete, [each.url for each in client.find(f"{folder}/120").values()])
        download(url, file)

    upload(run.folder / "checkpoints/120", f"{folder}/119")
    monkeypatch.setattr(client, "download", pruning)
    assert fingerprint(qajax.load(bucket, "latest").params) == fingerprint(qajax.load(run.folder, 120).params)
    assert "damaged" not in caplog.text


def test_exports_are_plain_objects(bucket, run, tmp_path):
    model = qajax.load(run.folder)
    assert qajax.export(model, bucket) == bucket
    assert fingerprint(qajax.load(bucket).params) == fingerprint(model.params)
    with pytest.raises(QajaxError, match="already holds an export"):
        qajax.export(model, bucket)
    downloaded = shutil.copytree(open_store(bucket).read(), tmp_path / "export")
    assert {*client.find(bucket)} == {
        str(path.relative_to(downloaded)) for path in downloaded.rglob("*") if path.is_file()
    }
    assert qajax.load(downloaded).threshold == model.threshold


def test_a_study_reads_all_its_inputs_from_a_bucket_and_shards_share_its_folder(bucket, recipe, recipe_file, tmp_path):
    inputs = {"model.pretrained": recipe.model.pretrained, "data.train": recipe.data.train}
    keys = {key: upload(Path(path), f"{bucket}/{Path(path).name}") for key, path in inputs.items()}
    client.write(f"{keys['model.pretrained']}/pytorch_model.bin", b"never needed")
    variants = {
        "short": keys | {"train.max_steps": 1, "train.tensorboard": True},
        "broken": {"data.train": f"{bucket}/no"},
    }
    study = {"recipe": upload(recipe_file, f"{bucket}/recipe.yaml"), "variants": variants}
    client.write(f"{bucket}/study.yaml", json.dumps(study).encode())
    with pytest.raises(QajaxError, match=f"{bucket}/no: no such file"):
        qajax.sweep(f"{bucket}/study.yaml", f"{bucket}/out", seeds=[0], shard=(1, 2))
    comparison = qajax.sweep(f"{bucket}/study.yaml", f"{bucket}/out", seeds=[0], shard=(0, 2))
    assert (list(comparison.variants["short"].scores), "no such file" in str(comparison)) == ([0], True)
    assert client.find(f"{bucket}/out/short/seed-0/tensorboard")
    assert not list(copies.path_of(bucket).rglob("*.bin"))


def test_a_missing_bucket_is_one_message_before_anything_is_loaded(bucket, cli, recipe_file):
    for command in (("train", recipe_file, "data.train=missing.json"), ("export", "missing-model")):
        status, _, err = cli(*command, "--out", "gs://missing/run")
        assert (status, err) == (
            2,
            "error: gs://missing: there is no such bucket. Check its name, or create it first.\n",
        )


def test_answers_name_documents_by_their_urls(bucket, run, folder, cli):
    upload(folder, bucket)
    client.write(f"{bucket}/film.bin", bytes(100))
    status, out, err = cli("ask", "Who sells drums?", bucket, "--model", run.folder, "--threshold", "inf", "--json")
    assert (status, json.loads(out)["source"], f"Skipped {bucket}/film.bin" in err) == (0, f"{bucket}/b.md", True)
    assert [each.source for each in qajax.Reader.index(Path(f"{bucket}/a.txt")).documents] == [f"{bucket}/a.txt"]
    assert json.loads(cli("text", f"{bucket}/b.md", "--json").out)["source"] == f"{bucket}/b.md"
    assert f"{bucket}/b: no such file or folder" in cli("ask", "Who?", f"{bucket}/b").err


def test_tables_and_labels_name_documents_by_their_urls(bucket, tmp_path):
    documents, table, extractor = (
        upload(write_documents(tmp_path / "docs"), f"{bucket}/docs"),
        tmp_path / "t.csv",
        StandIn(),
    )
    for _ in range(2):
        qajax.extract(FIELDS, documents, model=extractor, out=table)
    assert [row[0] for row in rows_in(table)[1:]] == [f"{documents}/a.txt", f"{documents}/b.txt"]
    assert len(extractor.asked) == 2 * len(FIELDS)
    type_in(table, "a.txt", Seller="Bo Chan")
    client.write(f"{bucket}/labels/rows.csv", b"document,Seller\n../docs/a.txt,Ann Lee\n")
    for labels in (table, upload(table, f"{bucket}/labels/t.csv"), f"{bucket}/labels/rows.csv"):
        assert [each.document.source for each in read_labels(labels, FIELDS)] == [f"{documents}/a.txt"]
    with pytest.raises(QajaxError, match="a bucket cannot be used for this"):
        qajax.extract(FIELDS, documents, model=extractor, out=f"{bucket}/t.csv")


def test_documents_of_one_name_are_scored_apart_whatever_spaces_the_name_has(bucket, tmp_path):
    name, text = "a\u3000b\u00a0c.txt", (write_documents(tmp_path / "docs") / "a.txt").read_text()
    labels = "document,Seller\n" + "".join(f"{year}/{name},Ann Lee\n" for year in (2020, 2021))
    for year in (2020, 2021):
        (tmp_path / f"all/{year}").mkdir(parents=True)
        (tmp_path / f"all/{year}/{name}").write_text(f"{text} That was in {year}.")
    (tmp_path / "all/labels.csv").write_text(labels, encoding="utf-8")
    scores = []
    for number, root in enumerate((tmp_path / "all", upload(tmp_path / "all", f"{bucket}/all"))):
        qajax.extract(FIELDS, f"{root}/2020", model=StandIn(), out=(table := tmp_path / f"{number}.csv"))
        scores.append(score_table(f"{root}/labels.csv", table))
    assert scores[0] == scores[1]


def test_a_download_of_a_run_is_not_taken_for_a_damaged_one(scheme, run, recipe, tmp_path):
    folder = shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    (folder / records.RECORDS).mkdir()
    for use in (qajax.load, lambda folder: qajax.train(recipe, folder)):
        with pytest.raises(QajaxError, match="Give the run's URL"):
            use(folder)


def test_a_corpus_and_word_vectors_are_read_and_parsed_once(bucket, glove_file, tmp_path):
    local = toy.write_corpus(tmp_path / "corpus", 3)
    ours, theirs = (open_corpus(each, "text").summary() for each in (upload(Path(local), f"{bucket}/corpus"), local))
    assert ours == theirs | {"source": f"{bucket}/corpus"}
    words, parsed = read_glove(str(glove_file)).words, {*(cache_folder() / "glove").iterdir()}
    for _ in range(2):
        assert read_glove(upload(glove_file, f"{bucket}/glove.txt")).words == words
    assert len({*(cache_folder() / "glove").iterdir()} - parsed) == 1
