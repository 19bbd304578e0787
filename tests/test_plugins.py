"""Users' own objectives and optimizers, the `loss` section, and `--plugin`."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import qajax
from qajax import QajaxError
from qajax.cli.app import app
from qajax.params import by_path, fingerprint
from qajax.plugins.registry import import_plugin
from qajax.runs.plan import make_plan
from qajax.training.optimizer import OPTIMIZERS, OptimizerConfig, make_optimizer, rate_factors

PLUGIN = Path(__file__).parents[1] / "examples" / "plugin.py"
KEYS = {"model.type": "tagger", "loss.type": "with-tagging", "optimizer.type": "lion"}


def training_rows(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if row["split"] == "train"]


def test_the_terms_are_logged_apart_and_add_up(run):
    for row in training_rows(run.folder):
        assert row["loss_start"] + row["loss_end"] + row["loss_answerability"] == pytest.approx(row["loss"], rel=1e-5)


def test_a_plugin_trains_resumes_and_exports_and_only_the_flag_imports_it(cli, recipe, forget, tmp_path):
    values = recipe.model_dump(mode="json") | {"model": {"pretrained": recipe.model.pretrained}}
    (file := tmp_path / "recipe.yaml").write_text(json.dumps(values))
    keys = {**KEYS, "loss.options.gamma": 1, "loss.weights.answerability": 0, "optimizer.options.b2": "9.8e-1"}
    keys |= {"optimizer.learning_rate": 4e-3, "train.micro_batch_size": 4}
    train = ["train", file, *(f"{key}={value}" for key, value in keys.items()), "--out"]
    assert "--plugin" in cli(*train, tmp_path / "whole").err
    assert cli(*train, tmp_path / "whole", "--plugin", PLUGIN).status == 0
    assert json.loads((tmp_path / "whole" / "result.json").read_text())["metrics"]["HasAns_f1"] > 90
    row = training_rows(tmp_path / "whole")[0]
    assert row["loss_start"] + row["loss_end"] + row["loss_tagging"] == pytest.approx(row["loss"], rel=1e-5)
    assert row["loss_answerability"] > 0

    def stop_at_30(progress):
        if progress.stage == "training" and progress.done == 30:
            raise KeyboardInterrupt

    config = qajax.load_config(file, keys)
    with pytest.raises(KeyboardInterrupt), qajax.on_progress(stop_at_30):
        qajax.train(config, tmp_path / "resumed")
    qajax.train(config, tmp_path / "resumed")
    assert len({fingerprint(qajax.load(tmp_path / name, "latest").params) for name in ("whole", "resumed")}) == 1
    assert (
        training_rows(tmp_path / "resumed")[2]["loss_tagging"] == training_rows(tmp_path / "whole")[2]["loss_tagging"]
    )

    (edited := tmp_path / "plugin.py").write_text(
        PLUGIN.read_text().replace("batch.answer[:, 1:]", "batch.answer[:, :1]")
    )
    assert "loss.type=with-tagging: its code has changed" in cli(*train, tmp_path / "whole", "--plugin", edited).err
    assert cli(*train, tmp_path / "whole", "--plugin", PLUGIN).status == 0

    export = qajax.export(tmp_path / "whole", tmp_path / "export")
    forget()
    for folder in (tmp_path / "whole", export):
        refused = cli("params", folder)
        assert refused.status == 2
        assert "'tagger', which 'plugin.py' registered" in refused.err
    assert cli("--plugin", PLUGIN, "params", export).status == 0


def test_a_trained_model_opens_without_its_objective_and_its_optimizer(run, forget, tmp_path):
    qajax.register_objective("mine", lambda output, batch, terms: terms)
    qajax.register_optimizer("sgd", optax.sgd)
    model = qajax.load(run.folder)
    config = qajax.load_config(model.config, {"loss.type": "mine", "optimizer.type": "sgd"})
    export = qajax.export(qajax.Model(config, model.params, model.tokenizer), tmp_path / "export")
    forget()
    assert qajax.Reader.load(export).ask("What does Ada sell?", "Ada sells boats. Shop 3 is open.").answer == "boats"
    with pytest.raises(QajaxError, match=r"loss\.type is 'mine', which is not registered"):
        qajax.train(qajax.load(export).config, tmp_path / "again")


def test_a_study_without_its_plugin_is_refused_before_any_run(recipe_file, tmp_path):
    (tmp_path / "study.yaml").write_text(f"recipe: {recipe_file}\nvariants:\n  a:\n  b: {{optimizer.type: lion}}\n")
    with pytest.raises(QajaxError, match=r"variant b: optimizer\.type is 'lion', which is not registered"):
        qajax.sweep(tmp_path / "study.yaml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_every_command_takes_a_plugin(cli):
    for command in app.registered_commands:
        assert "--plugin" in cli(command.name or command.callback.__name__, "--help").out


def test_a_plugin_is_a_file_or_a_module_and_may_import_its_neighbours(cli, tmp_path, monkeypatch):
    (tmp_path / "my_rates.py").write_text("import optax, qajax\nqajax.register_optimizer('sgd', optax.sgd)\n")
    (tmp_path / "json.PY").write_text("import my_rates\n")
    monkeypatch.chdir(tmp_path)
    for name in ("my_rates", tmp_path / "json.PY"):
        assert cli("recipes", "--plugin", name).status == 0
        assert OPTIMIZERS._functions.pop("sgd") is optax.sgd
        del sys.modules["my_rates"]
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("gone.py", None, "is neither a .py file nor"),
        ("no_such_module", None, "there is no module no_such_module"),
        ("needs.py", "import no_such_module", "there is no module no_such_module"),
        ("typo.py", "\ndef f(:", "typo.py, line 2"),
    ],
)
def test_a_plugin_that_cannot_be_imported_gets_one_message(cli, tmp_path, monkeypatch, name, code, message):
    monkeypatch.chdir(tmp_path)
    if code:
        Path(name).write_text(code)
    status, _, err = cli("recipes", "--plugin", name)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"loss.weights.answerable": 0}, "no term 'answerable'. Did you mean 'answerability'"),
        ({"loss.weights": {"start": 0, "end": 0, "answerability": 0}}, "nothing is left to learn"),
        ({"loss.type": "mean"}, r"'mean' has the shape \(\). Leave the mean"),
        ({"loss": {"type": "mean", "options": {"gama": 2}}}, "'gama'. Its options are gamma"),
        ({"loss": {"type": "mean", "label_smoothing": 0.1}}, "label_smoothing: has no effect"),
        ({"optimizer.type": "sdg"}, "Did you mean 'sgd'"),
        ({"optimizer.options.b1": 0.8}, "options are for an optimizer of your own"),
        ({"optimizer": {"type": "sgd", "beta1": 0.8}}, "beta1: has no effect on 'sgd'"),
        ({"optimizer": {"type": "sgd", "options": {"learning_rate": 1}}}, "qajax passes that argument itself"),
        ({"optimizer.type": "lbfgs"}, "'lbfgs' cannot make an update"),
    ],
)
def test_a_mistake_is_found_before_the_run_begins(recipe, model, keys, message):
    qajax.register_objective("mean", lambda output, batch, gamma=1: output.start_logits.mean())
    qajax.register_optimizer("sgd", optax.sgd)
    qajax.register_optimizer("lbfgs", optax.lbfgs)
    with pytest.raises(QajaxError, match=message):
        make_plan(qajax.load_config(recipe, keys), model)


@pytest.mark.parametrize(("name", "optimizer"), [("adamw", optax.adamw), ("mine", optax.sgd(0.1)), (" ", optax.sgd)])
def test_what_cannot_be_an_optimizer_is_refused(name, optimizer):
    with pytest.raises(QajaxError, match="register_optimizer"):
        qajax.register_optimizer(name, optimizer)


@pytest.mark.parametrize("optimizer", [optax.sgd, optax.lion])
def test_any_optimizer_decays_the_matrices_once(optimizer):
    qajax.register_optimizer("mine", optimizer)
    made = make_optimizer(OptimizerConfig(type="mine", learning_rate=0.5, weight_decay=0.5), total_steps=1)
    params = {"kernel": np.ones((1, 1), "f"), "bias": np.ones(1, "f")}
    updates, _ = made.update(jax.tree.map(np.zeros_like, params), made.init(params), params)
    assert (updates["kernel"].item(), updates["bias"].item()) == (-0.25, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adafactor,
        optax.contrib.muon,
        lambda learning_rate: optax.noisy_sgd(learning_rate, key=0),
        lambda learning_rate: optax.MultiSteps(optax.adam(learning_rate), 2),
        lambda learning_rate: optax.chain(optax.adam(learning_rate), optax.contrib.reduce_on_plateau()),
    ],
)
def test_any_optimizers_state_resumes_exactly(recipe, optimizer, tmp_path):
    qajax.register_optimizer("mine", optimizer)
    config = qajax.load_config(recipe, {"optimizer.type": "mine", "train.max_steps": 40, "data.eval": None})

    def stop_at_30(progress):
        if progress.stage == "training" and progress.done == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), qajax.on_progress(stop_at_30):
        qajax.train(config, tmp_path / "resumed")
    runs = [qajax.train(config, tmp_path / name) for name in ("resumed", "whole")]
    assert len({fingerprint(qajax.load(run.folder, "latest").params) for run in runs}) == 1


def test_the_rate_decays_by_layer_and_combines_with_other_factors(model):
    config = OptimizerConfig(layer_decay=0.5, rate_scale={"heads/span/*": 10}, freeze="*/position/*")
    factors = by_path(rate_factors(config, qajax.untie(model).params))
    paths = "heads/span/bias", "encoder/block_1/ffn/bias", "encoder/block_0/ffn/bias", "encoder/embeddings/norm/scale"
    assert [factors[path] for path in paths] == [10, 0.5, 0.25, 0.125]
    assert factors["encoder/embeddings/position/embedding"] == 0
    with pytest.raises(QajaxError, match="no transformer blocks"):
        rate_factors(OptimizerConfig(layer_decay=0.5), {"embeddings": {"word": np.ones(1)}})


CODE = """
import functools, time, flax.linen as nn, jax, numpy as np, optax, qajax
import neighbour

SCALE, WEIGHTS, TABLE, LOG = 2.0, {"start": 1}, np.array([3.0]), []
WEIGHTS["end"] = 13
START = time.time()
SCHEDULE = optax.cosine_decay_schedule(1, 100)

class Inner(nn.Module):
    @nn.compact
    def __call__(self, states):
        return nn.Dense(4)(nn.relu(states)) + self._bias()

    def _bias(self):
        return 0.25

Remat = nn.remat(Inner)

class Head(nn.Module):
    def setup(self):
        self.inner = Remat()

    def __call__(self, token_ids, segment_ids, is_token, train=False):
        return self.inner(token_ids)

class Penalty:
    def __init__(self, size):
        self.size = size

    def __call__(self, value):
        return self.size * value

PENALTY = Penalty(7)

@jax.jit
def scaled(value, power=5):
    return SCALE * value**power

def objective(output, batch, gamma):
    # A comment.
    from deeper.inside import LATE
    LOG.append(time.time() - START + LATE)
    kept = [name for name in WEIGHTS if name in {"start", "end", "more"}]
    return PENALTY(scaled(neighbour.shift(output))) * WEIGHTS[kept[0]] * TABLE

def unused():
    return 1

qajax.load_config("quickstart")

qajax.register_model("tagger", Head)
qajax.register_objective("with-tagging", functools.partial(objective, gamma=6))
qajax.register_optimizer("lion", lambda learning_rate: (optax.lion(learning_rate), SCHEDULE))
"""
NEIGHBOUR = "STEP = 11\n\ndef shift(value):\n    return value + STEP\n\ndef main():\n    return 19\n"


def write_code(folder, old="", new=""):
    (folder / "deeper").mkdir(parents=True)
    for name, text in (("mine.py", CODE), ("neighbour.py", NEIGHBOUR), ("deeper/inside.py", "LATE = 17")):
        (folder / name).write_text(text.replace(old, new))
    return folder / "mine.py"


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("# A comment.", '"""A docstring."""\n\n', None),
        ("return 1\n", "return 2\n", None),
        ("return 19", "return 20", None),
        ('"quickstart"', '"finetune"', None),
        ("import functools,", "import os, functools,", None),
        ("nn.relu", "nn.gelu", "model"),
        ("0.25", "0.5", "model"),
        ("= 2.0", "= 2.5", "loss"),
        ('"start": 1', '"start": 2', "loss"),
        ("[3.0]", "[4.0]", "loss"),
        ("power=5", "power=4", "loss"),
        ("gamma=6", "gamma=5", "loss"),
        ("Penalty(7)", "Penalty(8)", "loss"),
        ("size * value", "size + value", "loss"),
        ("= 11", "= 12", "loss"),
        ("= 13", "= 14", "loss"),
        ("= 17", "= 18", "loss"),
        ("self.size = size", "self.size = -size", "loss"),
        ("optax.lion", "optax.adam", "optimizer"),
        ("1, 100", "1, 200", "optimizer"),
    ],
)
def test_code_counts_as_changed_if_anything_that_it_uses_has(old, new, changed, tmp_path, monkeypatch):
    found = []
    for plugin in (write_code(tmp_path / "before"), write_code(tmp_path / "after", old, new)):
        monkeypatch.syspath_prepend(plugin.parent)
        import_plugin(str(plugin))
        del sys.modules["neighbour"]
        found.append(qajax.load_config(qajax.Recipe(), KEYS).own_code("model", "loss", "optimizer"))
    before, after = found
    assert [key.partition("_")[0] for key in before if before[key] != after[key]] == [changed] * bool(changed)


def test_code_is_followed_from_a_loop_in_a_function_but_not_to_what_comes_after(tmp_path):
    script = """
import optax, qajax

def main():
    decay = {}
    for name, function in [("lion", lambda learning_rate: optax.lion(learning_rate, b1=decay))]:
        qajax.register_optimizer(name, function)
    print({})

main()
"""
    found = []
    for number, values in enumerate([(0.9, 1), (0.9, 2), (0.8, 1)]):
        (plugin := tmp_path / f"script{number}.py").write_text(script.format(*values))
        import_plugin(str(plugin))
        found.append(qajax.load_config(qajax.Recipe(), {"optimizer.type": "lion"}).own_code("optimizer"))
    assert found[0] == found[1] != found[2]
