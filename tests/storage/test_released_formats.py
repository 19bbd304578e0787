"""Runs, studies and exports that releases wrote, by `released/write_fixtures.py` at commits b73c1d4 and 9db8939."""

import json
import re
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml

import qajax
from qajax.data.batching import sampling
from qajax.params import by_path, fingerprint
from qajax.runs.resolve import open_limits
from qajax.runs.run import prepare
from qajax.studies.sweep import plan_sweep

READERS = ["albert", "tuned", "bidaf", "docqa"]


def only_in(version):
    return pytest.mark.parametrize("released", [version], indirect=True)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for version in (1, 2):
        with tarfile.open(Path(__file__).parents[1] / f"released/format-{version}.tar.gz") as archive:
            archive.extractall(folder / str(version), filter="data")
    return folder


@pytest.fixture(autouse=True, params=[1, 2])
def released(unpacked, request):
    with chdir(unpacked / str(request.param)):
        yield json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("name", READERS)
def test_an_export_keeps_its_weights_calibrations_and_decisions(released, name, tmp_path):
    model, stored = qajax.load(f"exports/{name}"), json.loads(Path(f"exports/{name}/export.json").read_text())
    assert fingerprint(model.params) == fingerprint(qajax.load(f"runs/{name}").params)
    assert model.threshold == qajax.load(f"runs/{name}").threshold
    for level in ("paragraph", "document"):
        kept = model.calibrations[level].model_dump(mode="json")
        assert stored["calibrations"][level].pop("largest_group", None) is None  # It held nothing, and is gone.
        assert stored["calibrations"][level].items() <= kept.items()

    answers = qajax.Reader(model, precision="float32").predict("dev.json")
    for key, then in released[name].items():
        assert answers[key].calibrated
        assert answers[key].no_answer_score == pytest.approx(then["no_answer_score"], abs=1e-3)
        # An answer may have grown to a whole word.
        assert (answers[key].answer is None) == (then["answer"] is None)
        assert (then["answer"] or "") in (answers[key].answer or "")
    again = qajax.load(qajax.export(model, tmp_path))
    assert again.calibrations == model.calibrations
    assert again.trained_on >= (model.trained_on or set())


def test_the_other_exports_open(released):
    for source in ("exports/gpt", "runs/gpt"):
        metrics = qajax.LanguageModel.load(source, precision="float32").evaluate("corpus")
        assert metrics["bits_per_byte"] == pytest.approx(released["gpt"]["bits_per_byte"], rel=1e-4)
    assert qajax.load("exports/albert-hf").threshold == qajax.load("exports/albert").threshold


@pytest.mark.parametrize(
    "name", ["albert", "tuned", "gpt", *(pytest.param(name, marks=pytest.mark.slow) for name in ("bidaf", "docqa"))]
)
def test_an_unfinished_run_ends_where_the_release_would_have(name, tmp_path, monkeypatch):
    # The releases also took a paragraph that answers the same question for a distractor. This data has four such.
    distractors = sampling._distractors
    monkeypatch.setattr(sampling, "_distractors", lambda data, answered: distractors(data, ()))
    check_resumes(name, tmp_path)


@only_in(2)
@pytest.mark.parametrize("name", ["student", "passages"])
def test_a_run_goes_on_with_its_teacher_its_split_and_its_limits(name, tmp_path):
    check_resumes(name, tmp_path)
    assert qajax.load(tmp_path / name).config == qajax.load(f"runs/{name}").config


def test_a_run_keeps_all_its_windows_though_the_finetune_recipe_now_samples_them():
    now = qajax.load_config(
        "tuned.yaml", {"data.negative_windows": qajax.load_config("finetune").data.negative_windows}
    )
    assert now.data.negative_windows
    assert prepare(now, "unfinished/tuned", None, overwrite=False).model.config.data.negative_windows is None
    with pytest.raises(qajax.QajaxError, match="negative_windows"):
        prepare(qajax.load_config(now, {"data.negative_windows": 1}), "unfinished/tuned", None, overwrite=False)


def test_a_run_keeps_its_validations_though_the_finetune_recipe_now_leaves_them_open():
    now = qajax.load_config("tuned.yaml", {"train.evaluations": qajax.load_config("finetune").train.evaluations})
    then = qajax.load("unfinished/tuned").config.train
    assert now.train != prepare(now, "unfinished/tuned", None, overwrite=False).model.config.train == then


def check_resumes(name, tmp_path):
    folder = shutil.copytree(f"unfinished/{name}", tmp_path / name)
    qajax.train(f"{name}.yaml", folder)
    now, then = (by_path(qajax.load(each, "latest").params) for each in (folder, f"runs/{name}"))
    halfway = by_path(qajax.load(f"unfinished/{name}").params)

    def distance(params):
        return np.sqrt(sum(np.square(params[path] - then[path]).sum() for path in then))

    # Another CPU rounds in another way, so the weights are near and need not be equal.
    assert distance(now) < 0.1 * distance(halfway)


def test_a_finished_run_and_a_study_are_left_as_they_are():
    stored = json.loads(Path("runs/albert/result.json").read_text())
    shipped_rate = {"data.unanswerable_rate": "auto"}
    assert qajax.train(qajax.load_config("albert.yaml", shipped_rate), "runs/albert").result == stored
    result = json.loads(Path("study/slower/seed-0/result.json").read_text())
    assert qajax.sweep("study.yaml", "study").variants["slower"].scores == {0: result["metrics"]["f1"]}
    assert "slower" in qajax.report("study").read_text(encoding="utf-8")


def test_more_seeds_of_a_study_get_the_defaults_of_its_first():
    first, later = (job.config for job in plan_sweep("study.yaml", "study", seeds=[0, 1]).jobs[::2])
    assert first.data.same_text == later.data.same_text == qajax.load("study/control/seed-0").config.data.same_text
    assert not open_limits(later)


def test_its_training_paragraphs_are_known():
    metrics = qajax.Reader.load("exports/albert").evaluate("train.json")
    trained = json.loads(Path("runs/albert/run.json").read_text())["data"]["train"]["questions"]
    assert metrics["trained_on_questions"] == trained


def test_opening_changes_nothing_and_reads_no_training_file(monkeypatch):
    def files():
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in Path().rglob("*")}

    before = files()
    monkeypatch.setattr("qajax.storage.migrate.load_splits", lambda *_: pytest.fail("the training file was read"))
    for name in ("runs/albert", "unfinished/tuned", "exports/albert", "exports/albert-hf"):
        qajax.load(name)
    qajax.compare("study")
    assert files() == before


@only_in(1)
def test_no_other_module_mentions_a_format_version():
    package, mention = Path(qajax.__file__).parent, re.compile(r"format_version|\bformats?[\s#-]+\d", re.IGNORECASE)
    found = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if mention.search(path.read_text("utf-8"))
    }
    assert found == {"storage/migrate.py"}


@only_in(1)
def test_no_part_of_its_training_file_is_calibrated_on_since_an_edit_would_redraw_the_holdout():
    model = qajax.load("runs/albert")
    shutil.copy(model.config.data.train, "copy.json")
    for source in (model.config.data.train, "copy.json"):
        with pytest.raises(qajax.QajaxError, match="trained on all of its paragraphs"):
            qajax.calibrate(model, source)


@only_in(1)
def test_without_its_training_file_a_model_is_not_calibrated_unasked(tmp_path):
    exports, data = Path("exports").absolute(), Path("train.json").absolute()
    with chdir(tmp_path):
        for name in ("albert", "albert-hf"):
            with pytest.raises(qajax.QajaxError, match="--trained-on"):
                qajax.calibrate(exports / name, data)


@only_in(2)
@pytest.mark.parametrize(("name", "kind"), [("albert", "orbax"), ("albert-hf", "hf"), ("ensemble", "orbax")])
def test_exporting_over_an_export_takes_its_hashes_out(name, kind, tmp_path):
    folder = shutil.copytree(f"exports/{name}", tmp_path / name)
    before = qajax.load(folder)
    qajax.export(folder, folder, overwrite=True, format=kind)
    assert not [*folder.rglob("trained_on.json")]
    assert qajax.load(folder).trained_on == before.trained_on >= qajax.load("runs/albert").trained_on > set()


@only_in(2)
def test_a_report_without_checksums_is_replaced_only_if_nothing_is_lost(tmp_path):
    folder = shutil.copytree("runs/albert", tmp_path / "albert")
    text = (folder / "report.md").read_text()
    (folder / "report.md").write_text(f"{text}My conclusions.")
    with pytest.raises(qajax.QajaxError, match=r"report\.md: may hold your own work"):
        qajax.report(folder)
    (folder / "report.md").write_text(text)
    qajax.report(folder)


@only_in(1)
@pytest.mark.parametrize(("name", "key"), [("albert", "glove: words.txt"), ("gpt", "unanswerable_rate: 0.5")])
def test_a_run_that_holds_a_key_which_its_model_does_not_use_opens_and_resumes(name, key, tmp_path):
    folder = shutil.copytree(f"unfinished/{name}", tmp_path / name)
    stored = (folder / "config.yaml").read_text()
    edited, count = re.subn(rf"{key.partition(':')[0]}: .*", key, stored)
    assert count == 1
    (folder / "config.yaml").write_text(edited)
    with pytest.raises(qajax.QajaxError, match="has no effect"):
        qajax.load_config(folder / "config.yaml")
    assert qajax.load(folder).config == qajax.load(f"unfinished/{name}").config
    assert prepare(qajax.load_config(f"{name}.yaml"), folder, None, overwrite=False).summary["steps"] == 40


def test_a_run_with_frozen_parameters_resumes_though_the_release_kept_optimizer_state_for_them(tmp_path):
    # The releases stored the same arrays whatever was frozen, so only the recipe need say so.
    folder = shutil.copytree("unfinished/albert", tmp_path / "run")
    stored = yaml.safe_load((folder / "config.yaml").read_text())
    stored["optimizer"]["freeze"] = ["encoder/embeddings/*"]
    (folder / "config.yaml").write_text(yaml.safe_dump(stored))
    qajax.train(qajax.load_config("albert.yaml", {"optimizer.freeze": "encoder/embeddings/*"}), folder)
    before, after = (by_path(qajax.load(each, "latest").params) for each in ("unfinished/albert", folder))
    unchanged = {path for path in before if np.array_equal(before[path], after[path])}
    assert unchanged == {path for path in before if path.startswith("encoder/embeddings/")}
