"""A tiny ALBERT trains as it does in PyTorch, and the comparison notices each mistake that it is meant to."""

import numpy as np
import pytest
import toy

import qajax
from benchmarks.proof import lockstep

pytestmark = pytest.mark.parity

# A tiny model gathers less rounding than the real one, so its limits are tighter than the benchmark's.
LIMITS = {"loss": 1e-5, "gradient_norm": 1e-4, "learning_rate": 1e-4, "all weights": 1e-3, "worst tensor": 1e-3}


@pytest.fixture(scope="module")
def course(checkpoint, tmp_path_factory):
    """The recipe's own optimizer, over several epochs. Gradients are accumulated, and some batches are not full."""
    data = toy.write_squad(tmp_path_factory.mktemp("lockstep") / "train.json", toy.shop_questions(31))
    windows = {"max_length": 48, "overlap": 8, "max_question_length": 12}
    course = lockstep.make_course(
        data, 100, 4, {"model.pretrained": checkpoint, "windows": windows, "train.micro_batch_size": 2}
    )
    assert not all(batch.weight.all() for batch in course.batches)
    return course


@pytest.fixture(scope="module")
def ours(course, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lockstep")
    lockstep.train_qajax(course, folder / "run").save(folder / "qajax.npz")
    return lockstep.Trace.read(folder / "qajax.npz")


def failures(ours, course):
    differences = lockstep.compare(ours, lockstep.train_pytorch(course)._replace(course=ours.course))
    print({name: f"{difference.size:.1e}" for name, difference in differences.items()})
    return lockstep.over_limit(differences, LIMITS)


def with_optimizer(course, **settings):
    return course._replace(recipe=qajax.load_config(course.recipe, {"optimizer": settings}))


def test_every_step_and_the_final_weights_are_pytorchs(ours, course):
    assert failures(ours, course) == []


def test_the_control_differs_from_pytorch_only_by_rounding(course):
    differences = lockstep.compare(lockstep.train_pytorch(course, "eager"), lockstep.train_pytorch(course))
    assert differences["all weights"].size > 0
    assert lockstep.over_limit(differences, LIMITS) == []


@pytest.mark.parametrize("setting", [{"clip_norm": None}, {"weight_decay": 0}, {"epsilon": 1e-8}], ids=str)
def test_another_setting_shows_in_the_weights(ours, course, setting):
    assert "worst tensor" in failures(ours, with_optimizer(course, **setting))


def test_decay_of_biases_and_norms_shows_in_the_weights(ours, course, monkeypatch):
    monkeypatch.setattr("benchmarks.proof.fine_tuning.is_decayed", lambda name: True)
    assert "worst tensor" in failures(ours, course)


def test_a_schedule_that_is_one_step_late_shows_in_the_weights(ours, course, monkeypatch):
    from benchmarks.proof import fine_tuning

    on_time = fine_tuning.share_of_peak
    monkeypatch.setattr(fine_tuning, "share_of_peak", lambda done, *rest: on_time(max(done - 1, 0), *rest))
    assert {"loss", "learning_rate", "worst tensor"} <= {*failures(ours, course)}


def test_other_batches_show_in_the_loss(ours, course):
    assert "loss" in failures(ours, course._replace(batches=course.batches[::-1]))


def test_figures_of_another_course_are_refused(ours, course):
    for other in (course._replace(batches=course.batches[::-1]), with_optimizer(course, clip_norm=2)):
        with pytest.raises(ValueError, match="Run both again"):
            lockstep.compare(ours, ours._replace(course=other.digest()))


def test_the_schedule_differs_from_transformers_only_in_the_warm_up(ours, course):
    import torch
    from transformers import get_linear_schedule_with_warmup

    schedule = get_linear_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 10, 100)
    theirs = [schedule.lr_lambdas[0](done) for done in range(100)]
    shares = ours.curves["learning_rate"] / course.recipe.optimizer.learning_rate
    np.testing.assert_allclose(shares[10:], theirs[10:], rtol=1e-4)
    assert (shares[:10] > theirs[:10]).all()
