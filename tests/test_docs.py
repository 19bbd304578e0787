import re
import runpy
import statistics
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import qajax
from qajax.config import flatten
from qajax.data.qa.sources import read_questions
from qajax.models.gpt import DecoderConfig
from qajax.recipe import shipped_studies
from qajax.studies.study import Study, read_study, variant_recipes

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def documented_defaults(page, column=1):
    rows = re.findall(r"^\| `([\w.]+)` \| (.*)", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)
    cells = {key: rest.split(" | ")[column - 1] for key, rest in rows if rest.count(" | ") >= column}
    return {key: yaml.safe_load(cell[1:-1]) for key, cell in cells.items() if re.fullmatch("`[^`]*`", cell)}


def test_the_key_reference_has_every_key_and_its_default():
    defaults = flatten(qajax.Recipe().model_dump(mode="json")) | {"data.glove": qajax.Recipe().data.glove}
    assert documented_defaults("docs/reference/recipes.md") == defaults


@pytest.mark.parametrize(("column", "kind"), [(1, "bidaf"), (2, "docqa")])
def test_the_recurrent_readers_keys_are_all_there_too(column, kind):
    found = {key: value for key, value in documented_defaults("docs/train/recurrent.md", column).items() if "." in key}
    assert found == flatten(qajax.Recipe(model={"type": kind}).model.model_dump(), "model.")


def test_gpts_keys_are_all_there_too():
    recipes = [qajax.Recipe(model={"type": "gpt", "task": task}) for task in ("classification", "language_model")]
    keys = flatten(recipes[0].model_dump(mode="json")) | flatten(recipes[1].model_dump(mode="json"))
    own = {key: value for key, value in keys.items() if key.startswith(("model.", "bpe.", "corpus.", "sentences."))}
    assert documented_defaults("docs/train/gpt.md") | {"model.type": "gpt"} == own | DecoderConfig().model_dump()


def test_the_example_file_reads(tmp_path):
    (tmp_path / "d.json").write_text(block("docs/reference/data.md", "json"))
    assert read_questions(tmp_path / "d.json").golds() == {"1": ["1841"], "2": []}


@pytest.mark.slow
def test_the_library_pages_progress_example_runs_at_toy_size(recipe, tmp_path, monkeypatch, capsys):
    train, short = qajax.train, qajax.load_config(recipe, {"train.max_steps": 2})
    monkeypatch.setattr(qajax, "train", lambda _, out: train(short, out), raising=False)
    monkeypatch.chdir(tmp_path)
    exec(block("docs/deploy/exports.md", "python"), {})
    out, err = capsys.readouterr()
    assert "training 2/2" in err
    assert out.startswith("reading 0 {}")


def test_the_library_page_names_the_whole_public_api():
    page = (ROOT / "docs/deploy/exports.md").read_text(encoding="utf-8")
    assert [name for name in qajax.__all__ if not re.search(rf"`{name}\b", page) or not getattr(qajax, name)] == []


@pytest.mark.slow
def test_the_ablation_runs_at_toy_size_as_a_page_and_as_a_script(recipe, tmp_path, monkeypatch, capsys):
    load_config, short = qajax.load_config, qajax.load_config(recipe, {"train.max_steps": 4})
    monkeypatch.setattr(qajax, "load_config", lambda _, overrides: load_config(short, overrides), raising=False)
    monkeypatch.chdir(tmp_path)
    exec(block("docs/experiment/surgery.md", "python"), {})
    assert "seed 1  mean F1  difference" in capsys.readouterr().out
    comparison = runpy.run_path(ROOT / "examples/ablation.py")["main"]()
    assert comparison.variants["reset"].difference.seeds == 3


def test_the_study_page_has_a_valid_example_every_key_and_every_shipped_study(tmp_path):
    (tmp_path / "study.yaml").write_text(block("docs/experiment/studies.md", "yaml"))
    assert "control,learning_rate=2e-5" in variant_recipes(read_study(tmp_path / "study.yaml"), "example", {})
    page = (ROOT / "docs/experiment/studies.md").read_text(encoding="utf-8")
    assert [name for name in (*Study.model_fields, *shipped_studies()) if f"`{name}`" not in page] == []


def test_the_quickstart_shows_one_question_answered_and_one_declined(run, tmp_path, capsys, monkeypatch):
    # The toy tokenizer spells the sample's questions letter by letter, so they would be refused as too long.
    monkeypatch.setattr("qajax.inference.reader.length_faults", lambda *_: {})
    model = qajax.load(run.folder)
    scores = [answer.no_answer_score for answer in qajax.Reader(model).predict("sample:dev").values()]
    export = qajax.export(replace(model, threshold=statistics.median(scores)), tmp_path)
    runpy.run_path(ROOT / "examples/quickstart.py")["main"](export)
    assert ["declines" in line for line in capsys.readouterr().out.splitlines() if "Model:" in line] == [False, True]


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
