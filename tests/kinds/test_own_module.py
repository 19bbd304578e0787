"""A user's own module, through `register_model`."""

import runpy
from pathlib import Path

import flax.linen as nn
import jax
import pytest

import qajax
from qajax import QajaxError
from qajax.models.own_module import OwnModuleConfig
from qajax.params import by_path, fingerprint

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_module_trains_on_the_pretrained_encoder(recipe, model, tmp_path):
    run = runpy.run_path(str(EXAMPLES / "own_module.py"))["main"](recipe, tmp_path / "run")
    assert run.metrics["f1"] > 90
    start = qajax.load(qajax.load_config(run.folder / "config.yaml"))
    assert fingerprint(start.params["encoder"]) == fingerprint(model.params["encoder"])
    assert "encoder/block_1/ffn/bias" in by_path(qajax.untie(start).params)
    reader = qajax.Reader.load(qajax.export(run.folder, tmp_path / "export"))
    assert reader.ask("What does Ada sell?", "Ada sells boats. Shop 3 is open.").answer == "boats"


class Lookup(nn.Module):
    vocab_size: int
    dropout: float = 0.0
    outputs: int = 3

    @nn.compact
    def __call__(self, token_ids, segment_ids, is_token, train):
        logits = nn.Embed(self.vocab_size, 3, name="encoder")(token_ids)
        return (logits[..., 0], logits[..., 1], logits[:, 0, 2])[: self.outputs]


def test_a_module_may_take_only_the_tokenizer_and_must_return_three_arrays(recipe):
    section = {"type": "lookup", "pretrained": recipe.model.pretrained}
    with pytest.raises(QajaxError, match="register_model first"):
        qajax.load_config("quickstart", {"model": section})
    qajax.register_model("lookup", Lookup)
    config = qajax.load_config("quickstart", {"model": section, "windows": recipe.windows.model_dump()})
    assert list(by_path(qajax.load(config).params)) == ["encoder/embedding"]
    with pytest.raises(QajaxError, match="lookup: must return start logits"):
        qajax.load(qajax.load_config(config, {"model.outputs": "2"}))
    with pytest.raises(QajaxError, match=r"Did you mean 'model\.outputs'"):
        qajax.load_config(config, {"model.output": 2})


class Clashing(nn.Module):
    revision: int = 0


class HoldsCode(nn.Module):
    activation: nn.Module | None = None


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("bidaf", Lookup, "qajax's own"),
        ("mine", Lookup(5), "a subclass of flax.linen.Module"),
        ("mine", Clashing, "its own use for model.revision"),
        ("mine", HoldsCode, "activation cannot be a recipe key"),
    ],
)
def test_what_cannot_be_registered_is_refused(name, module, message):
    with pytest.raises(QajaxError, match=message):
        qajax.register_model(name, module)


def test_a_module_is_initialized_with_jax_arrays():
    assert all(isinstance(each, jax.Array) for each in OwnModuleConfig(type="own").blank_inputs())
