import json
import os
import subprocess
import sys

import gradient_probe as probe
import jax
import numpy as np
import pytest

import qajax
from benchmarks.quality.gpu_arithmetic import as_on
from qajax.checkpoint import Checkpoints
from qajax.runs.plan import make_plan
from qajax.training.config import TrainConfig
from qajax.training.devices import replicate, shard_batch, unreplicate
from qajax.training.optimizer import OptimizerConfig, make_optimizer, make_schedule, warn_of_misfit_rate
from qajax.training.state import StateFormat
from qajax.training.step import make_step, update_average


@pytest.fixture(scope="module")
def task(recipe):
    return make_plan(recipe).task


@pytest.fixture(scope="module")
def plain_gradient(task, model):
    """Of the mean loss over five windows, with no devices, passes or filler rows involved."""
    batch = probe.five_windows(model, rows=5)
    return probe.flat(jax.jit(jax.grad(lambda p: task.loss(p, batch, jax.random.key(0)).total / 5))(model.params))


@pytest.fixture(scope="module")
def four_devices(recipe_file, run, word_runs):
    folders = run.folder, word_runs("docqa").folder, word_runs("bidaf").folder
    command = [sys.executable, probe.__file__, recipe_file, *folders]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    found = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    assert found["devices"] == 4
    return found


def assert_same_gradient(actual, expected):
    assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(("rows", "micro_batch_size"), [(8, 8), (5, 2)], ids=["uneven last batch", "accumulation"])
def test_the_step_applies_the_mean_gradient(task, model, plain_gradient, rows, micro_batch_size):
    batch = probe.five_windows(model, rows)
    assert_same_gradient(probe.step_gradient(task.loss, model.params, batch, micro_batch_size), plain_gradient)


@pytest.mark.parametrize(
    ("length", "micro_batch_size", "passes"),
    [(2048, None, 32), (384, None, 16), (320, None, 16), (64, None, 2), (16, None, 1), (16, 8, 4)],
)
def test_short_examples_share_a_pass_unless_the_user_limits_it(monkeypatch, length, micro_batch_size, passes):
    monkeypatch.setattr("qajax.training.devices.on_cpu", lambda: True)
    examples = 32 * jax.device_count()
    sharded = shard_batch({"label": np.ones(examples), "tokens": np.ones((examples, length), int)}, micro_batch_size)
    assert sharded["tokens"].shape[1:] == (passes, 32 // passes, length)


def test_four_devices_apply_the_same_gradient(four_devices, plain_gradient):
    assert_same_gradient(np.array(four_devices["gradient"]), plain_gradient)


def test_four_devices_give_each_question_the_same_one_prediction(four_devices, run):
    expected = probe.no_answer_scores(qajax.load(run.folder))
    assert len(expected) == 38
    assert four_devices["no_answer_scores"] == pytest.approx(expected, abs=1e-4)


def test_neither_devices_nor_passes_tear_a_shared_norm_group(four_devices, word_runs):
    folder = word_runs("docqa").folder
    assert_same_gradient(np.array(four_devices["grouped_gradient"]), probe.grouped_gradient(folder, 3))


@pytest.mark.parametrize("kind", ["bidaf", "docqa"])
def test_the_device_count_changes_no_recurrent_readers_score(four_devices, word_runs, kind):
    expected = probe.no_answer_scores(qajax.load(word_runs(kind).folder))
    assert four_devices[f"{kind}_no_answer_scores"] == pytest.approx(expected, abs=1e-4)


def test_every_device_pass_and_step_has_its_own_dropout_key(four_devices):
    assert len(set(four_devices["draws"])) == 8
    assert probe.random_draws(2, number=1) == probe.random_draws(2, number=1) != probe.random_draws(2, number=2)


@pytest.mark.parametrize("kind", ["albert", "bidaf", "docqa", "gpt"])
def test_the_step_lowers_for_accelerators(recipe, word_recipes, gpt_recipe, kind):
    recipe = (word_recipes | {"albert": recipe, "gpt": gpt_recipe})[kind]
    overrides = {"train.precision": "bfloat16", "train.remat": True, "model.dropout": 0.1}
    with as_on("tpu"):
        plan = make_plan(qajax.load_config(recipe, overrides))
    optimizer = make_optimizer(recipe.optimizer, total_steps=10)
    state = StateFormat(plan.model.params, optimizer).shapes
    state = jax.tree.map(lambda leaf: np.zeros((jax.device_count(), *leaf.shape), leaf.dtype), state)
    step = jax.jit(make_step(plan.task.loss, optimizer, seed=0))
    exported = jax.export.export(step, platforms=["cuda", "tpu"])(
        state, shard_batch(plan.task.batch(0), 4), np.zeros(jax.device_count(), np.int32)
    )
    # The state is donated, so it must come back in the same shapes, and in float32 although the products are bf16.
    new_state, _ = jax.tree.unflatten(exported.out_tree, exported.out_avals)
    assert jax.tree.all(
        jax.tree.map(lambda new, old: (new.shape, new.dtype) == (old.shape, old.dtype), new_state, state)
    )


def test_an_accelerators_bf16_arithmetic_gives_nearly_the_float32_gradient(recipe, model, plain_gradient):
    with as_on("gpu"):
        task = make_plan(qajax.load_config(recipe, {"train.precision": "bfloat16"})).task
    gradient = probe.step_gradient(task.loss, model.params, probe.five_windows(model, 5), None)
    assert 1e-4 < np.linalg.norm(gradient - plain_gradient) / np.linalg.norm(plain_gradient) < 0.03


@pytest.mark.parametrize(
    ("decay", "expected"),
    [("linear", [1, 2, 3, 2.25, 1.5, 0.75]), ("cosine", [1, 2, 3, 2.5607, 1.5, 0.4393]), ("none", [1, 2, 3, 3, 3, 3])],
)
def test_the_schedule_warms_up_and_decays(decay, expected):
    schedule = make_schedule(OptimizerConfig(learning_rate=3, warmup=0.34, decay=decay), total_steps=6)
    assert [float(schedule(step)) for step in range(6)] == pytest.approx(expected, abs=1e-4)


def test_weight_decay_spares_biases_and_gains():
    optimizer = make_optimizer(OptimizerConfig(learning_rate=1, weight_decay=0.5), total_steps=1)
    params = {"kernel": np.ones((1, 1), "f"), "bias": np.ones(1, "f")}
    updates, _ = optimizer.update(jax.tree.map(np.zeros_like, params), optimizer.init(params), params)
    assert (updates["kernel"].item(), updates["bias"].item()) == (-0.5, 0)


def test_clipping_hides_the_size_of_a_spike():
    def second_update(spike, clip_norm):
        optimizer, params = make_optimizer(OptimizerConfig(learning_rate=1, clip_norm=clip_norm), 2), np.zeros(1, "f")
        _, state = optimizer.update(np.float32([spike]), optimizer.init(params), params)
        return optimizer.update(np.float32([0.5]), state, params)[0].item()

    assert second_update(100.0, clip_norm=1) == pytest.approx(second_update(1.0, clip_norm=None))
    assert second_update(100.0, clip_norm=None) != pytest.approx(second_update(1.0, clip_norm=None))


def test_adadelta_follows_its_paper():
    config = qajax.load_config("bidaf-squad1-paper").optimizer
    optimizer, params = make_optimizer(config, total_steps=3), np.ones((1, 1), "f")
    state, squared_gradient, squared_step = optimizer.init(params), 0.0, 0.0
    for gradient in (3.0, -0.5, 2.0):
        squared_gradient = 0.95 * squared_gradient + 0.05 * gradient**2
        step = -gradient * ((squared_step + 1e-8) / (squared_gradient + 1e-8)) ** 0.5
        squared_step = 0.95 * squared_step + 0.05 * step**2
        update, state = optimizer.update(gradient * params, state, params)
        assert update.item() == pytest.approx(0.5 * step, rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "rate", "warns"),
    [("adamw", 1, True), ("adamw", 2e-3, False), ("adadelta", 2e-3, True), ("adadelta", 1, False)],
)
def test_one_optimizers_rate_given_to_the_other_earns_a_warning(caplog, kind, rate, warns):
    warn_of_misfit_rate(OptimizerConfig(type=kind, learning_rate=rate))
    assert ("usually takes" in caplog.text) == warns


def test_the_average_forgets_the_initial_weights_at_once_and_settles_at_its_decay():
    average, update = 1e6, jax.jit(update_average)
    for step in range(1, 201):
        average = update(average, float(step), 0.999, step)
    assert 175 < average < 185
    assert update(1.0, 0.0, 0.999, 20_000) == pytest.approx(0.999)


def test_the_averaged_weights_are_the_ones_that_load(word_runs):
    folder = word_runs("bidaf").folder
    loaded = qajax.load(folder).params
    trees, _ = Checkpoints(folder / "checkpoints").restore(150, {"unaveraged": loaded})
    distance = np.linalg.norm(probe.flat(loaded) - probe.flat(trees["unaveraged"]))
    assert 0 < distance < 0.05 * np.linalg.norm(probe.flat(loaded))


@pytest.mark.parametrize(("steps", "peak"), [(20, 0.2), (100, 1.0), (500, 1.0)])
def test_a_short_run_peaks_lower(steps, peak):
    schedule = make_schedule(OptimizerConfig(learning_rate=1.0, full_rate_steps=100), steps)
    assert schedule(np.arange(steps)).max() == pytest.approx(peak)


@pytest.mark.parametrize(("steps_per_epoch", "steps"), [(5, 15), (120, 300), (4000, 8000)])
def test_automatic_epochs_suit_the_size_of_the_data(steps_per_epoch, steps):
    assert TrainConfig(epochs="auto").total_steps(steps_per_epoch) == steps


def test_forward_mode_works_through_a_users_module_on_a_gpu(recipe, model):
    batch = jax.tree.map(lambda leaf: leaf[:, 0], probe.five_windows(model, 5))
    with as_on("gpu"):
        module = qajax.load(qajax.load_config(recipe, {"train.precision": "bfloat16"})).module

    def measure(params):
        return module.apply({"params": params}, *batch.inputs).start_logits.sum()

    gradient = jax.jit(jax.grad(measure))(model.params)
    _, slope = jax.jit(lambda params: jax.jvp(measure, (params,), (gradient,)))(model.params)
    assert slope == pytest.approx(np.square(probe.flat(gradient)).sum(), rel=0.03)
    assert module.encoder.target.fused_attention is None  # cuDNN's kernel has no forward mode.


def test_a_replica_keeps_its_values_when_the_source_is_edited():
    memory = np.ones(4096, np.float32)
    views = [memory[first : first + 1024] for first in range(16)]  # One of them has any alignment that XLA wants.
    replicas = jax.block_until_ready(replicate(views))
    memory[:] = 0
    assert np.all(unreplicate(replicas))
