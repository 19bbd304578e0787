import json
import shutil

import numpy as np
import pytest

import qajax
from qajax import QajaxError
from qajax.params import fingerprint
from qajax.runs.plan import make_plan
from qajax.studies import sweep as sweep_module
from qajax.studies.sweep import plan_sweep

SHORT = {"train.max_steps": 4, "train.evaluations": 2}


@pytest.fixture(scope="module")
def study(recipe_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.yaml"
    variants = {
        "control": None,
        "broken": {"surgery.reinit": "nothing/*"},
        "last": {"surgery.reinit": "*/ffn_output/*", "surgery.scope": "last"},
    }
    path.write_text(json.dumps({"recipe": str(recipe_file), "overrides": SHORT, "seeds": [0, 5], "variants": variants}))
    return path


@pytest.fixture(scope="module")
def swept(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept") / "study"
    qajax.sweep(study, folder)
    return folder


def modified(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/seed-?/**/*") if path.is_file()}


def test_a_failed_run_is_recorded_and_stops_no_other(swept):
    variants = qajax.compare(swept).variants
    assert [list(variants[name].scores) for name in variants] == [[0, 5], [], [0, 5]]
    assert variants["broken"].missing[5].startswith("failed: surgery.reinit: 'nothing/*' matches no parameter")
    assert [each.step for each in variants["last"].evaluations] == [2, 4]


def test_the_same_command_again_does_only_what_is_left(study, swept, cli, tmp_path):
    folder = shutil.copytree(swept, tmp_path / "copy")
    # As a kill between a run's last checkpoint and its result would leave it.
    (folder / "last/seed-5/result.json").unlink()
    (locked_out := folder / "control/seed-0.error.txt").write_text("Another shard was training this run.")
    before = modified(folder)
    outcome = cli("sweep", study, "--out", folder, "--json")
    assert not locked_out.exists()
    touched = {
        path.relative_to(folder).parts[:2] for path, time in modified(folder).items() if before.get(path) != time
    }
    assert touched == {("last", "seed-5")}
    assert json.loads(outcome.out)["verdicts"] == qajax.compare(swept).verdicts
    assert outcome.status == 1
    assert "2 of 6 runs failed" in outcome.err


def test_another_recipe_is_refused_before_any_run_starts(study, swept):
    before = modified(swept)
    with pytest.raises(QajaxError, match=r"seed-0: holds a run with another recipe: train\.max_steps"):
        qajax.sweep(study, swept, {"train.max_steps": 5})
    assert modified(swept) == before


def test_overwriting_leaves_no_old_run_behind_but_only_once_a_new_one_can_start(study, swept, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    folder = shutil.copytree(swept, tmp_path / "copy")
    with pytest.raises(QajaxError, match="no such file"):
        qajax.sweep(study, folder, {"data.train": "nowhere.json"}, overwrite=True)
    with pytest.raises(QajaxError, match=r"variant broken: .*matches no parameter"):
        qajax.sweep(study, folder, overwrite=True)
    assert len(list(folder.glob("*/*/result.json"))) == 4

    qajax.report(folder)
    mended = {"train.max_steps": 5, "surgery.reinit": "*/ffn_output/*"}
    monkeypatch.setattr(sweep_module, "train", interrupt)
    with pytest.raises(KeyboardInterrupt):
        qajax.sweep(study, folder, mended, overwrite=True)
    assert not list(folder.glob("report.*"))
    assert not any(each.scores for each in qajax.compare(folder).variants.values())
    assert len(plan_sweep(study, folder, mended).jobs) == 6


@pytest.mark.parametrize("key", ["data.train", "data.eval", "model.pretrained"])
def test_a_dry_run_finds_a_typo_in_a_later_variant(recipe_file, cli, tmp_path, key):
    path = tmp_path / "study.yaml"
    path.write_text(json.dumps({"recipe": str(recipe_file), "variants": {"a": None, "b": {key: "./typo"}}}))
    outcome = cli("sweep", path, "--out", tmp_path / "out", "--dry-run")
    assert (outcome.status, "variant b: ./typo: no such" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_an_error_of_any_kind_is_one_runs_failure_and_one_shared_by_all_is_a_mistake(study, tmp_path, monkeypatch):
    with pytest.raises(QajaxError, match=r"nowhere\.json: no such file"):
        qajax.sweep(study, tmp_path, {"data.train": "nowhere.json"}, seeds=[0])
    monkeypatch.setattr(sweep_module, "train", lambda *_, **__: [][0])
    variants = qajax.sweep(study, tmp_path, seeds=[0]).variants
    assert {each.missing[0] for each in variants.values()} == {"failed: IndexError: list index out of range"}


def test_variants_with_one_seed_share_their_data_order_and_heads(study, tmp_path):
    control, _, last, other_seed, *_ = (job.config for job in plan_sweep(study, tmp_path).jobs)
    control, last, other_seed = map(make_plan, (control, last, other_seed))
    heads = [fingerprint(plan.model.params["heads"]) for plan in (control, last, other_seed)]
    assert heads[0] == heads[1] != heads[2]
    for step in (0, 20):
        assert np.array_equal(control.task.batch(step).token_ids, last.task.batch(step).token_ids)
        assert not np.array_equal(control.task.batch(step).token_ids, other_seed.task.batch(step).token_ids)


def test_a_real_study_and_a_real_run_have_reports(swept, run, cli, tmp_path):
    for source in (swept, run.folder):
        folder = shutil.copytree(source, tmp_path / source.name)
        assert cli("report", folder).status == 0
        assert (folder / "report.html").read_text(encoding="utf-8").count("<img") == 5
    assert f"{run.metrics['f1']:.2f}" in (folder / "report.csv").read_text()
