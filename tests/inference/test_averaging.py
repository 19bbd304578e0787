import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
import toy

import qajax
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.params import by_path, fingerprint, from_paths


@pytest.fixture(scope="module")
def trained(run):
    return qajax.load(run.folder)


def with_recipe(model, overrides):
    return replace(model, config=qajax.load_config(model.config, overrides))


def test_it_is_the_mean_with_every_training_paragraph_and_no_calibration(run, trained, held_out):
    doubled = jax.tree.map(lambda leaf: 2 * leaf, trained.params)
    other = replace(
        with_recipe(trained, {"model.dropout": 0.3}), params=doubled, threshold=3.0, trained_on=frozenset("x")
    )
    soup = qajax.average([run.folder, other, other])
    for path, leaf in by_path(soup.params).items():
        assert leaf.dtype == np.float32
        np.testing.assert_allclose(leaf, 5 / 3 * by_path(trained.params)[path], rtol=1e-6)
    assert (soup.threshold, soup.trained_on) == (pytest.approx(trained.threshold / 3 + 2), trained.trained_on | {"x"})
    same = qajax.average([qajax.calibrate(trained, held_out)] * 3)
    assert (fingerprint(same.params), same.calibrations) == (fingerprint(trained.params), {})


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model.encoder.blocks": [0]}, "different architectures: model.encoder.blocks"),
        ({"model.pretrained": "a/b"}, "different weights: .* and a/b"),
        ({"model.revision": "0123"}, "different weights: .*@0123"),
        ({"surgery.reinit": "*/ffn/*"}, "differ in surgery"),
    ],
)
def test_it_refuses_other_recipes(trained, overrides, cause):
    with pytest.raises(qajax.QajaxError, match=rf"models\[0\] and models\[1\] .*{cause}"):
        qajax.average([trained, with_recipe(trained, overrides)])


def test_it_refuses_other_tokenizers_and_what_is_no_list_of_models(trained):
    tokenizer = SubwordTokenizer(toy.tokenizer_definition().replace("apples", "apricots"))
    for models, cause in (
        ([trained, replace(trained, tokenizer=tokenizer)], "different tokenizers"),
        ([trained, qajax.load([trained, trained])], "is an ensemble"),
        ("runs/a", "takes a list"),
        ([], "takes a list"),
    ):
        with pytest.raises(qajax.QajaxError, match=cause):
            qajax.average(models)


def test_a_start_shows_in_the_manifest_the_seed_or_the_weights(run, trained, tmp_path):
    manifest = shutil.copytree(run.folder, tmp_path / "run") / "run.json"
    assert qajax.average([run.folder, manifest.parent]).can_answer
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"pretrained_sha256": "other"}))
    with pytest.raises(qajax.QajaxError, match=r"hashes in their run\.json"):
        qajax.average([run.folder, manifest.parent])

    with pytest.raises(qajax.QajaxError, match="the seeds 1 and 2"):
        qajax.average([with_recipe(trained, {"surgery.reinit": "*/ffn/*", "seed": seed}) for seed in (1, 2)])

    path, leaves = "encoder/block_0/ffn_output/kernel", by_path(trained.params)
    redrawn = from_paths(leaves | {path: np.random.default_rng(0).normal(size=leaves[path].shape)})
    with pytest.raises(qajax.QajaxError, match=f"nothing relates their {path}"):
        qajax.average([trained, replace(trained, params=redrawn)])


@pytest.mark.slow
def test_seeds_of_one_pretrained_encoder_average_to_a_reader(run, recipe, held_out, tmp_path, caplog):
    other = qajax.train(qajax.load_config(recipe, {"seed": 1}), tmp_path / "run")
    soup = qajax.export(qajax.average([run.folder, other.folder]), tmp_path / "soup")
    assert "different seeds" in caplog.text
    *alone, together = (
        qajax.Reader.load(each).evaluate(held_out)["best_f1"] for each in (run.folder, other.folder, soup)
    )
    assert together > min(alone) - 5 > 70


@pytest.mark.slow
def test_seeds_from_scratch_are_different_starts(word_runs, word_recipes, gpt_run, trained):
    bidaf = word_runs("bidaf").folder
    assert qajax.Reader(qajax.average([bidaf, bidaf])).ask("What does Flo sell?", "Flo sells drums.").candidates
    assert qajax.LanguageModel(qajax.average([gpt_run.folder, gpt_run.folder]))
    with pytest.raises(qajax.QajaxError, match="the seeds 0 and 1"):
        qajax.average([bidaf, qajax.load(qajax.load_config(word_recipes["bidaf"], {"seed": 1}))])
    with pytest.raises(qajax.QajaxError, match=r"model\.type is bidaf and retro_reader"):
        qajax.average([bidaf, trained])
