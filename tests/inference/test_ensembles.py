import json
import math
import shutil
from dataclasses import asdict, replace

import jax
import pytest
import toy

import qajax
from qajax.data.qa.same_text import text_hash
from qajax.inference.predictors import make_predictor
from qajax.params import fingerprint

QUESTIONS = toy.shop_questions(3, first=200)
WHAT, WHY, TEXT = "What does Flo sell?", "Why does Flo sell?", "Shop 7 is open. Flo sells drums."


@pytest.fixture(scope="module")
def first(run):
    return qajax.load(run.folder)


@pytest.fixture(scope="module")
def second(first):
    return replace(first, params=jax.tree.map(lambda leaf: 0.9 * leaf, first.params), threshold=1.5)


@pytest.fixture(scope="module")
def pair(first, second):
    return qajax.load([first, second])


@pytest.fixture(scope="module")
def exported(pair, held_out, tmp_path_factory):
    return qajax.export(qajax.calibrate(pair, held_out), tmp_path_factory.mktemp("ensemble"))


def numbers_and_rest(value):
    leaves = jax.tree.leaves(value)
    return [each for each in leaves if type(each) is float], [each for each in leaves if type(each) is not float]


def assert_alike(found, expected):
    (numbers, rest), (expected_numbers, expected_rest) = map(numbers_and_rest, (found, expected))
    assert rest == expected_rest
    assert numbers == pytest.approx(expected_numbers, abs=1e-9)


def test_a_model_with_itself_gives_that_models_answers_and_abstentions(second):
    alone, twice = qajax.Reader(second), qajax.Reader([second, second])
    assert isinstance(twice.model, qajax.Ensemble)
    assert twice.threshold == 1.5
    texts = {"shops": TEXT, "more": "Ada sells boats. Shop 1 is open."}
    for options in ({}, {"top_k": 3}, {"threshold": math.inf}):
        expected, found = (reader.ask([WHAT, WHY], texts, **options) for reader in (alone, twice))
        assert_alike([*map(asdict, found)], [*map(asdict, expected)])
    assert [each.answer is None for each in twice.ask([WHAT, WHY], TEXT)] == [False, True]
    assert twice.ask(WHAT, " ").answer is None


def test_so_does_its_pipeline(second):
    alone, twice = (qajax.pipeline(model=model, top_k=4) for model in (second, [second, second]))
    for options in ({}, {"handle_impossible_answer": True}):
        assert_alike(*(qa(question=[WHAT, WHY], context=TEXT, **options) for qa in (twice, alone)))


def test_the_order_of_members_changes_nothing(first, second):
    one, other, alone = map(make_predictor, (qajax.load([first, second]), qajax.load([second, first]), first))
    assert one.predict(QUESTIONS, "") == other.predict(QUESTIONS, "") != alone.predict(QUESTIONS, "")
    assert len(one.distributions(QUESTIONS, "")) == 2


def test_a_member_that_never_abstains_has_no_say_in_it(first, second):
    eager = replace(second, threshold=math.inf)
    mixed = qajax.load([eager, first])
    assert (mixed.threshold, qajax.load([eager, eager]).threshold) == (first.threshold, math.inf)
    found, expected = (make_predictor(each).predict(QUESTIONS, "") for each in (mixed, first))
    assert [each.no_answer_score for each in found] == pytest.approx([each.no_answer_score for each in expected])


def test_every_members_training_paragraphs_count(first, second):
    seen = frozenset({text_hash(QUESTIONS[0].context)})
    ensemble = qajax.load([first, replace(second, trained_on=seen)])
    assert ensemble.trained_on == first.trained_on | seen
    assert qajax.load([first, replace(second, trained_on=None)]).trained_on is None
    rows = [{"question": q.text, "context": q.context, "answers": q.golds} for q in QUESTIONS]
    assert qajax.Reader(ensemble).evaluate(rows)["trained_on_questions"] == 2
    assert qajax.calibrate(ensemble, rows).calibrations["paragraph"].left_out == 2


def test_an_export_is_self_contained_and_keeps_its_calibration(pair, exported, tmp_path):
    moved = shutil.copytree(exported, tmp_path / "moved")
    reader = qajax.Reader.load(moved)
    assert [fingerprint(each.params) for each in reader.model.members] == [fingerprint(m.params) for m in pair.members]
    assert (reader.threshold, reader.model.trained_on) == (pair.threshold, pair.trained_on)
    assert reader.ask(WHAT, TEXT).calibrated
    assert "Fitted on 240 questions" in qajax.report(moved).read_text()


def test_a_calibration_is_tied_to_every_member(exported, first, caplog):
    ensemble = qajax.load(exported)
    one, other = ensemble.members
    assert replace(ensemble, members=(other, one)).calibrations
    for members in ((one, one), (one, replace(other, params=one.params)), (one, replace(other, threshold=3.0))):
        assert not replace(ensemble, members=members).calibrations
    larger = qajax.load([exported, first])
    assert (len(larger.members), larger.calibrations) == (3, {})
    assert "Calibrate the ensemble" in caplog.text


@pytest.mark.parametrize("name", ["members/1/tokenizer.json", "members/0/export.json", "export.json"])
def test_a_damaged_export_is_refused(exported, tmp_path, name):
    path = shutil.copytree(exported, tmp_path / "copy") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"members": 1}))
    with pytest.raises(qajax.QajaxError, match=f"{name}: is damaged"):
        qajax.load(tmp_path / "copy")


def test_a_model_and_an_ensemble_replace_each_other_but_not_the_users_files(first, pair, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "copy")
    with pytest.raises(qajax.QajaxError, match="--overwrite"):
        qajax.export(first, folder)
    qajax.export(first, folder, overwrite=True)
    (folder / "members").mkdir()
    with pytest.raises(qajax.QajaxError, match="members: is no part of the export"):
        qajax.export(pair, folder, overwrite=True)
    (folder / "members").rmdir()
    qajax.export(pair, folder, overwrite=True)
    assert sorted(path.name for path in folder.iterdir()) == ["export.json", "members"]


def test_commands_take_more_models(cli, run, exported, recipe, tmp_path):
    (notes := tmp_path / "notes.txt").write_text(TEXT)
    status, out, _ = cli("ask", WHAT, notes, "--model", run.folder, "--with", exported / "members/1", "--json")
    assert json.loads(out)["no_answer_score"] == qajax.Reader.load(exported).ask(WHAT, TEXT).no_answer_score
    status, out, _ = cli("eval", run.folder, recipe.data.eval, "--with", exported / "members/1", "--json")
    assert (status, json.loads(out)["threshold"]) == (0, qajax.load(exported).threshold)


@pytest.mark.slow
def test_families_mix_on_every_command(cli, run, word_runs, held_out, recipe, tmp_path):
    others = ["--with", word_runs("bidaf").folder, "--with", word_runs("docqa").folder]
    assert cli("calibrate", run.folder, held_out, *others, "--level", "document", "--out", tmp_path / "a").status == 0
    assert cli("export", run.folder, *others, "--checkpoint", "latest", "--out", tmp_path / "b").status == 0
    assert [len(qajax.load(tmp_path / name).members) for name in "ab"] == [3, 3]
    assert cli("predict", run.folder, recipe.data.eval, *others, "--out", tmp_path / "p.json").status == 0
    scores = [
        json.loads(cli(*call, "--json").out)["f1"]
        for call in (("score", recipe.data.eval, tmp_path / "p.json"), ("eval", tmp_path / "a", recipe.data.eval))
    ]
    assert scores[0] == scores[1] > 90
    curves = cli("eval", run.folder, recipe.data.eval, *others, "--paragraphs", 2, "--beside", run.folder, "--json")
    assert len(json.loads(curves.out)["curves"]) == 2
    assert qajax.pipeline(model=tmp_path / "b")(WHAT, TEXT)["answer"] == "drums"


def test_what_needs_one_model_refuses_an_ensemble(cli, pair, exported, recipe, recipe_file, tmp_path):
    for command in (
        ["params", exported],
        ["generate", exported, "Once"],
        ["check", recipe.data.eval, "--model", exported],
        ["train", recipe_file, "--out", tmp_path / "run", f"model.pretrained={exported}"],
        ["export", exported, "--format", "hf", "--out", tmp_path / "hf"],
    ):
        status, _, err = cli(*command)
        assert (status, "an ensemble" in err) == (2, True)
    for call in (
        lambda: qajax.train(recipe, tmp_path / "run", init=pair),
        lambda: qajax.reinit(pair, "*", 0),
        lambda: qajax.untie(pair),
        lambda: qajax.Classifier(pair),
        lambda: qajax.LanguageModel(pair),
        lambda: qajax.pipeline(model=exported, tokenizer=recipe.model.pretrained),
    ):
        with pytest.raises(qajax.QajaxError, match="an ensemble"):
            call()
    assert not any(tmp_path.iterdir())


def test_an_ensemble_refuses_what_cannot_answer(first, model, checkpoint, exported):
    for source, cause in (
        ([], "empty"),
        ([first, model], "span head"),
        ([first, checkpoint], "span head"),
        ([first, 3], "not 3"),
    ):
        with pytest.raises(qajax.QajaxError, match=cause):
            qajax.load(source)
    with pytest.raises(qajax.QajaxError, match="None of the models is a run"):
        qajax.load([exported, exported], "latest")
    with pytest.raises(qajax.QajaxError, match=r"use qajax\.load"):
        qajax.Reader([first, "a/b"])


@pytest.mark.slow
def test_a_gpt_joins_no_ensemble(cli, run, gpt_run, recipe):
    for one, other in ((run, gpt_run), (gpt_run, run)):
        status, _, err = cli("eval", one.folder, recipe.data.eval, "--with", other.folder)
        assert (status, f"{gpt_run.folder}" in err, "is a GPT" in err) == (2, True, True)
