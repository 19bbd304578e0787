import runpy
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import qajax
from qajax import QajaxError

LONG = "Shop 1 is open. " * 12 + "Ada sells boats. " + "Shop 2 is open. " * 12
ROWS = [
    {"id": "long", "question": "What does Ada sell?", "context": LONG, "answers": ["boats"]},
    {"id": "blank", "question": "What does Bo sell?", "context": " ", "answers": []},
    {"id": "none", "question": "Why does Cy sell?", "context": "Cy sells eggs.", "answers": []},
    {"id": "too long", "question": "What is open?", "context": LONG, "answers": [LONG.strip()]},
]


@pytest.fixture(params=["transformer", "bidaf"])
def reader(request):
    if request.param == "transformer":
        return request.getfixturevalue("model")
    return qajax.load(request.getfixturevalue("word_runs")("bidaf").folder)


def test_rows_lead_back_to_every_question_and_character(reader, caplog):
    rows = qajax.encode(reader, ROWS)
    ids = np.array([question.id for question in rows.questions])
    assert list(dict.fromkeys(ids)) == [row["id"] for row in ROWS]
    np.testing.assert_array_equal(rows.weight, ids != "too long")
    assert "answers that no window holds: 1 (too long)" in caplog.text
    np.testing.assert_array_equal(rows.can_point[:, 1:], rows.offsets[:, 1:, 0] >= 0)
    assert {rows.text(row, *span) for row, span in enumerate(rows.answer)} == {"boats", None}

    long = rows[ids == "long"]
    assert len(long) > 2
    covered = {place for start, end in long.offsets.reshape(-1, 2) for place in range(start, end)}
    assert covered >= {place for place, character in enumerate(LONG) if character != " "}
    with pytest.raises(QajaxError, match="not a span of the context"):
        long.text(0, 0, rows.length - 1)


def test_the_arrays_give_the_readers_own_answer_at_any_padding(reader):
    unlabelled = [{"id": "q", "question": "What does Cy sell?", "context": "Shop 3 is open. Cy sells eggs."}]
    rows = qajax.encode(reader, unlabelled, length=48)
    assert (rows.can_point.shape, rows.weight.tolist()) == ((1, 48), [0])
    start, end, _ = jax.jit(reader.module.apply)({"params": reader.params}, *rows.inputs)
    inside = rows.offsets[0, :, 0] >= 0
    scores = np.where(np.triu(inside[:, None] & inside), start[0][:, None] + end[0], -np.inf)
    (answer,) = qajax.Reader(reader, threshold=np.inf, precision="float32").predict(unlabelled).values()
    assert rows.text(0, *divmod(scores.argmax(), 48)) in answer.answer
    assert start[0, 0] + end[0, 0] - scores.max() == pytest.approx(answer.no_answer_score, abs=1e-3)


def test_a_slice_has_the_same_arrays_as_the_whole(model):
    rows = qajax.encode(model, ROWS)
    for index, expected in ((slice(1, 3), [1, 2]), ([4, 0, 4], [4, 0, 4]), (-1, [-1]), (slice(0), [])):
        for part, whole in zip(rows[index].batch, rows.batch, strict=True):
            np.testing.assert_array_equal(part, whole[expected])


def test_what_cannot_be_encoded_is_refused(model, gpt_recipe):
    for length in (8, 65, 48.0):
        with pytest.raises(QajaxError, match="from 48, the longest row's, to 64"):
            qajax.encode(model, ROWS, length=length)
    with pytest.raises(QajaxError, match="does not answer questions"):
        qajax.encode(replace(model, config=gpt_recipe), ROWS)
    with pytest.raises(QajaxError, match=r"encode for one of `ensemble\.members`"):
        qajax.encode(qajax.Ensemble([replace(model, can_answer=True)] * 2), ROWS)


@pytest.mark.slow
def test_the_example_step_learns(recipe, capsys):
    example = Path(__file__).parents[2] / "examples/own_step.py"
    runpy.run_path(str(example))["main"](recipe, 120)
    assert float(capsys.readouterr().out.split()[-1]) > 90
    assert len(example.read_text(encoding="utf-8").splitlines()) < 60
