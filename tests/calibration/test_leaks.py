"""A model knows what it was trained on, and a calibration knows its weights."""

import json
from dataclasses import replace

import jax
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.data.qa.same_text import text_hash


def retyped(questions):
    return [
        replace(question, context=question.context.upper() + "\u00a0")
        if not question.answers
        else replace(question, context=question.context + " ")
        for question in questions
    ]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The run trained on 48 of the first 60 paragraphs, and held out the rest."""
    return toy.write_squad(tmp_path_factory.mktemp("mixed") / "mixed.json", retyped(toy.shop_questions(80)))


@pytest.mark.parametrize("kind", ["run", "orbax", "hf"])
def test_eval_counts_the_paragraphs_that_the_model_was_trained_on(run, mixed, tmp_path, cli, kind):
    source = run.folder if kind == "run" else qajax.export(run.folder, tmp_path, format=kind)
    metrics = qajax.Reader.load(source).evaluate(mixed)
    assert (metrics["trained_on_paragraphs"], metrics["trained_on_questions"]) == (48, 96)
    assert "was trained on 48 of its paragraphs" in cli("eval", source, mixed).err
    assert run.metrics["trained_on_paragraphs"] == 0


def test_calibrating_leaves_them_out_or_refuses(run, mixed, tmp_path):
    fitted = qajax.calibrate(run.folder, mixed).calibrations["paragraph"]
    assert (fitted.questions, fitted.left_out) == (64, 96)
    assert any("Left out: 96 questions" in sentence for sentence in fitted.describe())

    trained_on = qajax.load(run.folder).trained_on
    seen = [q for q in toy.shop_questions(60) if text_hash(q.context) in trained_on]
    with pytest.raises(QajaxError, match="was trained on all of its paragraphs"):
        qajax.calibrate(run.folder, toy.write_squad(tmp_path / "copy.json", retyped(seen)), precision=0.8)


def test_a_calibration_holds_only_for_its_own_weights(run, recipe, tmp_path):
    model = qajax.calibrate(run.folder, recipe.data.eval)
    assert replace(model, params=jax.tree.map(lambda leaf: leaf.copy(), model.params)).calibrations
    assert qajax.untie(model).calibrations
    other = replace(model, params=jax.tree.map(lambda leaf: leaf * 1.01, model.params))
    assert not other.calibrations
    assert not replace(other, calibrations=model.calibrations).calibrations

    model.params["heads"]["span"]["bias"] = model.params["heads"]["span"]["bias"] + 1
    assert not qajax.Reader(model).ask("What does Ada sell?", "Ada sells eggs.").calibrated
    assert not qajax.load(qajax.export(model, tmp_path)).calibrations


def move_to_another_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))


@pytest.mark.parametrize("kind", ["orbax", "hf", "ensemble"])
def test_an_export_tells_nothing_of_its_training_texts(run, kind, tmp_path):
    rows = [{"question": q.text, "context": q.context, "answers": q.golds} for q in toy.shop_questions(2)]
    model = qajax.load(run.folder)
    model = replace(model, config=qajax.load_config(model.config, {"data.train": rows}))
    qajax.export([model, model] if kind == "ensemble" else model, tmp_path, format=kind.replace("ensemble", "orbax"))
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    secrets = [*model.trained_on, model.config.data.train.removeprefix("memory:")]
    assert len(secrets) == 49
    assert not [each for each in secrets if each.encode() in written]


@pytest.mark.parametrize("kind", ["orbax", "hf"])
def test_elsewhere_an_export_is_calibrated_only_when_told_of_its_training(
    run, recipe, mixed, kind, tmp_path, monkeypatch
):
    def left_out(source, data=mixed, **options):
        return qajax.calibrate(source, data, **options).calibrations["paragraph"].left_out

    export = qajax.export(run.folder, tmp_path / "export", format=kind)
    assert left_out(export) == 96
    move_to_another_machine(monkeypatch, tmp_path)
    assert qajax.Reader.load(export).evaluate(mixed)["trained_on_questions"] is None
    for source in (export, qajax.export(export, tmp_path / "again"), [export, run.folder], qajax.average([export])):
        with pytest.raises(QajaxError, match=r"mixed\.json: may have paragraphs .* --trained-on"):
            left_out(source, precision=0.8)
    with pytest.raises(QajaxError, match="has only 13 of its 48 or more paragraphs"):
        left_out(export, trained_on=[recipe.data.eval, export])
    assert left_out(export, trained_on=run.folder) == 96
    assert left_out(export, trained_on=[run.folder, recipe.data.eval]) == 96 + 20
    assert left_out(export, trained_on=recipe.data.train) == 120
    assert left_out(export, recipe.data.eval, trained_on="none") == 0


def test_training_further_does_not_hide_that_the_record_is_elsewhere(run, recipe, mixed, tmp_path, monkeypatch, cli):
    export = qajax.export(run.folder, tmp_path / "export")
    move_to_another_machine(monkeypatch, tmp_path)
    more = {"model.pretrained": export, "data.train": recipe.data.eval, "data.eval": None, "train.max_steps": 1}
    further = qajax.train(qajax.load_config(recipe, more | {"data.holdout": None}), tmp_path / "further").folder
    command = "calibrate", further, mixed, "--out", tmp_path / "calibrated", "--json"
    assert "--trained-on" in cli(*command).err
    assert json.loads(cli(*command, "--trained-on", run.folder).out)["left_out"] == 96 + 20


def test_an_export_cannot_name_a_record_outside_the_cache(run, tmp_path):
    manifest = qajax.export(run.folder, tmp_path) / "export.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"training_record": str(run.folder)}))
    assert qajax.load(tmp_path).trained_on == {"unrecorded:48"}


def test_a_model_from_elsewhere_is_not_calibrated_on_squads_training_set_unasked(run):
    def rows(first):
        titles = ["IPod", "Solar_energy", "Sino-Tibetan_relations_during_the_Ming_dynasty"] * 20
        questions = zip(toy.shop_questions(30, first), titles, strict=True)
        return [
            {"question": q.text, "context": q.context, "answers": q.golds, "title": title} for q, title in questions
        ]

    with pytest.raises(QajaxError, match="is SQuAD's training set"):
        qajax.calibrate(run.folder, rows(100))
    assert qajax.calibrate(run.folder, rows(100), trained_on="none").calibrations["paragraph"].questions == 60
    assert qajax.calibrate(run.folder, rows(45)).calibrations["paragraph"].left_out > 0
