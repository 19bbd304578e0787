import json
from dataclasses import replace

import pandas as pd
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.data.qa.sources import read_questions

QUESTION = "What does Flo sell?"


@pytest.fixture(scope="module")
def reader(run):
    return qajax.Reader.load(run.folder)


@pytest.fixture(scope="module")
def calibrated(reader, held_out):
    return qajax.calibrate(reader.model, held_out, precision=0.8)


def test_a_calibration_survives_export_and_leaves_eval_alone(calibrated, reader, recipe, tmp_path):
    fitted = calibrated.calibrations["paragraph"]
    assert fitted.right >= 0.8 * fitted.answered > 60
    loaded = qajax.Reader.load(qajax.export(calibrated, tmp_path))
    assert loaded.model.calibrations == calibrated.calibrations
    assert loaded.evaluate(recipe.data.eval) == reader.evaluate(recipe.data.eval)
    assert all(answer.calibrated for answer in loaded.predict(recipe.data.eval).values())
    assert "Reliability" in qajax.report(tmp_path).read_text()
    assert not qajax.reinit(calibrated, "heads/*", 0).calibrations


def test_the_precision_cut_off_decides_unless_a_threshold_is_given(calibrated, folder):
    unreachable = calibrated.calibrations["paragraph"].model_copy(update={"least_evidence": 31})
    strict, text = replace(calibrated, calibrations={"paragraph": unreachable}), "Shop 12 is open. Flo sells drums."
    reader = qajax.Reader(strict)
    assert reader.ask(QUESTION, text).answer is None
    assert not reader.ask(QUESTION, folder).calibrated, "paragraphs say nothing of documents"
    assert qajax.Reader(strict, threshold=strict.threshold).ask(QUESTION, text).answer == "drums"


def test_calibrating_at_document_level(cli, run, held_out, folder, tmp_path):
    arguments = "--out", tmp_path / "export", "--level", "document", "--passages", 2, "--limit", 40, "--json"
    fitted = json.loads(cli("calibrate", run.folder, held_out, *arguments).out)
    assert (fitted["questions"], fitted["passages"]) == (40, 2)
    assert fitted["unanswerable"] > 20, "those whose article was taken away count too"
    assert fitted["right"] <= 40 - fitted["unanswerable"]
    reader = qajax.Reader.load(tmp_path / "export")
    assert [reader.ask(QUESTION, folder, passages=count).calibrated for count in (None, 3)] == [True, False]


def test_a_precision_that_cannot_be_promised_is_refused(reader, recipe):
    with pytest.raises(QajaxError, match=r"no threshold can promise a precision of 0\.99.* 13 articles"):
        qajax.calibrate(reader.model, recipe.data.eval, precision=0.99)
    with pytest.raises(QajaxError, match="precision: input should be less than 1"):
        qajax.calibrate(reader.model, recipe.data.eval, precision=90)


def test_rows_from_python_are_answered_scored_and_calibrated_like_their_file(reader, held_out):
    questions = read_questions(held_out).questions
    rows = [
        {"id": q.id, "title": q.title, "question": q.text, "context": q.context, "answers": q.golds} for q in questions
    ]
    assert reader.evaluate(rows) == reader.evaluate(held_out)
    assert list(reader.predict(pd.DataFrame(rows[:4]))) == [question.id for question in questions[:4]]
    assert reader.evaluate_documents(rows[:4], paragraphs=1)[0]["total"] == 4
    assert qajax.calibrate(reader.model, rows).calibrations["paragraph"].questions == len(rows)


def test_questions_about_one_document_are_one_observation(reader):
    def fitted(titles, **options):
        questions = toy.shop_questions(120, first=100)
        rows = [
            {
                "question": q.text,
                "context": q.context,
                "answers": q.golds,
                "title": titles and f"street {n % 120 // 2 % titles}",
            }
            for n, q in enumerate(questions)
        ]
        return qajax.calibrate(reader.model, rows, **options).calibrations["paragraph"]

    assert [(each.by, each.groups) for each in (fitted(3), fitted(None))] == [("article", 3), ("paragraph", 120)]
    with pytest.raises(QajaxError, match=r"come from 3 articles.* --by paragraph"):
        fitted(3, precision=0.8)
    assert fitted(3, precision=0.8, by="paragraph").groups == 120
