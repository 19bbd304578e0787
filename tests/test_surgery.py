import json
import logging
from dataclasses import replace

import jax
import numpy as np
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.data.batching.windows import cut_windows
from qajax.params import by_path, fingerprint
from qajax.runs.plan import make_plan
from qajax.tasks.span_qa.jax_runner import apply_reader
from qajax.tasks.span_qa.task import SpanTask

LAYER = "encoder/block_0/ffn_output/*"
KERNEL, BIAS = (LAYER.replace("*", leaf) for leaf in ("kernel", "bias"))


@pytest.fixture(scope="module")
def deep(recipe, tmp_path_factory):
    checkpoint = toy.write_checkpoint(tmp_path_factory.mktemp("deep"), num_hidden_layers=4)
    return qajax.load(qajax.load_config(recipe, {"model.pretrained": checkpoint}))


def changed(before, after):
    before, after = by_path(before.params), by_path(after.params)
    return {path for path in after if path not in before or not np.array_equal(before[path], after[path])}


def outputs(model):
    batch = cut_windows(toy.shop_questions(2), model.tokenizer, model.config.windows).batch(range(4), 4, 32)
    return np.concatenate(
        [np.ravel(each) for each in jax.jit(apply_reader, static_argnums=0)(model.module, model.params, batch)]
    )


def test_reinit_redraws_only_what_matches_and_leaves_its_argument_alone(model, caplog):
    before = fingerprint(model.params)
    with caplog.at_level(logging.INFO, "qajax"):
        reset = qajax.reinit(model, LAYER, jax.random.key(1))
    leaves = by_path(reset.params)
    assert changed(model, reset) == {KERNEL, BIAS}
    assert leaves[KERNEL].std() == pytest.approx(toy.CONFIG["initializer_range"], rel=0.1)
    assert not leaves[BIAS].any()
    assert fingerprint(model.params) == before
    assert f"Reset 1,568 parameters at strength 1: {BIAS}, {KERNEL}" in caplog.text
    assert not changed(reset, qajax.reinit(model, [LAYER], 1))
    assert changed(reset, qajax.reinit(model, LAYER, 2)) == {KERNEL}


def test_strength_blends_old_and_fresh_values(model):
    old, none, quarter, fresh = (
        by_path(each.params)[KERNEL]
        for each in (model, *(qajax.reinit(model, LAYER, 0, strength=s) for s in (0, 0.25, 1)))
    )
    np.testing.assert_array_equal(none, old)
    np.testing.assert_allclose(quarter, 0.75 * old + 0.25 * fresh, atol=1e-7)
    assert quarter.dtype == np.float32


def test_a_recurrent_reader_is_reset_by_its_own_initializers(word_recipes):
    model = qajax.load(word_recipes["bidaf"])
    trained = replace(model, params=jax.tree.map(lambda leaf: leaf + 1, model.params))
    bias = by_path(qajax.reinit(trained, "modelling_1/*", 0).params)["modelling_1/forward/bias"]
    assert bias.tolist() == [0] * 8 + [1] * 8 + [0] * 16
    with pytest.raises(QajaxError, match="no transformer encoder"):
        qajax.untie(trained)


@pytest.mark.parametrize(("steps", "blocks"), [(1, (0, 0, 0, 1)), (2, (0, 0, 1, 2)), (4, (0, 1, 2, 3))])
def test_untying_changes_no_output(deep, steps, blocks):
    untied = qajax.untie(deep, steps)
    assert untied.config.model.encoder.blocks == blocks
    np.testing.assert_allclose(outputs(untied), outputs(deep), atol=1e-6)
    assert qajax.untie(untied, steps) is untied
    assert set(deep.params["encoder"]) == {"embeddings", "block_0"}


def test_the_last_scope_resets_only_the_copies(deep):
    untied, reset = qajax.untie(deep, 2), qajax.reinit(deep, LAYER, 0, scope="last", steps=2)
    assert changed(untied, reset) == {path.replace("_0", f"_{n}") for path in (KERNEL, BIAS) for n in (1, 2)}
    assert not changed(reset, qajax.reinit(untied, "encoder/block_[12]/ffn_output/*", 0))


def test_the_last_scope_means_the_top_layers_where_none_is_shared(deep):
    unshared = qajax.untie(deep, 4)
    reset = qajax.reinit(unshared, "encoder/*", 0, scope="last")
    assert changed(unshared, reset) == {path for path in by_path(reset.params) if "/block_3/" in path}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"patterns": "encoder/block_0/ffn_output"}, f"matches no parameter.*nearest are {BIAS}, {KERNEL}\\."),
        ({"patterns": [LAYER, "encoder/block_0/fnn_output/*"]}, "'encoder/block_0/fnn_output/.*nearest.*ffn_output"),
        ({"patterns": []}, "no pattern"),
        ({"strength": 1.5}, "strength: input should be less than or equal to 1"),
        ({"scope": "last", "steps": 3}, "has 2 steps"),
        ({"steps": 2}, "the scope is 'shared'"),
        ({"patterns": "heads/*", "scope": "last"}, "matches nothing in an encoder block"),
    ],
)
def test_a_mistake_is_named(model, arguments, message):
    with pytest.raises(QajaxError, match=message):
        qajax.reinit(model, **{"patterns": LAYER, "key": 0} | arguments)


def test_a_recipes_surgery_happens_once_however_the_run_starts(recipe, model):
    config = qajax.load_config(recipe, {"surgery": {"reinit": LAYER, "scope": "last", "strength": 0.5}})
    loaded = qajax.load(config)
    assert changed(qajax.untie(model), loaded) == {KERNEL.replace("_0", "_1"), BIAS.replace("_0", "_1")}
    for again in (*(make_plan(config, init).model for init in (None, model, loaded)), qajax.load(loaded.config)):
        assert fingerprint(again.params) == fingerprint(loaded.params)


@pytest.mark.parametrize("from_python", [False, True], ids=["in the recipe", "given as init"])
def test_an_untied_model_trains_resumes_and_exports(recipe, model, from_python, tmp_path, monkeypatch, caplog):
    surgery = {} if from_python else {"surgery": {"reinit": LAYER, "scope": "last"}}
    config = qajax.load_config(recipe, {"train.max_steps": 30, **surgery})
    init = qajax.reinit(model, LAYER, 0, scope="last") if from_python else None
    unbroken, batch = qajax.train(config, tmp_path / "unbroken", init=init), SpanTask.batch

    def interrupted(task, step):
        if step == 27:
            raise KeyboardInterrupt
        return batch(task, step)

    with monkeypatch.context() as patch:
        patch.setattr(SpanTask, "batch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            qajax.train(config, tmp_path / "broken", init=init)
    with caplog.at_level(logging.INFO, "qajax"):
        resumed = qajax.train(config, tmp_path / "broken", init=init)
    assert "Resuming from step 25" in caplog.text
    assert "Reset" not in caplog.text

    exported = qajax.load(qajax.export(resumed.folder, tmp_path / "export"))
    assert fingerprint(exported.params) == fingerprint(qajax.load(unbroken.folder).params)
    first, second = (exported.params["encoder"][f"block_{n}"]["ffn"]["kernel"] for n in (0, 1))
    assert not np.allclose(first, second)


def test_freezing_and_rate_scaling_go_by_the_same_patterns(recipe, model, tmp_path):
    def moves(name, overrides):
        config = qajax.load_config(recipe, {"train.max_steps": 1, "optimizer.clip_norm": None, **overrides})
        after = by_path(qajax.load(qajax.train(config, tmp_path / name).folder).params)
        return {path: after[path] - leaf for path, leaf in by_path(model.params).items()}

    plain = moves("plain", {})
    rates = {"optimizer.freeze": "encoder/embeddings/*", "optimizer.rate_scale": {LAYER: 3, "*_output/bias": 2}}
    for path, move in moves("scaled", rates).items():
        factor = 0 if path.startswith("encoder/embeddings") else {KERNEL: 3, BIAS: 6}.get(path, 1)
        if factor == 0:
            assert plain[path].any()
            assert not move.any()
        elif not path.endswith(("key/bias", "span/bias")):  # Their gradient is only rounding, which Adam magnifies.
            np.testing.assert_allclose(move, factor * plain[path], atol=2e-4)
    with pytest.raises(QajaxError, match=r"rate_scale\.heads/\* is None there and 2"):
        moves("scaled", rates | {"optimizer.rate_scale.heads/*": 2})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optimizer.freeze": "*"}, "nothing is left to train"),
        ({"optimizer.freeze": "encoder"}, "optimizer.freeze: 'encoder' matches no"),
        ({"optimizer.rate_scale": {"head/*": 2}}, "optimizer.rate_scale: .*nearest are heads/"),
        ({"surgery.reinit": "pooler/*"}, "surgery.reinit: 'pooler/"),
        ({"surgery.scope": "last"}, "no pattern to reset"),
    ],
)
def test_a_bad_pattern_stops_a_run_before_its_folder_exists(recipe, tmp_path, overrides, message):
    with pytest.raises(QajaxError, match=message):
        qajax.train(qajax.load_config(recipe, overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_collapsed_encoder_and_a_loss_at_chance_are_reported(recipe, model, run, tmp_path, caplog):
    params = jax.tree.map(np.array, model.params)
    params["encoder"]["embeddings"]["projection"]["kernel"] *= 0
    config = qajax.load_config(recipe, {"train.max_steps": 60, "optimizer.freeze": "encoder/embeddings/*"})
    collapsed = qajax.train(config, tmp_path, init=replace(model, params=params))
    assert "Step 0: the encoder has collapsed" in caplog.text
    assert "Step 60: the loss is at chance" in caplog.text
    assert len(collapsed.result["symptoms"]) == 2
    assert run.result["symptoms"] == []


def test_params_lists_the_paths(cli, run, recipe_file):
    listed = json.loads(cli("params", run.folder, "--json").out)
    assert listed["params"][KERNEL] == {"shape": [48, 32], "count": 1536}
    assert listed["total"] == run.result["parameters"]
    assert cli("params", recipe_file, LAYER).out.split("\n")[2].split() == [KERNEL, "48", "x", "32", "1,536"]
    assert cli("params", run.folder, "nothing").status == 2
