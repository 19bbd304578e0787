"""A model knows what it was trained on, and a calibration knows its weights."""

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
