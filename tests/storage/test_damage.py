"""Saved work that is damaged, raced for, or left behind by a kill."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import qajax
from qajax import QajaxError
from qajax.files.store import open_store
from qajax.files.writing import write_json
from qajax.params import fingerprint
from qajax.storage.loading import load_trained


@contextmanager
def flipped(files, rng):
    path = files[rng.integers(len(files))]
    content = path.read_bytes()
    damaged = bytearray(content)
    damaged[rng.integers(len(content))] ^= 1 << rng.integers(8)
    path.write_bytes(damaged)
    yield
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("run", "checkpoints/120/params/**/*"), ("orbax", "params/**/*"), ("orbax", "t*.json"), ("hf", "*.safetensors")],
)
def test_one_flipped_bit_is_always_caught(run, tmp_path, kind, pattern):
    folder = (
        shutil.copytree(run.folder, tmp_path / "run")
        if kind == "run"
        else qajax.export(run.folder, tmp_path, format=kind)
    )
    files, rng = sorted(path for path in folder.glob(pattern) if path.is_file()), np.random.default_rng(0)
    checkpoint = 120 if kind == "run" else "best"
    for _ in range(30):
        with flipped(files, rng), pytest.raises(QajaxError, match="is damaged"):
            qajax.load(folder, checkpoint)
    assert qajax.load(folder, checkpoint).params


def test_a_run_does_not_resume_from_a_flipped_bit(run, recipe, tmp_path, caplog):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    (folder / "result.json").unlink()
    largest = max(folder.glob("checkpoints/120/optimizer/**/d/*"), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)
    qajax.train(recipe, folder)
    assert "step 120 is damaged" in caplog.text
    assert fingerprint(qajax.load(folder, 120).params) == fingerprint(qajax.load(run.folder, 120).params)


def test_of_two_exports_to_one_new_folder_the_second_is_refused(run, model, tmp_path, monkeypatch):
    with open_store(tmp_path).lock(), pytest.raises(QajaxError, match="another process is writing"):
        qajax.export(model, tmp_path)

    def overtaken(*arguments):
        monkeypatch.undo()
        qajax.export(model, tmp_path)
        return load_trained(*arguments)

    monkeypatch.setattr("qajax.storage.export.load_trained", overtaken)
    with pytest.raises(QajaxError, match="already holds an export"):
        qajax.export(run.folder, tmp_path)
    assert fingerprint(qajax.load(tmp_path).params) == fingerprint(model.params)


def test_an_export_clears_what_kills_left_and_its_old_report(run, recipe, tmp_path):
    qajax.report(qajax.export(qajax.calibrate(run.folder, recipe.data.eval), tmp_path))
    (tmp_path / ".abc.partial/params").mkdir(parents=True)
    (tmp_path / "report.md").write_text("mine")
    qajax.export(run.folder, tmp_path, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "config.yaml",
        "export.json",
        "params",
        "report.md",
        "tokenizer.json",
    ]


def test_writing_a_file_clears_a_killed_writers_copy_and_not_a_live_ones(tmp_path):
    killed, live = tmp_path / ".a[1].json.1.partial", tmp_path / ".a[1].json.2.partial"
    killed.touch()
    live.touch()
    os.utime(killed, (0, 0))
    write_json(tmp_path / "a[1].json", {})
    assert (killed.exists(), live.exists()) == (False, True)
