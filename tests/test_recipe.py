from pathlib import Path

import pydantic
import pytest

import qajax
from qajax import QajaxError
from qajax.config import flatten, parse_overrides, to_yaml
from qajax.recipe import shipped_recipes


def from_arguments(*arguments):
    return qajax.load_config("quickstart", parse_overrides(arguments))


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_survive_a_round_trip_through_yaml(name, tmp_path):
    recipe = qajax.load_config(name)
    (tmp_path / "copy.yaml").write_text(to_yaml(recipe))
    assert qajax.load_config(tmp_path / "copy.yaml") == recipe
    assert recipe.description


def test_overrides_take_the_type_of_their_key():
    recipe = from_arguments(
        "optimizer.learning_rate=3e-5", "data.train=no", "data.eval=null", "train.remat=true", "data.holdout=a=b.json"
    )
    assert recipe.optimizer.learning_rate == 3e-5
    assert (recipe.data.train, recipe.data.eval, recipe.data.holdout) == ("no", None, "a=b.json")
    assert recipe.train.remat is True
    assert recipe.train.batch_size == qajax.load_config("quickstart").train.batch_size
    assert from_arguments("data.holdout=0.25").data.holdout == 0.25
    assert qajax.load_config("quickstart", {"data.train": Path("a/b.json")}).data.train == "a/b.json"


def test_yaml_reads_a_rate_without_a_decimal_point(tmp_path):
    (tmp_path / "r.yaml").write_text("optimizer:\n  learning_rate: 6e-6\n")
    assert qajax.load_config(tmp_path / "r.yaml").optimizer.learning_rate == 6e-6


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("optimizer.learning_rte", "optimizer.learning_rate"),
        ("optimiser.learning_rate", "optimizer.learning_rate"),
        ("train.learning_rate", "optimizer.learning_rate"),
        ("optimizer.lr", "optimizer.learning_rate"),
        ("batch_size", "train.batch_size"),
        ("train.epoch", "train.epochs"),
    ],
)
def test_a_mistyped_key_names_the_nearest(typed, meant):
    with pytest.raises(QajaxError, match=f"unknown key '{typed}'. Did you mean '{meant}'"):
        from_arguments(f"{typed}=1")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("train.batch_size=0", "train.batch_size: input should be greater than 0"),
        ("train.batch_size=2.5", "train.batch_size: .*integer"),
        ("train.precision=fp16", "'auto', 'bfloat16' or 'float32'"),
        ("optimizer.learning_rate=nan", "finite"),
        ("data.holdout=1.5", "data.holdout: .*fraction"),
        ("windows.max_length=64", "leave room for the context"),
        ("train=3", "train is a section"),
        ("train.epochs", "key=value"),
    ],
)
def test_a_bad_value_names_its_key_and_cause(argument, message):
    with pytest.raises(QajaxError, match=message):
        from_arguments(argument)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntrain: [1\n", "r.yaml, line 3: not valid YAML"),
        ("train:\n  epochs: 1\ntrain:\n  batch_size: 2\n", "line 3.*'train' appears more than once"),
        ("seed: !!python/object/apply:os.getpid []\n", "line 1: not valid YAML"),
        ("optimizer:\n  weight_decay: no\n", "optimizer.weight_decay: true and false"),
        ("train.epochs: 1\n", "indent each key under its section"),
        ("- 1\n", "key: value"),
    ],
)
def test_a_bad_file_names_the_place(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(QajaxError, match=message):
        qajax.load_config(tmp_path / "r.yaml")


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("bidaf-squad1", {"model.mode": "merge"}, "unknown key 'model.mode'. It belongs to another model.type"),
        ("bidaf-squad1", {"model.unit": 3}, "Did you mean 'model.units'"),
        ("bidaf-squad1", {"model.type": "qanet"}, "must be one of retro_reader, bidaf, docqa, gpt"),
        ("bidaf-squad1", {"model.cell": "rnn"}, "model.cell: input should be 'lstm' or 'gru'"),
        ("docqa-sigmoid-paper", {"model.no_answer": False}, "no_answer cannot be false"),
    ],
)
def test_each_model_has_keys_of_its_own(name, overrides, message):
    with pytest.raises(QajaxError, match=message):
        qajax.load_config(name, overrides)


def test_confidence_is_another_name_for_the_no_answer_mode():
    assert qajax.load_config("docqa-squad1", {"model.mode": "confidence"}).model.mode == "no-answer"


def test_an_unknown_recipe_names_the_nearest():
    with pytest.raises(QajaxError, match="Did you mean 'albert-squad2'"):
        qajax.load_config("albert-squad")


def test_recipes_are_frozen():
    with pytest.raises(pydantic.ValidationError):
        qajax.load_config("quickstart").train.epochs = 3


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("albert-squad2", "data.glove", "words.txt"),
        ("gpt-cola", "data.unanswerable_rate", 0.5),
        ("gpt-cola", "data.min_unanswerable", 0),
        ("gpt-pretrain", "model.lm_weight", 1),
        ("gpt-pretrain", "data.skip_bad", True),
    ],
)
def test_a_key_that_the_model_does_not_use_is_refused_and_not_stored(name, key, value):
    with pytest.raises(qajax.QajaxError, match=f"{key} has no effect on"):
        qajax.load_config(name, {key: value})
    assert key not in flatten(qajax.load_config(name).model_dump())
