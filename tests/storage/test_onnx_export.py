import logging
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import flax.linen as nn
import invoices
import numpy as np
import pytest
import toy

import qajax
from qajax.data.qa.questions import Question
from qajax.onnx import int8
from qajax.plugins.registry import FINGERPRINTS
from qajax.retrieval.ranker import Ranker
from qajax.storage import onnx_export

ASKED = toy.shop_questions(12, first=300)
QUESTION, TEXT = "What does Flo sell?", "Shop 12 is open. Flo sells drums."


@pytest.fixture(autouse=True, scope="module")
def _few_checked_questions():
    """A toy window holds so little of the sample's text that checking on all of it would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_export, "sample_questions", lambda: toy.shop_questions(8, first=200))
        yield


@pytest.fixture(scope="module")
def calibrated(run, held_out):
    return qajax.calibrate(run.folder, held_out)


@pytest.fixture(scope="module")
def graph(calibrated, ranker_folder, tmp_path_factory):
    return qajax.export(calibrated, tmp_path_factory.mktemp("onnx") / "reader", format="onnx", ranker=ranker_folder)


@pytest.fixture(scope="module")
def quantized(calibrated, tmp_path_factory):
    return qajax.export(calibrated, tmp_path_factory.mktemp("onnx") / "int8", int8=True)


def predictions(model, questions=ASKED):
    return qajax.Reader(qajax.load(model), precision="float32").predictor.predict(questions, "test")


def assert_alike(found, expected):
    assert [each.spans[0].text for each in found] == [each.spans[0].text for each in expected]
    assert [each.no_answer_score for each in found] == pytest.approx([e.no_answer_score for e in expected], abs=1e-3)


def test_a_float32_graph_keeps_the_answers_the_threshold_and_the_calibration(graph, calibrated):
    model = qajax.load(graph)
    assert_alike(predictions(model), predictions(calibrated))
    assert (model.threshold, model.calibrations) == (calibrated.threshold, calibrated.calibrations)
    assert (model.trained_on, model.description.agreement.same) == (calibrated.trained_on, 16)
    assert qajax.Reader(model).ask(QUESTION, TEXT).calibrated


def test_int8_keeps_the_threshold_and_must_be_calibrated_again(quantized, calibrated, held_out, cli, tmp_path):
    model = qajax.load(quantized)
    assert (model.threshold, model.calibrations) == (calibrated.threshold, {})
    assert cli("calibrate", quantized, held_out, "--out", tmp_path / "again").status == 0
    answer = qajax.Reader.load(tmp_path / "again").ask(QUESTION, TEXT)
    assert (answer.answer, answer.calibrated, qajax.load(tmp_path / "again").description.int8) == ("drums", True, True)
    assert cli("report", tmp_path / "again").status == 0


def test_an_answer_is_the_same_to_the_last_bit_whatever_is_read_with_it(quantized):
    long = Question("long", QUESTION, f"{TEXT} " * 20)
    together, predictor = predictions(quantized, [*ASKED, long]), qajax.Reader.load(quantized).predictor
    assert together == [predictor.predict([each], "test")[0] for each in (*ASKED, long)]


def test_the_command_reports_the_agreement_on_the_users_questions(cli, run, held_out, tmp_path):
    done = cli("export", run.folder, "--out", tmp_path / "out", "--format", "onnx", "--int8", "--data", held_out)
    assert "240 of 240 answers agree" in done.err
    assert done.err.endswith("(onnx).\n")
    assert str(held_out) not in (tmp_path / "out/export.json").read_text()


def test_int8_that_changes_answers_is_refused_and_fast_falls_back(run, tmp_path, monkeypatch, caplog):
    rounded = int8._rounded
    monkeypatch.setattr(int8, "_rounded", lambda matrix, *how: rounded(matrix[::-1], *how))
    with pytest.raises(qajax.QajaxError, match=r"in int8, only \d+ of 16 answers"):
        qajax.export(run.folder, tmp_path / "out", int8=True)
    assert not [*(tmp_path / "out").iterdir()]
    assert not qajax.load(qajax.export(run.folder, tmp_path / "out", fast=True)).description.int8
    assert "stays in float32" in caplog.text


class Pooled(nn.Module):
    encoder: nn.Module
    sees_padding: bool = False

    @nn.compact
    def __call__(self, token_ids, segment_ids, is_token, train=False):
        states, weights = (
            self.encoder(token_ids, segment_ids, is_token, train),
            (is_token | self.sees_padding)[..., None],
        )
        logits = nn.Dense(3)(states + (states * weights).sum(axis=1, keepdims=True) / 10)
        return logits[..., 0], logits[..., 1], logits[:, 0, 2]


def test_a_users_module_runs_without_its_code_unless_padding_changes_it(recipe, tmp_path, forget):
    qajax.register_model("pooled", Pooled)
    good, bad = (
        qajax.load(qajax.load_config(recipe, {"model": {"type": "pooled", "sees_padding": each}}))
        for each in (False, True)
    )
    with pytest.raises(qajax.QajaxError, match="does not give the model's scores"):
        qajax.export(bad, tmp_path, format="onnx")
    expected, folder = predictions(good), qajax.export(good, tmp_path, format="onnx")
    forget()
    assert_alike(predictions(folder), expected)


def test_the_ranker_is_exported_alone_or_with_the_reader(graph, ranker_folder, cli, tmp_path, monkeypatch):
    assert cli("export", ranker_folder, "--out", tmp_path, "--format", "onnx").status == 0
    passages = [TEXT, "Ada sells eggs.", "Shop is open. " * 40]
    expected = Ranker(str(ranker_folder), precision="float32").relevance(QUESTION, passages)
    monkeypatch.delenv("QAJAX_RANKER")
    for ranker in (Ranker(str(tmp_path)), qajax.Reader.load(graph).retriever.ranker.get()):
        np.testing.assert_allclose(ranker.relevance(QUESTION, passages), expected, atol=1e-4)
    assert "is a ranker" in cli("ask", QUESTION, __file__, "--model", tmp_path).err
    assert "is a reader" in cli("ask", QUESTION, __file__, "--model", graph, "--ranker", graph).err


def test_a_calibration_for_documents_moves_with_its_ranker(run, held_out, ranker_folder, folder, tmp_path):
    ranker = shutil.copytree(ranker_folder, tmp_path / "ranker")
    model = qajax.calibrate(run.folder, held_out, level="document", ranker=ranker)
    expected = qajax.Reader(model, precision="float32").ask(QUESTION, folder)
    out = qajax.export(model, tmp_path / "out", format="onnx")
    shutil.rmtree(ranker)
    answer = qajax.Reader.load(out).ask(QUESTION, folder)
    assert (answer.answer, answer.calibrated) == (expected.answer, True)
    assert answer.confidence == pytest.approx(expected.confidence, abs=1e-3)
    assert not qajax.load(qajax.export(out, tmp_path / "without", ranker=None)).calibrations


def test_an_export_takes_in_the_ranker_that_it_is_calibrated_with(quantized, ranker_folder, tmp_path):
    model = qajax.calibrate(
        quantized, toy.write_squad(tmp_path / "few.json", ASKED), level="document", ranker=ranker_folder
    )
    reader = qajax.Reader.load(qajax.export(model, tmp_path / "out"))
    assert reader.retriever.ranker.get().name == str(tmp_path / "out/ranker")
    assert reader.retriever.ranks_as(reader.model.calibrations["document"].reranking)


def test_an_ensemble_is_exported_and_graphs_join_one(run, graph, quantized, held_out, tmp_path):
    ensemble = qajax.calibrate([run.folder, qajax.load(run.folder, "latest")], held_out)
    copy = qajax.load(qajax.export(ensemble, tmp_path / "float32", format="onnx"))
    assert_alike(predictions(copy), predictions(ensemble))
    assert copy.calibrations == ensemble.calibrations
    assert not qajax.load(qajax.export(ensemble, tmp_path / "int8", int8=True)).calibrations
    assert qajax.Reader.load([graph, run.folder]).ask(QUESTION, TEXT).answer == "drums"
    assert (qajax.export([quantized, graph], tmp_path / "joined") / "members/1/ranker").is_dir()


def test_a_cascade_is_fitted_only_with_a_small_reader_that_keeps_the_quality(
    run, model, held_out, tmp_path, caplog, monkeypatch
):
    ticks = iter([0, 1, 0, 4] * 2)
    monkeypatch.setattr("qajax.onnx.cascade_fit.process_time", lambda: next(ticks))
    caplog.set_level(logging.INFO, "qajax")
    large = qajax.load(run.folder)
    small = replace(large, threshold=large.threshold + 0.01)
    fast = qajax.load(qajax.export(large, tmp_path / "good", fast=True, small=small, data=held_out))
    assert (fast.description.cascade.least_margin, fast.description.cascade.threshold) == (0, small.threshold)
    assert "passes 0% of the windows" in caplog.text
    assert qajax.Reader(fast).evaluate(held_out)["f1"] == qajax.Reader(large).evaluate(held_out)["f1"]

    alone = qajax.export(large, tmp_path / "bad", fast=True, small=model, data=held_out)
    assert (qajax.load(alone).description.cascade, (alone / "small").exists()) == (None, False)
    with pytest.raises(qajax.QajaxError, match=r"leaves \d\d questions that neither reader was trained on"):
        qajax.export(large, tmp_path / "seen", fast=True, small=small, data=large.config.data.train)
    with pytest.raises(qajax.QajaxError, match="only one can decline"):
        qajax.export(large, tmp_path / "never", fast=True, small=replace(small, threshold=np.inf), data=held_out)


def test_fast_exports_once_and_again_when_the_model_changes(cli, run, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source = qajax.export(run.folder, tmp_path / "source")
    first, second = (cli("ask", QUESTION, folder / "b.md", "--model", source, "--fast") for _ in range(2))
    assert ("drums" in first.out, second.out) == (True, first.out)
    assert ["Making a fast copy" in each.err for each in (first, second)] == [True, False]
    (source / "report.md").write_text("A report changes no model.")
    assert "Making a fast copy" not in cli("ask", QUESTION, folder / "b.md", "--model", source, "--fast").err
    qajax.export(replace(qajax.load(source), threshold=-1000.0), source, overwrite=True)
    assert qajax.Reader.load(source, fast=True).ask(QUESTION, TEXT).answer is None
    assert len([*(tmp_path / "cache").rglob("model.onnx")]) == 1


def test_fast_follows_a_plugins_code_and_exports_the_ranker_only_when_it_is_needed(
    run, ranker_folder, folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("QAJAX_RANKER", str(ranker_folder))
    first = qajax.Reader.load(run.folder, fast=True, ranker=None).model.folder
    assert len([*tmp_path.rglob("model.onnx")]) == 1
    monkeypatch.setitem(FINGERPRINTS, ("model", "mine"), "edited")
    reader = qajax.Reader.load(run.folder, fast=True)
    assert (reader.model.folder != first, len([*tmp_path.rglob("model.onnx")])) == (True, 2)
    assert reader.retriever.ranker.get().name.startswith(str(tmp_path))


def test_fast_refuses_to_drop_a_calibration(calibrated, tmp_path):
    with pytest.raises(qajax.QajaxError, match="its calibration would not hold with --fast"):
        qajax.Reader.load(qajax.export(calibrated, tmp_path), fast=True)


def test_the_text_that_int8_is_measured_on_is_the_same_in_every_process(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    script = (
        "from qajax.onnx.examples import *; from qajax.data.tokenizers.subwords import Path, read_subwords;"
        "print(sample_questions(), example_row(read_subwords(Path()), WindowConfig()))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_a_users_folder_with_the_name_of_an_optional_part_is_never_replaced(quantized, tmp_path):
    out = shutil.copytree(quantized, tmp_path / "out")
    (out / "small").mkdir()
    with pytest.raises(qajax.QajaxError, match="small: is no part of the export there"):
        qajax.export(quantized, out, overwrite=True)
    assert (out / "small").is_dir()


def test_one_format_replaces_another_whole(graph, run, tmp_path):
    out = shutil.copytree(graph, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    qajax.export(run.folder, out, overwrite=True)
    assert {each.name for each in out.iterdir()} == {
        "config.yaml",
        "export.json",
        "notes.txt",
        "params",
        "tokenizer.json",
    }
    qajax.export(graph, out, overwrite=True)
    assert {each.name for each in out.iterdir()} == {each.name for each in graph.iterdir()} | {"notes.txt"}


@pytest.mark.parametrize("name", ["model.onnx", "model.onnx_data", "tokenizer.json", "ranker/model.onnx"])
def test_a_damaged_file_is_named(graph, folder, cli, tmp_path, monkeypatch, name):
    monkeypatch.delenv("QAJAX_RANKER")
    with (shutil.copytree(graph, tmp_path / "out") / name).open("ab") as file:
        file.write(b" ")
    done = cli("ask", QUESTION, folder, "--model", tmp_path / "out")
    assert (done.status, f"{name}: is damaged" in done.err) == (2, True)


def test_what_needs_parameters_or_another_format_says_so(graph, run, recipe_file, word_runs, held_out, cli, tmp_path):
    out = ["--out", tmp_path / "out"]
    for arguments, cause in [
        (["params", graph], "is an ONNX export"),
        (["generate", graph, "Once"], "is an ONNX export"),
        (["train", recipe_file, *out, f"model.pretrained={graph}"], "is an ONNX export"),
        (["export", graph, *out, "--format", "hf"], "is an ONNX export"),
        (["export", graph, *out, "--format", "orbax"], "is an ONNX export"),
        (["export", graph, *out, "--int8"], "is an ONNX export"),
        (["eval", graph, held_out, "--checkpoint", "latest"], "is not a run folder"),
        (["export", word_runs("bidaf").folder, *out, "--format", "onnx"], "is not a transformer reader"),
        (["export", run.folder, *out, "--format", "hf", "--int8"], "are for --format onnx"),
        (["export", run.folder, *out, "--fast", "--small", run.folder], "--small needs --fast, and --data"),
    ]:
        done = cli(*arguments)
        assert (done.status, cause in done.err) == (2, True), done.err


def test_an_export_is_written_to_a_bucket_and_read_from_it(graph, bucket):
    qajax.export(graph, f"{bucket}/reader")
    assert qajax.Reader.load(f"{bucket}/reader").ask(QUESTION, TEXT).answer == "drums"


@pytest.fixture(scope="module")
def learned(quantized, tmp_path_factory):
    folder = tmp_path_factory.mktemp("invoices")
    labels = invoices.write_labels(folder, range(5), lambda _, quotes: {"Total": quotes["Total"]})
    return qajax.learn(labels, invoices.FIELDS[:1], folder / "learned", model=quantized).folder


def test_learned_fields_go_to_float32_onnx_but_not_to_a_reader_with_other_scores(run, cli, tmp_path):
    labels = invoices.write_labels(tmp_path, range(5), lambda _, quotes: {"Total": quotes["Total"]})
    learned = qajax.learn(labels, invoices.FIELDS[:1], tmp_path / "learned", model=run.folder).folder
    assert cli("export", learned, "--out", tmp_path / "out", "--format", "onnx").err.endswith("(onnx).\n")
    (cell,) = qajax.extract(invoices.FIELDS[:1], {"new": invoices.invoice(50)[0]}, model=tmp_path / "out")
    assert (cell.calibrated, (tmp_path / "out/reader/model.onnx").is_file()) == (True, True)
    assert "run qajax learn with the export" in cli("export", learned, "--out", tmp_path / "int8", "--int8").err
    with pytest.raises(qajax.QajaxError, match="run qajax learn with the export"):
        qajax.extract(invoices.FIELDS[:1], {"new": "Text."}, model=learned, fast=True)


WITHOUT_JAX = """
import os, sys
import qajax
from qajax.cli import LEFT_OUT_OF_SLIM, main
from qajax.server import listening

sys.modules |= dict.fromkeys(LEFT_OUT_OF_SLIM)
graph, learned, folder, data, fields = sys.argv[1:]
listening.serve = lambda service, *_: [service.step(0) for _ in range(20)] and print(service.is_warm)
for arguments in (
    ["ask", "What does Flo sell?", folder, "--model", graph, "--out", "answers.csv"],
    ["extract", fields, folder, "--model", graph, "--out", "table.xlsx"],
    ["extract", fields, folder, "--model", learned],
    ["eval", graph, data, "--limit", "4", "--paragraphs", "2"],
    ["predict", graph, data, "--out", "answers.json", "--fast"],
    ["check", data, "--model", graph],
    ["serve", graph, folder, "--port", "0"],
):
    try:
        main(arguments)
    except SystemExit as stop:
        assert not stop.code, arguments
pipeline = qajax.pipeline("question-answering", graph, device=-1, align_to_words=False)
print(pipeline(question="What does Bo sell?", context="Bo sells eggs.")["answer"])
print(qajax.Reader.load(graph).retriever.ranker.get().name, os.environ["ORT_DISABLE_TELEMETRY"])
"""


def test_nothing_that_answers_imports_jax_or_lets_the_runtime_report_home(graph, learned, folder, held_out, tmp_path):
    (tmp_path / "fields.csv").write_text("name,question,type\nTotal,total?,amount\n")
    unset = ("QAJAX_RANKER", "ORT_DISABLE_TELEMETRY")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_JAX, graph, learned, folder, held_out, "fields.csv"],
        env={name: value for name, value in os.environ.items() if name not in unset},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[-3:] == ["True", "eggs", f"{graph / 'ranker'} 1"], done.stderr
