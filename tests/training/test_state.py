"""The state that the devices share: its size, its checkpoints, and that sharing it changes no result."""

import os
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import optax
import pytest
import sharing_probe as probe
from flax import traverse_util
from gradient_probe import flat
from hypothesis import given, settings
from hypothesis import strategies as st

import qajax
from qajax.checkpoint import Checkpoints, restore_tree
from qajax.params import by_path
from qajax.training import sharding
from qajax.training.optimizer import OPTIMIZERS, OptimizerConfig, check_optimizer, make_optimizer, rate_factors
from qajax.training.state import StateFormat, join_frozen, split_frozen

SHAPES = st.lists(st.integers(1, 12), max_size=3).map(tuple)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(SHAPES, st.sampled_from([0, 0.5, 1])), max_size=8), st.integers(1, 9))
def test_buffers_give_back_what_was_packed(leaves, devices):
    leaves, rng = [((3,), 1), *leaves], np.random.default_rng(0)
    params = {str(n): np.asarray(rng.standard_normal(shape), "f") for n, (shape, _) in enumerate(leaves)}
    rates = {str(n): rate for n, (_, rate) in enumerate(leaves)}
    trained, frozen = split_frozen(params, rates)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "_MOST_NUMBERS", 200)
        layout = sharding.Layout(trained, rates, devices)
    buffers = list(layout.pack(trained, np))
    assert jax.tree.all(jax.tree.map(np.array_equal, join_frozen(layout.unpack(buffers, np), frozen), params))

    # Each number is in a buffer with its own rate, and with two axes only if it is a matrix's.
    marks = layout.unpack(
        [np.full_like(each, (each.ndim > 2) + 2 * of.rate) for each, of in zip(buffers, layout.buffers, strict=True)],
        np,
    )
    for path, mark in marks.items():
        assert not rates[path] or np.all(mark == (params[path].ndim > 1) + 2 * rates[path])


def test_each_of_eight_devices_holds_an_eighth_of_the_state():
    params = {"kernel": jax.ShapeDtypeStruct((1024, 1024), "f"), "bias": jax.ShapeDtypeStruct((1024,), "f")}
    shapes = StateFormat(params, make_optimizer(OptimizerConfig(), 1), devices=8).shapes
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 3 * 1025 * 1024 // 8 + 2


@pytest.mark.parametrize("optimizer", ["adamw", "lion"])
def test_frozen_parameters_get_no_optimizer_state(recipe, model, tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(OPTIMIZERS, "_functions", {})
    qajax.register_optimizer("lion", optax.lion)
    keys = {"train.max_steps": 2, "optimizer.freeze": "encoder/*", "optimizer.type": optimizer}
    run = qajax.train(qajax.load_config(recipe, keys | {"optimizer.average_decay": 0.9}), tmp_path, init=model)
    saved = jax.tree.leaves(restore_tree(Checkpoints(tmp_path / "checkpoints").folder.read() / "2/optimizer"))
    trained = run.result["parameters"] - run.result["frozen_parameters"]
    assert sum(np.size(leaf) for leaf in saved if np.ndim(leaf)) == trained * {"adamw": 2, "lion": 1}[optimizer]
    before, after = by_path(model.params), by_path(qajax.load(tmp_path, "latest").params)
    changed = {path.partition("/")[0] for path in before if not np.array_equal(before[path], after[path])}
    assert changed == {"heads"}


@pytest.mark.parametrize("labelling", ["flax", "jax", "whole tree", "prefix"])
def test_an_optimizer_that_labels_the_parameters_takes_frozen_ones(monkeypatch, labelling):
    labels = {
        "flax": partial(traverse_util.path_aware_map, lambda _, leaf: leaf.ndim),
        "jax": partial(jax.tree.map, np.ndim),
        "whole tree": jax.tree.map(np.ndim, probe.start()),
        "prefix": {"first": 1, "second": 2},
    }[labelling]
    monkeypatch.setattr(OPTIMIZERS, "_functions", {})
    qajax.register_optimizer(
        "parts",
        lambda learning_rate: optax.partition({1: optax.sgd(learning_rate), 2: optax.adam(learning_rate)}, labels),
    )
    check_optimizer(OptimizerConfig(type="parts", freeze="first/*"), probe.start())


def plain_optax(name):
    """Returns the weights after the probe's steps, with no buffers or devices, and with Optax's own clipping."""
    config, params = probe.CONFIGS[name], probe.start()
    rates = rate_factors(config, params)
    schedule = optax.linear_schedule(config.learning_rate, 0, probe.STEPS)
    make = {"adamw": optax.adamw, "lamb": optax.lamb}[name]
    matrices = jax.tree.map(lambda leaf: leaf.ndim > 1, params)
    optimizer = make(schedule, eps=1e-6, weight_decay=config.weight_decay, mask=matrices)
    optimizer = optax.chain(optax.clip_by_global_norm(config.clip_norm), optimizer)
    state = optimizer.init(params)
    for step in range(probe.STEPS):
        gradient = jax.grad(lambda params, step=step: probe.loss(params, probe.batch(step), None).total / probe.ROWS)(
            params
        )
        gradient = jax.tree.map(lambda leaf, rate: leaf * bool(rate), gradient, rates)
        updates, state = optimizer.update(gradient, state, params)
        params = optax.apply_updates(params, jax.tree.map(np.multiply, updates, rates))
    return flat(params)


def test_a_run_moves_among_four_three_and_one_devices_and_ends_as_plain_optax_does(tmp_path):
    for devices, last in ((4, 2), (3, 4), (1, probe.STEPS)):
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, probe.__file__, tmp_path, str(last)], env=environment, check=True)
    for name in probe.CONFIGS:
        trees, _ = Checkpoints(tmp_path / name / "checkpoints").restore(probe.STEPS, {"params": probe.start()})
        expected = plain_optax(name)
        assert np.abs(flat(trees["params"]) - expected).max() < 1e-4 * np.abs(expected - flat(probe.start())).max()
