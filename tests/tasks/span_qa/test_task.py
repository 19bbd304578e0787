from dataclasses import replace

import jax
import numpy as np
import pytest
import toy

import qajax
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import Gold
from qajax.models.objectives import intensive_reader_loss
from qajax.models.reader import ReaderOutput
from qajax.runs.plan import make_plan


def test_the_loss_is_the_mean_of_three_cross_entropies(model):
    windows = cut_windows(toy.shop_questions(1), model.tokenizer, model.config.windows)
    batch, rng = windows.batch([0, 1], 2, 32), np.random.default_rng(0)
    output = ReaderOutput(*rng.standard_normal((2, 2, 32), "f"), rng.standard_normal(2, "f"))
    for row, loss in enumerate(sum(intensive_reader_loss(output, batch).values())):
        start, end = (
            np.exp(logits[row, target]) / np.exp(logits[row, batch.can_point[row]]).sum()
            for logits, target in zip(output[:2], batch.answer[row], strict=True)
        )
        unanswerable = jax.nn.sigmoid(output.unanswerable_logit[row])
        verdict = 1 - unanswerable if windows.questions[row].answers else unanswerable
        assert loss == pytest.approx(-np.log(start * end * verdict) / 3, rel=1e-5)


def test_data_order_depends_on_the_seed_and_the_step_alone(recipe):
    task, twin, other = (make_plan(qajax.load_config(recipe, {"seed": seed})).task for seed in (1, 1, 2))
    steps = range(2 * task.steps_per_epoch)
    order = [task.batch(step).token_ids.tolist() for step in steps]
    assert order == [twin.batch(step).token_ids.tolist() for step in reversed(steps)][::-1]
    assert order != [other.batch(step).token_ids.tolist() for step in steps]
    assert order[: task.steps_per_epoch] != order[task.steps_per_epoch :]


def test_an_answer_that_no_window_holds_is_not_taught_as_unanswerable(recipe, tmp_path, caplog):
    questions = toy.shop_questions(2)
    long = replace(questions[0], id="long", context="eggs " * 60, answers=(Gold("eggs " * 50, 0),))
    path = toy.write_squad(tmp_path / "d.json", [*questions, long])
    batches = make_plan(qajax.load_config(recipe, {"data.train": path, "data.holdout": recipe.data.eval})).summary[
        "batches"
    ]
    assert (batches["examples"], batches["unreachable_answers"]) == (4, 1)
    assert "(long). They are left out of training." in caplog.text
