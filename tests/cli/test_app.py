import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import pytest
import toy

from qajax.data.qa.questions import Gold

ROOT = Path(__file__).parents[2]


def assert_one_message(outcome, *parts):
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("error: ")
    assert outcome.err.count("\n") == 1
    for part in parts:
        assert part in outcome.err


def test_train_export_eval_predict_and_score_agree(cli, recipe_file, tmp_path):
    # Some labels are at odds with what the model is taught, so that the scores being compared are not all 100.
    questions = toy.shop_questions(13, first=70)
    questions[:4] = [
        replace(question, answers=(Gold("sells", question.context.index("sells")),)) for question in questions[:4]
    ]
    data = toy.write_squad(tmp_path / "dev.json", questions)
    metrics = json.loads(cli("train", recipe_file, "--out", tmp_path / "run", f"data.eval={data}", "--json").out)[
        "metrics"
    ]
    assert 50 < metrics["f1"] < 100
    assert cli("export", tmp_path / "run", "--out", tmp_path / "export").status == 0
    model = [tmp_path / "export", data, "--precision", "float32"]
    assert json.loads(cli("eval", *model, "--json").out) == pytest.approx(metrics)

    assert cli("predict", *model, "--out", tmp_path / "p.json").status == 0
    scored = json.loads(cli("score", data, tmp_path / "p.json", "--json").out)
    assert scored == {key: metrics[key] for key in scored}

    scores, spans = ["--na-probs", tmp_path / "na.json"], ["--n-best", tmp_path / "n.json"]
    cli("predict", *model, "--out", tmp_path / "p.json", "--overwrite", "--threshold", "inf", *scores, *spans)
    threshold = f"--threshold={metrics['threshold']}"
    scored = json.loads(cli("score", data, tmp_path / "p.json", *scores, threshold, "--json").out)
    assert scored == pytest.approx({key: metrics[key] for key in scored})
    best = {key: spans[0]["text"] for key, spans in json.loads((tmp_path / "n.json").read_text()).items()}
    assert best == json.loads((tmp_path / "p.json").read_text())


def test_the_table_labels_the_tuned_figure_and_shows_the_baseline(cli, run, recipe):
    lines = cli("eval", run.folder, recipe.data.eval, "--checkpoint", "latest").out.splitlines()
    assert "at threshold" in lines[1]
    assert "best_f1" in lines[-2]
    assert "tuned on this very data" in lines[-2]
    assert lines[-1].split()[:4] == ["always", "abstaining", "50.00", "50.00"]


def test_squad_1_trains_a_model_that_never_abstains(cli, recipe_file, tmp_path):
    answerable = [question for question in toy.shop_questions(40) if question.answers]
    train = toy.write_squad(tmp_path / "train.json", answerable[:30], "1.1")
    dev = toy.write_squad(tmp_path / "dev.json", answerable[30:], "1.1")
    overrides = [f"data.train={train}", f"data.eval={dev}", "train.max_steps=2"]
    result = json.loads(cli("train", recipe_file, "--out", tmp_path / "run", *overrides, "--json").out)
    assert result["threshold"] is None
    assert result["metrics"]["exact"] == result["metrics"]["exact_match"]
    assert "best_f1" not in result["metrics"]
    assert "never abstaining" in cli("eval", tmp_path / "run", dev).out


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli, recipe_file, tmp_path):
    outcome = cli("train", recipe_file, "--out", tmp_path / "run", "--dry-run")
    assert outcome.status == 0
    assert "96 questions (48 unanswerable)" in outcome.out
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("override", "parts"),
    [
        ("train.epoch=1", ["train.epoch", "train.epochs"]),
        ("data.train=absent.json", ["absent.json", "no such file"]),
        ("data.eval=broken.json", ["broken.json, line 2", "not valid JSON"]),
        ("model.pretrained=nobody/nothing", ["nobody/nothing", "Hub", "unreachable"]),
    ],
)
def test_a_mistake_gets_one_message_before_training(cli, recipe_file, tmp_path, monkeypatch, override, parts):
    def unreachable(*_, **__):
        raise ConnectionError("unreachable\nand more lines")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", unreachable)
    monkeypatch.chdir(tmp_path)
    Path("broken.json").write_text('{\n"data": [')
    assert_one_message(cli("train", recipe_file, "--out", "run", override), *parts)
    assert not Path("run").exists()


def test_an_unusable_out_is_refused(cli, recipe_file):
    assert_one_message(cli("train", recipe_file, "--out", "ftp://host/run"), "only gs:// and s3:// URLs")
    assert_one_message(cli("train", recipe_file, "--out", recipe_file / "run"), "is not a folder")
    assert_one_message(cli("train", recipe_file, "--out", "x" * 300), "too long")
    assert_one_message(cli("train", recipe_file), "--out")


def test_an_unknown_checkpoint_lists_the_known_ones(cli, run, recipe):
    assert_one_message(cli("eval", run.folder, recipe.data.eval, "--checkpoint", "7"), "best, latest", "120")


def test_a_diverged_run_exits_with_a_message(cli, recipe_file, tmp_path):
    outcome = cli("train", recipe_file, "--out", tmp_path, "optimizer.learning_rate=1e30")
    assert outcome.status == 1
    assert "is not finite" in outcome.err
    assert not (tmp_path / "result.json").exists()


def test_predict_takes_unlabelled_questions_and_eval_does_not(cli, run, tmp_path):
    questions = [replace(question, answers=None) for question in toy.shop_questions(1)]
    assert_one_message(cli("eval", run.folder, toy.write_squad(tmp_path / "q.json", questions)), "unlabelled")
    data = toy.write_squad(tmp_path / "d.json", [*questions, replace(questions[0], id="blank", context="")])
    cli("predict", run.folder, data, "--out", tmp_path / "p.json", "--na-probs", tmp_path / "na.json")
    thing = toy.shop_questions(1)[0].answers[0].text
    assert json.loads((tmp_path / "p.json").read_text()) == {"what-0": thing, "why-0": "", "blank": ""}
    assert json.loads((tmp_path / "na.json").read_text())["blank"] == 1e9


def test_predict_overwrites_nothing_unasked_and_never_its_input(cli, run, recipe, tmp_path):
    (tmp_path / "p.json").write_text("mine")
    assert_one_message(cli("predict", run.folder, recipe.data.eval, "--out", tmp_path / "p.json"), "--overwrite")
    assert (tmp_path / "p.json").read_text() == "mine"
    assert_one_message(cli("predict", run.folder, recipe.data.eval, "--out", recipe.data.eval, "--overwrite"), "twice")


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [(["x"], "one JSON object"), ({"what-70": None}, "what-70"), ({"other": "x"}, "none of its ids")],
)
def test_score_refuses_what_is_not_predictions(cli, recipe, tmp_path, predictions, cause):
    (tmp_path / "p.json").write_text(json.dumps(predictions))
    assert_one_message(cli("score", recipe.data.eval, tmp_path / "p.json"), "p.json", cause)


def test_score_warns_of_gaps_and_of_the_default_threshold_in_plain_text(cli, recipe, tmp_path):
    (tmp_path / "p.json").write_text(json.dumps({"what-70": "x", "[red]\x1b[2J": ""}))
    (tmp_path / "na.json").write_text('{"what-70": 4.5}')
    outcome = cli("score", recipe.data.eval, tmp_path / "p.json", "--na-probs", tmp_path / "na.json", "--json")
    assert json.loads(outcome.out)["total"] == 26
    assert "25 questions have no prediction" in outcome.err
    assert "default threshold" in outcome.err
    assert r"[red]\x1b[2J" in outcome.err


def test_recipes_lists_a_line_each(cli):
    names = [line.split()[0] for line in cli("recipes").out.splitlines()]
    configs = Path(__file__).parents[2] / "configs"
    assert names == [
        name for folder in (configs, configs / "studies") for name in sorted(p.stem for p in folder.glob("*.yaml"))
    ]
    assert {"albert-squad2", "quickstart", "bidaf-squad1", "docqa-shared-norm-paper"} <= set(names)


def test_importing_qajax_and_scoring_load_no_jax(recipe, tmp_path):
    (tmp_path / "p.json").write_text('{"why-70": ""}')
    command = [sys.executable, "-X", "importtime", "-m", "qajax", "score", recipe.data.eval, tmp_path / "p.json"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "qajax.metrics.squad" in imported
    assert not imported & {"jax", "datasets", "transformers"}


@pytest.mark.parametrize("command", ["train", "eval"])
def test_the_scripts_are_the_commands(cli, command):
    script = subprocess.run(
        [sys.executable, ROOT / f"{command}.py", "--help"], capture_output=True, text=True, check=True
    )
    assert script.stdout.split() == cli(command, "--help").out.split()


def test_the_list_of_commands_cuts_no_summary_short(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    summaries = cli("--help").out.partition("Commands:")[2].strip().splitlines()
    assert summaries
    assert [line for line in summaries if line.endswith("...")] == []
