"""Checks the manual against the code. `make docs` checks its links, and `slow/test_manual.py` its other examples."""

import runpy
import statistics
from dataclasses import replace

import pytest
import yaml
from manual import FIRST_PAGES, ROOT, blocks, follow, furnish

import qajax
from mkdocs_hooks.reference import key_rows, keys
from qajax.config import Config, flatten
from qajax.data.qa.sources import read_questions
from qajax.models.gpt import DecoderConfig
from qajax.recipe import MODELS
from qajax.studies.study import Study, read_study, variant_recipes


def block(page, language):
    return next(text for _, kind, text in blocks(ROOT / "docs" / page) if kind == language)


def test_the_readme_and_each_jobs_first_page_work_as_typed(tmp_path, user_environment):
    folders = {page: tmp_path / str(number) for number, page in enumerate(FIRST_PAGES)}
    for folder in folders.values():
        furnish(folder)
    typed = [line.split()[2] for line in follow(folders, user_environment).splitlines() if line.startswith("$ qajax")]
    assert {*typed} >= {"extract", "review", "learn", "ask", "check", "train", "sweep", "report", "export", "serve"}


def test_no_page_is_over_3500_words():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    words = {str(page): len(page.read_text(encoding="utf-8").split()) for page in pages}
    assert {page: count for page, count in words.items() if count > 3500} == {}


def test_every_recipe_key_has_a_description():
    sections = {name: type(section) for name, section in qajax.Recipe() if isinstance(section, Config)}
    configs = [qajax.Recipe, *sections.values(), *map(MODELS.get, ("retro_reader", "bidaf", "docqa", "gpt"))]
    rows = [(config.__name__, *row) for config in configs for row in key_rows(config)]
    assert [(config, key) for config, key, _, _, description in rows if not description and key not in sections] == []


@pytest.mark.parametrize("model", [{}, {"type": "bidaf"}, {"type": "docqa"}, {"type": "gpt"}], ids=str)
def test_the_generated_reference_has_every_key_and_its_default(model):
    defaults = flatten(qajax.Recipe(model=model).model_dump(mode="json"))
    defaults |= flatten(DecoderConfig().model_dump(), "model.decoder.")
    terms = [line.split("`") for line in keys().splitlines() if line.startswith("**")]
    shown = [(term[1], yaml.safe_load(term[-2])) for term in terms]
    assert [pair for pair in defaults.items() if pair not in shown] == []


def test_the_example_file_reads(tmp_path):
    (tmp_path / "d.json").write_text(block("reference/data.md", "json"))
    assert read_questions(tmp_path / "d.json").golds() == {"1": ["1841"], "2": []}


def test_the_study_page_has_a_valid_example_and_every_key(tmp_path):
    (tmp_path / "study.yaml").write_text(block("experiment/studies.md", "yaml"))
    assert "control,learning_rate=2e-5" in variant_recipes(read_study(tmp_path / "study.yaml"), "example", {})
    page = (ROOT / "docs/experiment/studies.md").read_text(encoding="utf-8")
    assert [name for name in Study.model_fields if f"`{name}`" not in page] == []


def test_the_quickstart_shows_one_question_answered_and_one_declined(run, tmp_path, capsys, monkeypatch):
    # The toy tokenizer spells the sample's questions letter by letter, so they would be refused as too long.
    monkeypatch.setattr("qajax.inference.reader.length_faults", lambda *_: {})
    model = qajax.load(run.folder)
    scores = [answer.no_answer_score for answer in qajax.Reader(model).predict("sample:dev").values()]
    export = qajax.export(replace(model, threshold=statistics.median(scores)), tmp_path)
    runpy.run_path(str(ROOT / "examples/quickstart.py"))["main"](export)
    assert ["declines" in line for line in capsys.readouterr().out.splitlines() if "Model:" in line] == [False, True]
