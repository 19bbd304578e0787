import signal
import subprocess
import sys
import time

import pytest
import toy

import qajax
from qajax.params import fingerprint
from qajax.recipe import shipped_studies
from qajax.studies.study import read_study, variant_recipes

pytestmark = pytest.mark.slow


def toy_size(name, checkpoint, data):
    recipes = variant_recipes(read_study(name), name, {}).values()
    keys = {key for each in recipes for key in each.model.model_dump(exclude_none=True)}
    model = {"pretrained": checkpoint, "depth": 1, "units": 4, "character_filters": 4}
    glove = {"glove": data.glove} if "units" in keys else {}
    return {
        "model": {key: value for key, value in model.items() if key in keys},
        "data": {"train": data.train, "eval": data.eval, "holdout": 0.2, **glove},
        "train": {"max_steps": 2, "evaluations": 1},
    }


@pytest.mark.parametrize("name", shipped_studies())
def test_every_shipped_study_runs_and_reports_at_toy_size(
    name, word_recipes, run, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr("qajax.runs.teacher.load_trained", lambda _: qajax.load(run.folder))
    checkpoint = toy.write_checkpoint(tmp_path_factory.mktemp("long"), max_position_embeddings=512)
    comparison = qajax.sweep(name, tmp_path, toy_size(name, checkpoint, word_recipes["docqa"].data), seeds=[0])
    assert {name: each.missing for name, each in comparison.variants.items() if each.missing} == {}
    assert all(comparison.variants[name].difference for name in comparison.verdicts)
    assert all(variant in qajax.report(tmp_path).read_text(encoding="utf-8") for variant in comparison.variants)


def test_a_killed_sweep_ends_as_an_unbroken_one(recipe_file, tmp_path):
    study, killed = tmp_path / "study.yaml", tmp_path / "killed"
    study.write_text(f"recipe: {recipe_file}\nseeds: [0]\nvariants:\n  a:\n  b: {{surgery.untie: 1}}\n")
    command = [sys.executable, "-m", "qajax", "sweep", study, "--out", killed]
    with subprocess.Popen(command) as process:
        while not list(killed.glob("b/seed-0/checkpoints/*0")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert list(qajax.compare(killed).variants["b"].missing) == [0]
    subprocess.run(command, check=True)
    qajax.sweep(study, tmp_path / "unbroken")
    one, other = (qajax.load(folder / "b/seed-0", "latest") for folder in (killed, tmp_path / "unbroken"))
    assert fingerprint(one.params) == fingerprint(other.params)
