import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import orbax.checkpoint as ocp
import pytest

import qajax
from qajax import QajaxError
from qajax.huggingface import writing
from qajax.params import fingerprint


@pytest.fixture
def exported(run, tmp_path):
    return qajax.export(run.folder, tmp_path / "export")


def test_an_export_answers_as_its_run_does_with_nothing_else_around(run, recipe, tmp_path):
    model = qajax.load(run.folder)
    orphan = replace(model, config=qajax.load_config(model.config, {"model.pretrained": "/no/such/folder"}))
    moved = shutil.move(qajax.export(orphan, tmp_path / "here"), tmp_path / "there")
    assert qajax.Reader.load(moved).predict(recipe.data.eval) == qajax.Reader(model).predict(recipe.data.eval)
    assert qajax.load(moved).threshold == model.threshold


def test_plain_orbax_reads_the_params(run, exported):
    params = ocp.StandardCheckpointer().restore(exported / "params")
    assert fingerprint(params) == fingerprint(qajax.load(run.folder).params)


def test_an_export_is_replaced_only_on_request(model, exported):
    never_abstains = replace(model, threshold=math.inf)
    with pytest.raises(QajaxError, match="--overwrite"):
        qajax.export(never_abstains, exported)
    assert qajax.load(qajax.export(never_abstains, exported, overwrite=True)).threshold == math.inf
    assert json.loads((exported / "export.json").read_text())["threshold"] is None


def test_an_export_never_replaces_a_run(run):
    with pytest.raises(QajaxError, match="is not a qajax export"):
        qajax.export(run.folder, run.folder, overwrite=True)


@pytest.mark.parametrize("stage", ["writing", "moving into place"])
def test_a_failed_export_leaves_the_old_one_whole(run, model, exported, monkeypatch, stage):
    names, rename = sorted(exported.iterdir()), Path.rename

    def failing_save(*_, **__):
        raise Exception("No space left on device")  # As TensorStore reports it.

    def failing_rename(source, target):
        if target == exported / "tokenizer.json" and source.name == target.name:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    if stage == "writing":
        monkeypatch.setattr(ocp.AsyncCheckpointer, "save", failing_save)
    else:
        monkeypatch.setattr(Path, "rename", failing_rename)
    with pytest.raises(QajaxError, match="No space left"):
        qajax.export(model, exported, overwrite=True)
    assert sorted(exported.iterdir()) == names
    assert fingerprint(qajax.load(exported).params) == fingerprint(qajax.load(run.folder).params)


def test_a_newer_format_is_refused(exported):
    (exported / "export.json").write_text('{"format_version": 99}')
    with pytest.raises(QajaxError, match="format 99 by a newer qajax"):
        qajax.load(exported)


def test_missing_weights_are_named(exported):
    shutil.rmtree(exported / "params")
    with pytest.raises(QajaxError, match=r"is damaged: params/.* is missing"):
        qajax.load(exported)


def test_weights_that_do_not_fit_the_config_are_refused(exported):
    path = exported / "config.yaml"
    path.write_text(path.read_text().replace("ffn_width: 48", "ffn_width: 40"))
    with pytest.raises(QajaxError, match="params: the checkpoint cannot be read"):
        qajax.load(exported)


@pytest.mark.parametrize("untied", [False, True])
def test_an_export_for_transformers_comes_back_with_the_same_answers(run, recipe, tmp_path, untied):
    model = qajax.load(run.folder)
    deeper = replace(model, config=qajax.load_config(model.config, {"model.encoder.blocks": [0, 0, 0, 0]}))
    model = qajax.reinit(deeper, "*/ffn_output/*", 0, scope="last") if untied else model
    folder = qajax.export(model, tmp_path, format="hf")
    assert json.loads((folder / "config.json").read_text())["num_hidden_groups"] == (4 if untied else 1)
    assert "The answerability head" in (folder / "README.md").read_text()
    theirs, ours = (reader.predict(recipe.data.eval) for reader in (qajax.Reader.load(folder), qajax.Reader(model)))
    assert [answer.answer for answer in theirs.values()] == [answer.answer for answer in ours.values()]


def test_an_export_that_computes_something_else_is_not_put_in_place(model, tmp_path, monkeypatch):
    tensors = writing._tensors
    monkeypatch.setattr(writing, "_tensors", lambda *given: {name: -each for name, each in tensors(*given).items()})
    with pytest.raises(QajaxError, match="its logits differ"):
        qajax.export(model, tmp_path, format="hf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("section", "cause"), [({"type": "bidaf"}, "no class in"), ({"sketchy": True}, "two encoders")]
)
def test_what_transformers_cannot_hold_is_refused(model, tmp_path, section, cause):
    with pytest.raises(QajaxError, match=f"{cause}.*Use --format orbax"):
        qajax.export(replace(model, config=qajax.Recipe(model=section)), tmp_path / "hf", format="hf")
