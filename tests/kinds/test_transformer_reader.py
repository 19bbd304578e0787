"""The full Retro-Reader."""

import math

import jax
import numpy as np
import pytest
import toy

import qajax
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import QuestionSet
from qajax.models.objectives import intensive_reader_loss, retro_reader_loss
from qajax.params import by_path, fingerprint
from qajax.runs.plan import make_plan
from qajax.tasks.span_qa.holdout import Holdout
from qajax.tasks.span_qa.prediction import NoAnswerScores, Prediction, Span
from qajax.tasks.span_qa.symptoms import chance_loss


@pytest.fixture(scope="module")
def full(recipe):
    return qajax.load_config(
        recipe, {"model.sketchy": True, "decoding": {"fit_weight": True, "answerability_weight": 0.5}}
    )


def test_both_encoders_start_from_the_checkpoint_and_the_intensive_reader_learns_as_if_alone(full, recipe):
    both, alone = make_plan(full), make_plan(recipe)
    sketchy = both.model.params["sketchy"]
    assert set(sketchy) == {"encoder", "pooler", "answerability"}
    assert fingerprint(sketchy["encoder"]) == fingerprint(alone.model.params["encoder"])
    np.testing.assert_array_equal(sketchy["pooler"]["kernel"], toy.tensors(toy.CONFIG)["albert.pooler.weight"].T)

    def gradient(plan):
        loss = jax.grad(lambda params: plan.task.loss(params, plan.task.batch(0), jax.random.key(0)).total)
        return by_path(jax.jit(loss)(plan.model.params))

    on_all_hosts = gradient(both)
    for path, leaf in gradient(alone).items():
        np.testing.assert_allclose(on_all_hosts[path], leaf, atol=1e-5)
    assert on_all_hosts["sketchy/encoder/block_0/ffn/kernel"].any()


@pytest.mark.parametrize(("informative", "expected"), [(0, 0.0), (1, 1.0), (None, 0.5)])
def test_rear_verification_gives_the_weight_to_the_score_that_knows(informative, expected):
    questions, rng = toy.shop_questions(100), np.random.default_rng(0)
    predictions = []
    for question in questions:
        scores = [(not question.answers) + (informative not in (side, None)) * rng.normal(0, 50) for side in (0, 1)]
        span = Span(question.answers[0].text if question.answers else "wrong", 0, 1, 0.0)
        predictions.append(Prediction((span,), math.inf, NoAnswerScores(*scores)))
    holdout = Holdout(QuestionSet("shops", questions), None)
    assert holdout.answerability_weight(predictions, start=0.0, preferred=0.5) == expected


def test_chance_is_the_entropy_of_the_labels_and_counts_both_verifiers(model):
    batch = cut_windows(toy.shop_questions(1), model.tokenizer, model.config.windows).batch(range(2), 2, 32)
    words, coin = batch.can_point[0].sum() - 1, math.log(2)
    intensive = (2 * (coin + math.log(words) / 2) + coin) / 3
    assert chance_loss(batch, intensive_reader_loss) == pytest.approx(intensive, abs=1e-3)
    assert chance_loss(batch, retro_reader_loss) == pytest.approx(intensive + coin, abs=1e-3)


def test_a_sketchy_reader_without_weight_earns_a_warning(recipe, caplog):
    make_plan(qajax.load_config(recipe, {"model.sketchy": True}))
    assert "trained but never heard" in caplog.text


def test_it_trains_loads_and_exports_as_one_model_with_its_fitted_weight(full, tmp_path, monkeypatch):
    monkeypatch.setattr(Holdout, "answerability_weight", lambda *_: 0.8)
    run = qajax.train(full, tmp_path / "run")
    assert run.result["holdout"]["answerability_weight"] == 0.8
    assert run.metrics["f1"] > 90
    for source in (run.folder, qajax.export(run.folder, tmp_path / "export")):
        reader = qajax.Reader.load(source, precision="float32")
        assert reader.model.config.decoding.answerability_weight == 0.8
        assert reader.evaluate(full.data.eval) == pytest.approx(run.metrics, abs=1e-4)
