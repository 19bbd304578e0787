"""Training further a model that already answers."""

import json
import math
import shutil
from dataclasses import replace

import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.params import fingerprint
from qajax.runs.plan import make_plan
from qajax.runs.run import prepare
from qajax.tasks.span_qa.task import SpanTask

# Neither the start nor the evaluation data has these shops.
ANSWERABLE = [q for q in (*toy.shop_questions(10, first=60), *toy.shop_questions(17, first=83)) if q.answers]


@pytest.fixture(scope="module")
def start(run, tmp_path_factory):
    """Its threshold is one that no default would give."""
    return qajax.export(replace(qajax.load(run.folder), threshold=0.25), tmp_path_factory.mktemp("start"))


@pytest.fixture(scope="module")
def finetune(start, recipe, tmp_path_factory):
    labels = toy.write_squad(tmp_path_factory.mktemp("labels") / "labels.json", ANSWERABLE)
    overrides = {"model.pretrained": start, "data.train": labels, "data.eval": recipe.data.eval}
    return qajax.load_config("finetune", overrides | {"train.precision": "float32", "optimizer.learning_rate": 1e-4})


@pytest.fixture(scope="module")
def tuned(finetune, tmp_path_factory):
    return qajax.train(finetune, tmp_path_factory.mktemp("tuned"))


def test_answerable_rows_leave_the_threshold_and_abstention_as_they_were(tuned):
    assert qajax.load(tuned.folder).threshold == 0.25
    assert tuned.metrics["NoAns_f1"] > 90
    assert tuned.result["batches"]["negatives"] > 0
    assert tuned.result["best_step"] == tuned.result["steps"]


def test_a_reader_that_samples_distractors_gets_negatives_where_the_data_has_none(word_recipes):
    modes = {"model.mode": "shared-norm", "model.no_answer": True, "data.eval": None, "train.max_steps": 1}
    first = qajax.load_config(word_recipes["docqa"], modes)
    start = replace(make_plan(first).model, can_answer=True, threshold=0.0)
    untitled = [{"question": q.text, "context": q.context, "answer": q.golds[0]} for q in ANSWERABLE]
    titled = [row | {"title": "Shops"} for row in untitled]
    plans = [make_plan(qajax.load_config(first, {"data.train": rows}), start) for rows in (untitled, titled)]
    assert [plan.summary["batches"]["negatives"] > 0 for plan in plans] == [True, False]
    assert plans[0].task.batch(0).weight.any()


def test_the_start_is_scored_and_printed_beside_the_result(tuned, start, recipe, cli):
    assert tuned.result["start"]["metrics"] == qajax.Reader.load(start, precision="float32").evaluate(recipe.data.eval)
    rows = map(json.loads, (tuned.folder / "metrics.jsonl").read_text().splitlines())
    assert next(row["step"] for row in rows if row["split"] == "holdout") == 0
    lines = cli("train", tuned.folder / "config.yaml", "--out", tuned.folder).out.splitlines()
    assert "abstains above 0.25, as the starting model did" in lines[0]
    figures = [f"{metrics['f1']:.2f}" for metrics in (tuned.result["start"]["metrics"], tuned.metrics)]
    assert ["data.eval", "26", *figures] in [line.split() for line in lines]


def test_a_harmful_run_keeps_its_start_even_if_it_is_interrupted(finetune, start, tmp_path, monkeypatch, caplog):
    harmful, batch = qajax.load_config(finetune, {"optimizer.learning_rate": 1.5}), SpanTask.batch

    def interrupted(task, step):
        if step == 6:
            raise KeyboardInterrupt
        return batch(task, step)

    with monkeypatch.context() as patch:
        patch.setattr(SpanTask, "batch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            qajax.train(harmful, tmp_path)
    result = qajax.train(harmful, tmp_path).result
    assert (result["best_step"], result["metrics"]) == (0, result["start"]["metrics"])
    assert "keeps the starting model" in caplog.text
    kept, before = qajax.load(tmp_path), qajax.load(start)
    assert fingerprint(kept.params) == fingerprint(before.params) != fingerprint(qajax.load(tmp_path, "latest").params)
    assert (kept.threshold, kept.trained_on) == (before.threshold, before.trained_on)
    assert "its scores are the starting model's" in str(qajax.compare({"harmful": tmp_path}))


def test_a_holdout_of_two_questions_moves_no_threshold(finetune, tmp_path):
    # The labels are swapped, so the best threshold on these two would be far from the start's.
    what, why = toy.shop_questions(1, first=300)
    swapped = [replace(what, answers=()), replace(why, answers=what.answers)]
    overrides = {"data.holdout": toy.write_squad(tmp_path / "two.json", swapped), "train.max_steps": 1}
    assert qajax.train(qajax.load_config(finetune, overrides), tmp_path / "run").result["threshold"] == 0.25


@pytest.mark.slow
def test_without_a_holdout_the_last_step_and_the_starts_threshold_are_kept(finetune, cli, tmp_path):
    run = qajax.train(qajax.load_config(finetune, {"data.holdout": None}), tmp_path)
    assert (run.result["data"]["train"]["questions"], "holdout" in run.result["data"]) == (27, False)
    assert (run.result["best_step"], qajax.load(tmp_path).threshold) == (run.result["steps"], 0.25)
    assert "with no holdout to choose by" in cli("train", tmp_path / "config.yaml", "--out", tmp_path).out
    assert cli("report", tmp_path).status == 0


def test_a_new_reader_and_a_gpt_train_without_a_holdout(recipe, gpt_recipe, tmp_path):
    short = {"data.holdout": None, "train.max_steps": 2}
    assert qajax.train(qajax.load_config(recipe, short), tmp_path / "reader").result["threshold"] == 0
    assert qajax.train(qajax.load_config(gpt_recipe, short), tmp_path / "gpt").result["best_step"] == 2


def test_a_new_reader_that_never_meets_an_unanswerable_question_never_abstains(recipe, finetune, tmp_path):
    run = qajax.train(qajax.load_config(recipe, {"data.train": finetune.data.train, "train.max_steps": 1}), tmp_path)
    assert (qajax.load(tmp_path).threshold, run.result["batches"]["negatives"]) == (math.inf, 0)
    assert "start" not in run.result


@pytest.mark.parametrize("kind", ["run", "hf", pytest.param("bidaf", marks=pytest.mark.slow)])
def test_any_model_can_be_the_start_and_brings_its_own_windows(finetune, run, word_runs, tmp_path, kind):
    source = word_runs(kind).folder if kind == "bidaf" else run.folder
    source = qajax.export(source, tmp_path / "hf", format="hf") if kind == "hf" else source
    config = qajax.load_config(finetune, {"model.pretrained": source, "windows.overlap": 4, "train.max_steps": 1})
    first = qajax.train(config, tmp_path / "run")
    model, before = qajax.load(first.folder), qajax.load(source)
    assert (model.config.windows.max_length, model.config.windows.overlap) == (48, 4)
    assert (model.config.model.type, model.config.model.pretrained) == (before.config.model.type, str(source))
    assert first.result["start"]["holdout"]["threshold"] == before.threshold
    assert before.trained_on < model.trained_on
    assert qajax.train(config, first.folder).result == first.result


def test_a_start_that_cannot_serve_is_refused(finetune, run, gpt_run, tmp_path):
    with pytest.raises(QajaxError, match="is a gpt model, which does not answer questions"):
        qajax.load(qajax.load_config(finetune, {"model.pretrained": gpt_run.folder}))
    with pytest.raises(QajaxError, match=r"model\.sketchy is False there and True here"):
        qajax.load(qajax.load_config(finetune, {"model.sketchy": True}))
    folder = shutil.copytree(run.folder, tmp_path / "run")
    with pytest.raises(QajaxError, match=r"is also model\.pretrained"):
        qajax.train(qajax.load_config(finetune, {"model.pretrained": folder}), folder, overwrite=True)


@pytest.mark.parametrize("kind", ["orbax", "hf"])
def test_new_weights_in_the_starts_folder_are_refused(finetune, run, tmp_path, kind):
    source = qajax.export(run.folder, tmp_path / "start", format=kind)
    config = qajax.load_config(finetune, {"model.pretrained": source, "train.max_steps": 1})
    (tmp_path / "study.yaml").write_text(
        json.dumps(
            {
                "recipe": "finetune",
                "seeds": [0],
                "variants": {"a": config.model_dump(exclude_unset=True, exclude={"seed"})},
            }
        )
    )
    qajax.sweep(tmp_path / "study.yaml", tmp_path / "study")
    qajax.export(qajax.reinit(qajax.load(run.folder), "*/ffn/*", 0), source, format=kind, overwrite=True)
    with pytest.raises(QajaxError, match="start: its weights have changed since"):
        qajax.train(config, tmp_path / "study/a/seed-0")
    with pytest.raises(QajaxError, match="start: its weights have changed since"):
        qajax.sweep(tmp_path / "study.yaml", tmp_path / "study")


def test_squads_rate_of_unanswerable_questions_applies_to_squad_alone(checkpoint, recipe, tmp_path):
    titles = ["IPod", "Solar_energy", "Sino-Tibetan_relations_during_the_Ming_dynasty"]
    questions = [replace(q, title=titles[n // 2 % 3]) for n, q in enumerate(toy.shop_questions(9))]
    for data, rate in ((recipe.data.train, None), (toy.write_squad(tmp_path / "squad.json", questions), 0.5)):
        overrides = {"model.pretrained": checkpoint, "data.train": data, "data.eval": None}
        config = qajax.load_config("albert-squad2", overrides | {"windows": recipe.windows.model_dump()})
        assert prepare(config, None, None, overwrite=False).model.config.data.unanswerable_rate == rate


def test_the_holdout_leaves_out_what_the_start_was_trained_on(finetune, tmp_path):
    grown = toy.write_squad(tmp_path / "grown.json", toy.shop_questions(70))
    overrides = {"data.holdout": grown, "train.max_steps": 1}
    result = qajax.train(qajax.load_config(finetune, overrides), tmp_path / "run").result
    assert result["holdout"]["total"] == 2 * (70 - 48)


@pytest.fixture(scope="module")
def long_labels(finetune, start, tmp_path_factory):
    """The starting model has a limit of 50 tokens and an overlap of 8. Each of these words is one token."""
    rows = [
        {"question": f"{'what ' * 14}", "context": f"{name} {'eggs ' * size}", "answer": f"{'eggs ' * size}".strip()}
        for name in toy.NAMES
        for size in (3, 52)
    ]
    model = qajax.load(start)
    wider = replace(model, config=qajax.load_config(model.config, {"windows.max_length": 64}))
    export = qajax.export(wider, tmp_path_factory.mktemp("wider"))
    return qajax.load_config(finetune, {"data.train": rows, "data.eval": None, "model.pretrained": export})


def test_the_limits_follow_the_labels_unless_the_recipe_sets_them(long_labels, finetune, caplog):
    def limits(config, overrides):
        planned = prepare(qajax.load_config(config, overrides), None, None, overwrite=False).model.config
        return planned.decoding.max_answer_length, planned.windows.overlap, planned.windows.max_question_length

    assert limits(finetune, {}) == (50, 8, 12)
    assert limits(long_labels, {}) == (52, 32, 14)
    assert "can never give them" not in caplog.text
    assert limits(long_labels, {"decoding.max_answer_length": 50, "windows.overlap": 8}) == (50, 8, 14)
    assert "answers have more tokens than decoding.max_answer_length (50)" in caplog.text


def test_a_long_label_can_be_predicted_and_its_run_resumes(recipe, tmp_path):
    answer = " ".join(["eggs", *["shop"] * 50, "boats"])
    rows = [{"question": "what", "context": f"{name} {answer} open", "answer": answer} for name in toy.NAMES]
    overrides = {"data": {"train": rows, "eval": rows, "holdout": None}, "windows.max_length": 64}
    config = qajax.load_config(recipe, overrides | {"train.max_steps": 20})
    trained = qajax.train(config, tmp_path / "run")
    assert trained.metrics["exact"] == 100
    assert qajax.Reader.load(qajax.export(trained.folder, tmp_path / "export")).evaluate(rows)["exact"] == 100
    assert qajax.train(config, tmp_path / "run").result == trained.result
    with pytest.raises(QajaxError, match=r"max_answer_length is 52 there and 50 here"):
        qajax.train(qajax.load_config(config, {"decoding.max_answer_length": 50}), tmp_path / "run")
