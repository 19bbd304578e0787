"""Carrying a teacher's distributions to a student, and training from them."""

import json
import math
import shutil
from contextlib import nullcontext
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy
import toy
from hypothesis import given
from hypothesis import strategies as st

import qajax
from qajax import QajaxError
from qajax.data.batching.windows import Window, token_ranges
from qajax.data.qa.negatives import with_negatives
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.splits import load_splits
from qajax.data.splits import DataConfig
from qajax.data.tokenizers.tokens import Tokens
from qajax.files.store import open_store
from qajax.params import fingerprint
from qajax.runs.plan import make_plan
from qajax.runs.run import prepare
from qajax.studies.sweep import plan_sweep
from qajax.tasks.distillation import teacher as teacher_module
from qajax.tasks.distillation.targets import Target, averaged, carried
from qajax.tasks.span_qa.distributions import WindowDistributions
from qajax.tasks.span_qa.predictor import ModelPredictor

CHARACTERS = 60


def tokens_at(starts, ends):
    return Tokens(np.zeros(len(starts), int), np.array(starts), np.array(ends))


@st.composite
def tokenizations(draw, repeats=2):
    """Tokens with gaps between them, as spaces leave, and repeated ones, as the bytes of one character are."""
    cuts = sorted({0, CHARACTERS, *draw(st.sets(st.integers(1, CHARACTERS - 1), min_size=4, max_size=25))})
    copies = draw(st.lists(st.sampled_from([1, 1, 1, 0, repeats]), min_size=len(cuts) - 1, max_size=len(cuts) - 1))
    copies[len(copies) // 2] = 1
    return tokens_at(np.repeat(cuts[:-1], copies), np.repeat(cuts[1:], copies))


def windows_of(tokens, room, overlap):
    return [Window(0, first, size, 1, None) for first, size in token_ranges(len(tokens.ids), room, overlap)]


def random_teacher(tokens, room, overlap):
    rng, found = np.random.default_rng(0), []
    for _, first, size, _, _ in windows_of(tokens, room, overlap):
        held, logits = slice(first, first + size), scipy.special.log_softmax(3 * rng.normal(size=(2, size)), axis=1)
        found.append(WindowDistributions(tokens.starts[held], tokens.ends[held], logits, 3 * rng.normal()))
    return found


temperatures, rooms, overlaps = st.sampled_from([0.5, 1, 4]), st.integers(2, 12), st.integers(0, 5)


@given(tokenizations(), tokenizations(), rooms, overlaps, temperatures)
def test_a_teachers_windows_lose_nothing_on_the_way_into_one_window(ours, theirs, room, overlap, temperature):
    teacher, (window,) = random_teacher(theirs, room, overlap), windows_of(ours, 999, 0)
    target = carried(teacher, ours, window, temperature)
    assert target.boundaries.sum(axis=1) == pytest.approx([1, 1])
    assert target.no_answer_logit * temperature >= min(each.no_answer_logit for each in teacher) - 1e-9


@given(tokenizations(), tokenizations(), rooms, temperatures)
def test_a_students_windows_share_all_of_the_probability(ours, theirs, room, temperature):
    teacher = random_teacher(theirs, 999, 0)
    targets = [carried(teacher, ours, window, temperature) for window in windows_of(ours, room, 0)]
    assert sum(target.boundaries.sum(axis=1) for target in targets) == pytest.approx([1, 1])


# No window's edge may fall within one character here: neither side of it would hold that answer.
@given(tokenizations(repeats=1), tokenizations(repeats=1), rooms, rooms, overlaps, st.data())
def test_a_sure_answer_survives_other_tokens_and_other_windows_at_once(ours, theirs, room, their_room, overlap, data):
    token, teacher = data.draw(st.integers(0, len(theirs.ids) - 1)), []
    for each in random_teacher(theirs, their_room, overlap):
        is_answer = each.starts == theirs.starts[token]
        sure = scipy.special.log_softmax(np.tile(50.0 * is_answer, (2, 1)), axis=1)
        teacher.append(each._replace(log_probabilities=sure, no_answer_logit=-20.0 if is_answer.any() else 20.0))
    # The student's windows share one tokenization, so together they must get what one long window would.
    whole = carried(teacher, ours, windows_of(ours, 999, 0)[0], 1).boundaries
    parts = np.hstack([carried(teacher, ours, window, 1).boundaries for window in windows_of(ours, room, 0)])
    assert whole.max(axis=1).min() > 0.1
    assert (parts * (whole > 1e-6)).sum(axis=1).min() > 0.999


@given(tokenizations(), rooms, overlaps, temperatures)
def test_the_same_tokens_and_windows_get_the_teachers_own_distributions(tokens, room, overlap, temperature):
    teacher, windows = random_teacher(tokens, room, overlap), windows_of(tokens, room, overlap)
    offsets = [(*each.starts, *each.ends) for each in teacher]
    for own, window, place in zip(teacher, windows, offsets, strict=True):
        if offsets.count(place) == 1 and len(set(own.starts)) > 1:
            target = carried(teacher, tokens, window, temperature)
            np.testing.assert_allclose(target.boundaries, scipy.special.softmax(own.log_probabilities / temperature, 1))
            assert target.no_answer_logit == own.no_answer_logit / temperature


def test_an_answer_moves_to_the_tokens_that_hold_its_characters_and_other_windows_have_none():
    # The text is "in 1841 by Ada". The teacher has whole words, and is sure of "1841".
    sure = np.log([[1e-9, 1, 1e-9, 1e-9]] * 2)
    teacher = [WindowDistributions(np.array([0, 3, 8, 11]), np.array([2, 7, 10, 14]), sure, -8.0)]
    pieces = tokens_at([0, 3, 5, 8, 11], [2, 5, 7, 10, 14])
    holds, cuts, lacks = (carried(teacher, pieces, Window(0, *at, 1, None), 1) for at in ((0, 4), (0, 2), (3, 2)))
    np.testing.assert_allclose(holds.boundaries, [[0, 1, 0, 0], [0, 0, 1, 0]], atol=1e-6)
    assert holds.no_answer_logit == pytest.approx(-8, abs=1e-3)
    assert min(cuts.no_answer_logit, lacks.no_answer_logit) > 8


def test_a_teacher_that_never_declines_has_no_say_in_declining():
    mean = averaged([Target(np.eye(2), 3.0), Target(1 - np.eye(2), -9.0)], can_decline=[True, False])
    assert (mean.boundaries.tolist(), mean.no_answer_logit) == ([[0.5, 0.5]] * 2, 3.0)


def unlabelled(questions):
    return [replace(question, answers=None) for question in questions]


def test_a_student_equal_to_its_teacher_has_no_gradient(run, recipe, model, tmp_path):
    long = [replace(q, context=f"{q.context} é " * 5) for q in unlabelled(toy.shop_questions(2))]
    teacher = qajax.load(run.folder)
    teacher = replace(teacher, config=qajax.load_config(teacher.config, {"decoding.answerability_weight": 0.3}))
    folder = qajax.export(teacher, tmp_path / "teacher")
    data = {"train": toy.write_squad(tmp_path / "long.json", long), "holdout": None, "min_unanswerable": 0}
    overrides = {"data": data, "distill.teacher": folder, "decoding.answerability_weight": 0.3}
    plan = make_plan(qajax.load_config(recipe, overrides), teacher)
    plan.before_training(open_store(tmp_path))
    assert plan.summary["batches"]["examples"] > len(long)

    def loss(params):
        sums = plan.task.loss(params, plan.task.batch(0), jax.random.key(0))
        return sums.total, sums.terms

    differentiate = jax.jit(jax.grad(loss, has_aux=True))
    (equal, terms), (other, _) = differentiate(teacher.params), differentiate(model.params)
    norms = [math.hypot(*map(np.linalg.norm, jax.tree.leaves(each))) for each in (equal, other)]
    assert norms[0] < 1e-4 * norms[1]
    assert terms.keys() >= {"teacher_start", "teacher_end", "teacher_no_answer"}
    assert max(map(abs, terms.values())) < 1e-4


@pytest.fixture(scope="module")
def student_recipe(run, recipe, tmp_path_factory):
    questions = toy.write_squad(tmp_path_factory.mktemp("data") / "asked.json", unlabelled(toy.shop_questions(60)))
    overrides = {"data": {"train": questions, "min_unanswerable": 0}, "distill.teacher": run.folder}
    return qajax.load_config(recipe, overrides)


def test_a_student_learns_without_labels_and_the_teacher_reads_once(student_recipe, run, tmp_path, monkeypatch):
    monkeypatch.setattr(teacher_module, "_QUESTIONS_PER_FILE", 50)
    read, distributions = [], ModelPredictor.distributions

    def spy(self, questions, source):
        read.append(questions[0].id)
        if len(read) == 2:
            raise KeyboardInterrupt
        return distributions(self, questions, source)

    monkeypatch.setattr(ModelPredictor, "distributions", spy)
    with pytest.raises(KeyboardInterrupt):
        qajax.train(student_recipe, tmp_path / "student")
    student = qajax.train(student_recipe, tmp_path / "student")
    assert read == ["what-0", "what-25", "what-25", "what-50"]
    assert student.metrics["f1"] > 90
    assert student.result["threshold"] == run.result["threshold"]
    row = json.loads((student.folder / "metrics.jsonl").read_text().splitlines()[0])
    assert row["loss_start"] == 0 < row["loss_teacher_start"]

    damaged = student.folder / "teacher_outputs" / "00000050.safetensors"
    intact = damaged.read_bytes()
    damaged.write_bytes(intact[:-1] + bytes([intact[-1] ^ 1]))
    make_plan(student_recipe).before_training(open_store(student.folder))
    assert (read[4:], damaged.read_bytes()) == (["what-25"], intact)


def test_a_run_never_replaces_its_teacher(student_recipe, run, tmp_path):
    own = shutil.copytree(run.folder, tmp_path / "own")
    with pytest.raises(QajaxError, match=r"is also distill\.teacher"):
        qajax.train(qajax.load_config(student_recipe, {"distill.teacher": own}), own, overwrite=True)
    assert fingerprint(qajax.load(own).params) == fingerprint(qajax.load(run.folder).params)


@pytest.mark.parametrize(
    ("threshold", "overrides", "named"),
    [(1.5, {}, "threshold"), (0, {"windows.overlap": 4}, "windows.overlap"), (0, {"decoding.n_best": 3}, None)],
)
def test_a_run_resumes_only_if_its_teacher_teaches_the_same(student_recipe, run, threshold, overrides, named, tmp_path):
    teacher = replace(qajax.load(run.folder), threshold=0.0)
    config = qajax.load_config(student_recipe, {"distill.teacher": qajax.export(teacher, tmp_path / "teacher")})

    def stop(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), qajax.on_progress(stop):
        qajax.train(config, tmp_path / "student")
    changed = replace(teacher, threshold=float(threshold), config=qajax.load_config(teacher.config, overrides))
    qajax.export(changed, tmp_path / "teacher", overwrite=True)
    with pytest.raises(QajaxError, match=f"teacher: its {named} changed since") if named else nullcontext():
        prepare(config, tmp_path / "student", None, overwrite=False)


def test_a_teacher_must_be_able_to_answer(student_recipe, checkpoint):
    with pytest.raises(QajaxError, match="has no span head"):
        make_plan(qajax.load_config(student_recipe, {"distill.teacher": checkpoint}))


@pytest.mark.parametrize("mode", ["paragraph", "no-answer", "merge", "shared-norm"])
def test_a_transformers_answers_land_on_docqas_gold_words(word_recipes, run, mode, tmp_path, monkeypatch):
    monkeypatch.setattr("qajax.kinds.recurrent_reader.with_random_rest", lambda _, shapes, *rest: shapes)
    overrides = {"model.mode": mode, "distill": {"teacher": run.folder, "temperature": 1}, "data.train_limit": 24}
    plan = make_plan(qajax.load_config(word_recipes["docqa"], overrides))
    plan.before_training(open_store(tmp_path))
    batches = [plan.task.batch(step) for step in range(plan.task.steps_per_epoch)]
    answer, peaks, is_taught, logit = (
        np.concatenate([part(batch).reshape(-1, *part(batch).shape[2:]) for batch in batches])
        for part in (lambda b: b.rows.answer, lambda b: b.boundaries.argmax(-1), lambda b: b[3], lambda b: b[2])
    )
    has_answer = answer[:, 0] > 0
    assert has_answer.any()
    assert is_taught[has_answer].all()
    assert (peaks[has_answer] == answer[has_answer]).all()
    assert ((logit < 0) == has_answer)[is_taught].all()


@pytest.mark.slow
@pytest.mark.parametrize(("student", "teachers"), [("docqa", ["albert"]), ("albert", ["bidaf", "albert"])])
def test_any_reader_teaches_any_other(student_recipe, word_recipes, word_runs, run, student, teachers, tmp_path):
    names = [run.folder if name == "albert" else word_runs(name).folder for name in teachers]
    overrides = {"distill.teacher": names, "data.train": student_recipe.data.train}
    config = qajax.load_config(word_recipes.get(student, student_recipe), overrides)
    assert qajax.train(config, tmp_path / "student").metrics["f1"] > 90


def test_unlabelled_questions_join_the_training_set_but_never_leak_the_holdout(tmp_path, caplog):
    labelled, asked = toy.shop_questions(10), unlabelled(toy.shop_questions(15))
    mixed = toy.write_squad(tmp_path / "mixed.json", [*labelled, *unlabelled(toy.shop_questions(2, first=50))])
    config, more = DataConfig(train=str(mixed), holdout=0.2), str(toy.write_squad(tmp_path / "more.json", asked))
    train, holdout, _ = load_splits(config, has_teacher=True, more=more)
    assert len(holdout.require_labels().questions) == 4
    assert not train.contexts() & holdout.contexts()
    assert (train.summary()["unlabelled"], len({question.id for question in train.questions})) == (30, 46)
    assert "4 unlabelled questions are left out" in caplog.text
    with pytest.raises(QajaxError, match="4 questions are unlabelled"):
        load_splits(config)

    as_file = config.model_copy(update={"holdout": str(toy.write_squad(tmp_path / "held.json", labelled[:2]))})
    train, holdout, _ = load_splits(as_file, has_teacher=True, more=more)
    assert not {question.context for question in train.questions if question.answers is None} & holdout.contexts()


@pytest.mark.parametrize("has_judge", [True, False])
def test_an_unlabelled_question_on_a_related_paragraph_is_never_given_a_label(has_judge):
    data = QuestionSet("asked", unlabelled(toy.shop_questions(15)))
    pairs = [q for q in with_negatives(data, 0.25, 0, has_judge=has_judge).questions if "another paragraph" in q.id]
    assert (len(pairs), {question.answers for question in pairs}) == (10, {None if has_judge else ()})
    assert any(question.context in data.contexts() for question in pairs) == has_judge


def test_a_study_resumes_with_unlabelled_questions_but_not_with_another_teacher(
    recipe_file, student_recipe, run, tmp_path, monkeypatch
):
    teacher, study = qajax.export(run.folder, tmp_path / "teacher"), tmp_path / "study.yaml"
    taught = {"distill.teacher": str(teacher), "distill.unlabelled": student_recipe.data.train}
    study.write_text(json.dumps({"recipe": str(recipe_file), "seeds": [0], "variants": {"a": None, "b": taught}}))
    monkeypatch.setattr("qajax.runs.run.fit", lambda *_: 1 / 0)
    monkeypatch.setattr(teacher_module.TeacherOutputs, "fill", lambda *_: None)
    for job in plan_sweep(study, tmp_path / "out").jobs:
        with pytest.raises(ZeroDivisionError):
            qajax.train(job.config, job.folder)
    monkeypatch.setattr("qajax.studies.sweep.has_manifest", lambda *_: True)
    assert len(plan_sweep(study, tmp_path / "out").jobs) == 2
    qajax.export(qajax.reinit(qajax.load(teacher), "heads/answerability/*", 0), teacher, overwrite=True)
    for again in (lambda: plan_sweep(study, tmp_path / "out"), lambda: qajax.train(job.config, job.folder)):
        with pytest.raises(QajaxError, match="teacher: its weights have changed"):
            again()
