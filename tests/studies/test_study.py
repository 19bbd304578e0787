import flax.linen as nn
import pytest

import qajax
from qajax import QajaxError
from qajax.models.own_module import config_class_for
from qajax.recipe import MODELS, shipped_studies
from qajax.studies.study import Study, read_study, variant_recipes
from qajax.studies.sweep import plan_sweep


@pytest.fixture
def write(tmp_path):
    def written(text):
        (tmp_path / "study.yaml").write_text(f"recipe: quickstart\n{text}")
        return tmp_path / "study.yaml"

    return written


@pytest.mark.parametrize("name", shipped_studies())
def test_a_shipped_study_has_distinct_variants_and_three_seeds(name, caplog):
    study = read_study(name)
    assert len(variant_recipes(study, name, {})) >= 2
    assert len(study.seeds) == 3
    assert study.description
    assert not caplog.text


def test_variants_cross_the_grid_and_later_overrides_win(write):
    study = read_study(
        write(
            "overrides: {train: {epochs: 3, log_every: 3}}\n"
            "variants: {16: , long: {train.epochs: 5, train.log_every: 5}}\n"
            "grid: {optimizer.learning_rate: [1e-5, 0.5], model.pretrained: [a/b]}"
        )
    )
    recipes = variant_recipes(study, "s", {"train.log_every": "7"})
    assert {name: (r.train.epochs, r.optimizer.learning_rate, r.train.log_every) for name, r in recipes.items()} == {
        "16,learning_rate=1e-5,pretrained=a_b": (3, 1e-5, 7),
        "16,learning_rate=0.5,pretrained=a_b": (3, 0.5, 7),
        "long,learning_rate=1e-5,pretrained=a_b": (5, 1e-5, 7),
        "long,learning_rate=0.5,pretrained=a_b": (5, 0.5, 7),
    }


def test_an_override_of_one_models_key_reaches_only_that_model():
    study = read_study("three-models")
    recipes = variant_recipes(study, "s", {"model.units": 8, "model.pretrained": "mine"})
    assert (recipes["bidaf"].model.units, recipes["docqa"].model.units, recipes["albert"].model.name) == (8, 8, "mine")
    assert (recipes["bidaf"].model.pretrained, recipes["docqa"].model.pretrained) == (None, None)
    alike = variant_recipes(read_study("docqa-dropout"), "s", {"model.pretrained": "mine"})
    assert {recipe.model.pretrained for recipe in alike.values()} == {"mine"}
    with pytest.raises(QajaxError, match=r"unknown key 'model\.unit'"):
        variant_recipes(study, "s", {"model.unit": 8})


def test_shards_divide_the_runs_between_them(tmp_path):
    whole = [job.folder.address for job in plan_sweep("reinit", tmp_path).jobs]
    shards = [
        [job.folder.address for job in plan_sweep("reinit", tmp_path, shard=(index, 5)).jobs] for index in range(5)
    ]
    assert sorted(folder for shard in shards for folder in shard) == sorted(set(whole))
    assert sorted(map(len, shards)) == [2, 2, 2, 3, 3]
    assert {job.config.seed for job in plan_sweep("reinit", tmp_path, shard=(1, 3)).jobs} == {1}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", [], "needs `variants`, a `grid` or both"),
        ("variant: {a: }", [], "Did you mean 'variants'"),
        ("variants: {a: {train.epoch: 1}}", [], "variant a: unknown key 'train.epoch'"),
        ("variants: {a: {recipe: nowhere}}", [], "variant a: nowhere: no such file"),
        ("variants: {../a: }", [], "'../a' cannot name a variant's folder"),
        ("variants: {report.html: }", [], "cannot name a variant's folder"),
        ("variants: {a: , A: }", [], "would share the folder 'a'"),
        ("variants: {off: , on: }", [], "put it in quotes"),
        ("grid: {train.epochs: []}", [], "at least 1 item"),
        ("variants: {a: }\nbaseline: b", [], "'b' is not one of the variants"),
        ("variants: {a: }\nseeds: [1, 1]", [], "listed twice"),
        ("variants: {a: }", ["seed=3"], "pass --seeds"),
        ("variants: {a: }", ["--seeds", "0-2"], "as in 0,1,2"),
        ("variants: {a: }", ["--shard", "2/2"], "Shards count from 0"),
        ("variants: {a: }", ["--shard", "2"], "is written I/N"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(write, cli, tmp_path, text, arguments, message):
    outcome = cli("sweep", write(text), "--out", tmp_path / "out", *arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_study_is_not_a_recipe(cli, tmp_path):
    assert "Run it with `qajax sweep`" in cli("train", "reinit", "--dry-run").err
    assert "Run it with `qajax train`" in cli("sweep", "quickstart", "--out", tmp_path).err


@pytest.mark.parametrize("is_in_the_file", [False, True])
def test_word_vectors_for_all_variants_reach_only_those_that_read_them(is_in_the_file):
    study, glove = read_study("three-models"), {"data.glove": "words.txt"}
    if is_in_the_file:
        study, glove = study.model_copy(update={"overrides": glove}), {}
    recipes = variant_recipes(study, "study", glove)
    assert [recipe.data.glove == "words.txt" for recipe in recipes.values()] == [True, True, False]
    with pytest.raises(qajax.QajaxError, match=r"data\.glove has no effect"):
        variant_recipes(read_study("reinit"), "study", {"data.glove": "words.txt"})


def test_a_studys_own_model_keys_reach_only_the_variants_that_have_them():
    shared = {"model.units": 8, "model.pretrained": "a/b", "model.sketchy": True}
    study = read_study("three-models").model_copy(update={"overrides": shared})
    bidaf, _, albert = (recipe.model for recipe in variant_recipes(study, "study", {}).values())
    assert (bidaf.units, bidaf.pretrained, albert.pretrained, albert.sketchy) == (8, None, "a/b", True)


def test_a_variants_own_start_does_not_keep_the_shared_one_from_another():
    variants = {"own": {"model.pretrained": "runs/a"}, "shared": {}}
    study = Study(recipe="bidaf-squad1", overrides={"model.pretrained": "runs/b"}, variants=variants)
    assert [recipe.model.pretrained for recipe in variant_recipes(study, "study", {}).values()] == ["runs/a", "runs/b"]


def test_an_override_may_complete_one_variants_model_and_skip_it_with_another_key(monkeypatch):
    class Wide(nn.Module):
        width: int

    monkeypatch.setitem(MODELS, "wide", config_class_for("wide", Wide))
    study = Study(recipe="quickstart", variants={"albert": {}, "wide": {"model.type": "wide"}})
    albert, wide = variant_recipes(study, "study", {"model.width": 8, "model.sketchy": True}).values()
    assert (albert.model.sketchy, wide.model.width) == (True, 8)
