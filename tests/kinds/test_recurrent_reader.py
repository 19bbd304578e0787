import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.data.qa.questions import Gold, Question, QuestionSet
from qajax.inference.paragraph_curve import paragraph_curve
from qajax.params import fingerprint
from qajax.runs.plan import make_plan
from qajax.tasks.span_qa.prediction import Prediction, Span
from qajax.tasks.span_qa.task import SpanTask


@pytest.mark.parametrize("kind", ["bidaf", "docqa"])
def test_it_learns_to_answer_and_to_abstain(word_runs, kind):
    run = word_runs(kind)
    assert run.metrics["f1"] > 90
    reader = qajax.Reader.load(run.folder)
    assert reader.ask("What does Ada sell?", "Ada sells eggs. Shop 9 is open.").answer == "eggs"
    assert reader.ask("Why does Ada sell?", "Ada sells eggs. Shop 9 is open.").answer is None
    assert reader.ask("What does Ada sell?", "").answer is None


def test_an_export_is_the_same_model_and_knows_words_that_training_never_met(word_runs, tmp_path):
    folder = word_runs("bidaf").folder
    exported = qajax.load(qajax.export(folder, tmp_path / "export"))
    assert fingerprint(exported.params) == fingerprint(qajax.load(folder).params)
    (zebras,) = exported.tokenizer.encode(["Zebras"])[0].ids
    expected = np.array(toy.glove_text().splitlines()[-1].split()[1:], "f")
    np.testing.assert_array_equal(exported.tokenizer.glove.vectors[zebras["glove"] - 1], expected)


def test_an_export_replaces_one_of_another_kind_whole(word_runs, run, tmp_path):
    qajax.export(word_runs("bidaf").folder, tmp_path)
    qajax.export(run.folder, tmp_path, overwrite=True)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"params", "config.yaml", "tokenizer.json", "export.json"}


@pytest.mark.slow
def test_a_resumed_run_needs_no_glove_file_and_ends_bit_for_bit_the_same(
    word_runs, word_recipes, tmp_path, monkeypatch
):
    config = qajax.load_config(word_recipes["docqa"], {"data.glove": tmp_path / "v.txt"})
    shutil.copy(word_recipes["docqa"].data.glove, tmp_path / "v.txt")
    batch = SpanTask.batch
    with monkeypatch.context() as patch:
        patch.setattr(SpanTask, "batch", lambda task, step: batch(task, step) if step < 60 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            qajax.train(config, tmp_path / "run")
    (tmp_path / "v.txt").unlink()
    resumed = qajax.train(config, tmp_path / "run")
    assert fingerprint(qajax.load(resumed.folder).params) == fingerprint(qajax.load(word_runs("docqa").folder).params)
    with pytest.raises(QajaxError, match=r"model\.no_answer is True there and False here"):
        qajax.train(qajax.load_config(config, {"model.no_answer": False}), tmp_path / "run")


def test_the_always_answer_original_never_abstains(word_recipes, caplog):
    plan = make_plan(qajax.load_config(word_recipes["bidaf"], {"model.no_answer": False}))
    assert "48 unanswerable questions are left out of training" in caplog.text
    assert (plan.summary["batches"]["examples"], plan.model.threshold) == (48, math.inf)
    assert plan.task.validate(plan.model.params).figures["threshold"] is None


def test_a_given_model_is_trained_in_the_recipes_mode_or_refused(word_runs, word_recipes):
    docqa = qajax.load(word_runs("docqa").folder)
    paragraph, merge = (qajax.load_config(word_recipes["docqa"], {"model.mode": m}) for m in ("paragraph", "merge"))
    assert make_plan(paragraph, docqa).summary["model"] == "DocQA in paragraph mode"
    with pytest.raises(QajaxError, match="embeddings/separator is missing"):
        make_plan(merge, docqa)
    with pytest.raises(QajaxError, match=r"is a docqa model, but the recipe's model\.type is bidaf"):
        make_plan(word_recipes["bidaf"], docqa)


def test_a_vocabulary_that_does_not_fit_its_weights_is_refused(word_runs, model):
    bidaf = qajax.load(word_runs("bidaf").folder)
    with pytest.raises(QajaxError, match=r"model\.vocabulary is .* but its vocabulary has"):
        qajax.Reader(replace(bidaf, config=qajax.load_config(bidaf.config, {"model.vocabulary.characters": 1})))
    with pytest.raises(QajaxError, match="another kind of model"):
        qajax.Reader(replace(bidaf, tokenizer=model.tokenizer))


def test_the_curve_follows_the_best_span_so_far():
    article = ("fox den", "fox", "mill", "")
    scores = {"fox": 1.0, "fox den": 1.0, "mill": 2.0, "cat": 0.0}
    questions = [
        Question("found third", "fox?", "mill", (Gold("mill", 0),), article="a"),
        Question("lost third", "fox?", "fox", (Gold("fox", 0),), article="a"),
        Question("alone", "fox?", "cat", (Gold("cat", 0),)),
    ]

    def read(asked):
        spans = [(Span(q.context, 0, 1, scores[q.context]),) if q.context else () for q in asked]
        return [Prediction(each, 0.0 if each else math.inf) for each in spans]

    curve = paragraph_curve(read, QuestionSet("d", questions, articles={"a": article}), 15, math.inf)
    assert [point["paragraphs"] for point in curve] == [1, 2, 3, 4]
    assert [point["exact"] for point in curve] == pytest.approx([200 / 3] * 4)
    assert [point["own_paragraph_read"] for point in curve] == pytest.approx([200 / 3, 200 / 3, 100, 100])
    only_first = paragraph_curve(read, QuestionSet("d", questions[:1], articles={"a": article}), 3, math.inf)
    assert [point["exact"] for point in only_first] == [0, 0, 100]


def test_eval_compares_any_models_on_whole_articles(cli, word_runs, word_recipes, run, tmp_path):
    docqa, data, plot = word_runs("docqa").folder, word_recipes["docqa"].data.eval, tmp_path / "curves.svg"
    command = ["eval", docqa, data, "--paragraphs", 2, "--beside", run.folder, "--limit", 3]
    figures = json.loads(cli(*command, "--plot", plot, "--json").out)
    assert [len(figures["curves"][str(folder)]) for folder in (docqa, run.folder)] == [2, 2]
    assert (figures["paragraphs"], figures["total"]) == (2, 3)
    assert all(text in plot.read_text(encoding="utf-8") for text in ("Paragraphs read", str(docqa)))
    assert cli(*command).out.splitlines()[2].split()[:2] == ["2", "100.0%"]
    for arguments, message in [
        ([*command, "--plot", plot], "already exists"),
        ([*command, "--plot", tmp_path / "curves.txt"], "must end in"),
        (["eval", docqa, data, "--plot", tmp_path / "new.png"], "need --paragraphs"),
    ]:
        outcome = cli(*arguments)
        assert (outcome.status, message in outcome.err) == (2, True)
