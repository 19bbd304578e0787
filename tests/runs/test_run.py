import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.files.store import open_store
from qajax.params import fingerprint
from qajax.runs.run import prepare
from qajax.tasks.span_qa.task import SpanTask


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "copy")


def test_the_model_learns_to_answer_and_to_abstain(run):
    assert run.metrics["HasAns_f1"] > 90
    assert run.metrics["NoAns_f1"] > 90
    assert run.metrics["always_abstain_f1"] == 50


def test_the_run_folder_describes_itself(run, recipe):
    result = json.loads((run.folder / "result.json").read_text())
    rows = [json.loads(line) for line in (run.folder / "predictions.jsonl").read_text().splitlines()]
    assert [row["id"] for row in rows] == [question.id for question in toy.shop_questions(13, first=70)]
    assert 100 * sum(row["f1"] for row in rows) / len(rows) == pytest.approx(result["metrics"]["f1"])
    assert result["threshold"] == qajax.load(run.folder).threshold == result["metrics"]["threshold"]
    assert result["versions"]["jax"] == jax.__version__
    assert qajax.load_config(run.folder / "config.yaml") == qajax.load(recipe).config


def test_the_evaluation_data_chooses_nothing(run, recipe, tmp_path):
    blind = qajax.train(qajax.load_config(recipe, {"data.eval": None}), tmp_path / "blind")
    assert blind.metrics == {}
    assert blind.result["holdout"] == run.result["holdout"]


def test_a_finished_run_is_left_as_it_is(run, recipe, copy):
    before = contents(copy)
    assert qajax.train(recipe, copy).result == run.result
    assert contents(copy) == before


def test_a_resumed_run_equals_an_unbroken_one(recipe, tmp_path, monkeypatch):
    config = qajax.load_config(recipe, {"train.max_steps": 30})
    unbroken = qajax.train(config, tmp_path / "unbroken")
    batch, seen = SpanTask.batch, []

    def interrupted_once(task, step):
        seen.append(step)
        if len(seen) == 28:
            raise KeyboardInterrupt
        return batch(task, step)

    monkeypatch.setattr(SpanTask, "batch", interrupted_once)
    monkeypatch.chdir(tmp_path)  # Orbax itself refuses relative paths.
    with pytest.raises(KeyboardInterrupt):
        qajax.train(config, "broken")
    assert qajax.load("broken").threshold == 0
    resumed = qajax.train(qajax.load_config(config, {"train.log_every": 7}), "broken")
    assert seen[28:] == [25, 26, 27, 28, 29]
    assert fingerprint(qajax.load("broken").params) == fingerprint(qajax.load(unbroken.folder).params)
    assert resumed.metrics == unbroken.metrics


def test_another_recipe_is_refused_and_the_difference_named(recipe, copy):
    before = contents(copy)
    with pytest.raises(QajaxError, match=r"optimizer\.learning_rate is 0\.01 there and 0\.5 here.*--overwrite"):
        qajax.train(qajax.load_config(recipe, {"optimizer.learning_rate": 0.5}), copy)
    assert contents(copy) == before


def test_overwrite_waits_until_the_new_run_can_start_and_keeps_only_the_users_files(recipe, copy):
    (copy / "notes.txt").write_text("mine")
    before = contents(copy)
    with pytest.raises(QajaxError, match="no such file"):
        qajax.train(qajax.load_config(recipe, {"data.train": "missing.json"}), copy, overwrite=True)
    assert contents(copy) == before

    qajax.report(copy)
    (copy / "report.md").write_text("My conclusions.")
    (copy / ".result.json.7.partial").touch()
    run = qajax.train(qajax.load_config(recipe, {"train.max_steps": 2}), copy, overwrite=True)
    assert [*copy.glob("*report.*"), *copy.rglob("*.partial")] == [copy / "report.md"]
    assert run.result["best_step"] == 2
    assert [path.name for path in (copy / "checkpoints").iterdir()] == ["2"]
    assert (copy / "notes.txt").read_text() == "mine"


def test_checkpoints_of_an_unknown_recipe_are_not_resumed(recipe, copy):
    (copy / "config.yaml").unlink()
    with pytest.raises(QajaxError, match=r"without its config\.yaml.*--overwrite"):
        qajax.train(recipe, copy)


def test_a_resumed_run_keeps_its_own_tokenizer(recipe, tmp_path):
    start = toy.write_checkpoint(tmp_path / "start")
    config = qajax.load_config(recipe, {"model.pretrained": start, "train.max_steps": 1})
    qajax.train(config, tmp_path / "run")
    (start / "tokenizer.json").write_text(toy.tokenizer_definition().replace("▁eggs", "▁ham"), encoding="utf-8")
    assert "▁eggs" in prepare(config, tmp_path / "run", None, overwrite=False).model.tokenizer.definition


def test_a_folder_that_is_not_a_run_is_never_replaced(recipe, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(QajaxError, match="is not a qajax run"):
        qajax.train(recipe, tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / "config.yaml": b"mine"}


def test_changed_data_is_refused(recipe, tmp_path):
    path = Path(shutil.copy(recipe.data.train, tmp_path))
    config = qajax.load_config(recipe, {"data.train": path, "train.max_steps": 1})
    qajax.train(config, tmp_path / "run")
    path.write_text(path.read_text().replace("What does", "What is"))
    with pytest.raises(QajaxError, match=r"train\.json: has changed"):
        qajax.train(config, tmp_path / "run")


def test_two_trainings_cannot_share_a_folder(recipe, tmp_path):
    with open_store(tmp_path).lock(), pytest.raises(QajaxError, match="another process"):
        qajax.train(recipe, tmp_path)


def test_training_starts_from_a_given_model(run, recipe, tmp_path):
    trained = qajax.load(run.folder)
    before = fingerprint(trained.params)
    config = qajax.load_config(recipe, {"train.max_steps": 1, "optimizer.learning_rate": 1e-9})
    assert qajax.train(config, tmp_path, init=trained).metrics["f1"] == run.metrics["f1"]
    assert fingerprint(trained.params) == before
    with pytest.raises(QajaxError, match="began from other parameters"):
        qajax.train(config, tmp_path)


def test_a_given_model_must_have_the_modules_parameters(model, recipe, tmp_path):
    with pytest.raises(QajaxError, match="heads/span/kernel is missing"):
        qajax.train(recipe, tmp_path, init=replace(model, params={"encoder": model.params["encoder"]}))


def test_running_out_of_memory_names_the_keys_to_change(recipe, tmp_path, monkeypatch):
    def exhausted(*_):
        return jax.numpy.zeros(2**50, "uint8").block_until_ready()

    monkeypatch.setattr("qajax.runs.run.fit", exhausted)
    with pytest.raises(QajaxError, match=r"Out of memory.*micro_batch_size=4 or train.remat=true.*windows.max_length"):
        qajax.train(recipe, tmp_path)


def test_a_run_whose_latest_checkpoint_is_cut_short_opens_at_the_one_before(run, tmp_path, caplog):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    shutil.copytree(folder / "checkpoints/120", folder / "checkpoints/125")
    for path in folder.glob("checkpoints/125/params/**/d/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert fingerprint(qajax.load(folder, "latest").params) == fingerprint(qajax.load(folder, 120).params)
    assert "step 125 is damaged, so step 120's is used" in caplog.text
    with pytest.raises(QajaxError, match=r"125/params/.*: is damaged"):
        qajax.load(folder, 125)


def test_a_file_system_that_cannot_rename_folders_is_refused_before_anything_is_lost(
    run, recipe, tmp_path, monkeypatch
):
    folder, rename = shutil.copytree(run.folder, tmp_path / "run"), Path.rename

    def as_on_a_bucket(path, target):
        if path.is_dir() and any(path.iterdir()):
            raise OSError(errno.EMFILE, "Too many open files")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", as_on_a_bucket)
    before = sorted(folder.rglob("*"))
    with pytest.raises(qajax.QajaxError, match=r"cannot rename a folder .* Choose an --out on a disk"):
        qajax.train(recipe, folder, overwrite=True)
    assert sorted(folder.rglob("*")) == before
