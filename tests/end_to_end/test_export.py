import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import orbax.checkpoint as ocp
import pytest

import qajax
from qajax import QajaxError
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
    assert json.loads((exported / "export.json").read_text()) == {"format_version": 1, "threshold": None}


def test_an_export_never_replaces_a_run(run):
    with pytest.raises(QajaxError, match="is not a qajax export"):
        qajax.export(run.folder, run.folder, overwrite=True)


@pytest.mark.parametrize("stage", ["writing", "moving into place"])
def test_a_failed_export_leaves_the_old_one_whole(run, model, exported, monkeypatch, stage):
    names, rename = sorted(exported.iterdir()), Path.rename

    def failing_save(*_):
        raise Exception("No space left on device")  # As TensorStore reports it.

    def failing_rename(source, target):
        if target == exported / "tokenizer.json" and source.name == target.name:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    if stage == "writing":
        monkeypatch.setattr(ocp.StandardCheckpointer, "save", failing_save)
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
    with pytest.raises(QajaxError, match="params: the checkpoint cannot be read"):
        qajax.load(exported)


def test_weights_that_do_not_fit_the_config_are_refused(exported):
    path = exported / "config.yaml"
    path.write_text(path.read_text().replace("ffn_width: 48", "ffn_width: 40"))
    with pytest.raises(QajaxError, match="params: the checkpoint cannot be read"):
        qajax.load(exported)
