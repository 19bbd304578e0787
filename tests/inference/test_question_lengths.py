"""Everywhere, a question is read whole up to the larger of `max_question_length` and half a window, or refused."""

import json
from dataclasses import replace

import pytest

import qajax
from qajax import QajaxError

TEXT = "Shop 12 is open. Flo sells drums."
REFUSAL = "The question has 25 tokens, and the model's limit is 24 tokens."


def question(tokens, last="sell"):
    """The toy models cut a question to 12 tokens in training, and have windows of 48."""
    return " ".join(["shop"] * (tokens - 1) + [last])


@pytest.fixture(scope="module")
def reader(run):
    return qajax.Reader.load(run.folder)


def with_windows(model, **windows):
    return replace(model, config=qajax.load_config(model.config, {"windows": windows}))


def test_the_last_token_of_the_longest_question_is_read(reader, caplog):
    qa = qajax.pipeline(model=reader.model)
    for score in (
        lambda asked: reader.ask(asked, TEXT).no_answer_score,
        lambda asked: reader.predict([{"question": asked, "context": TEXT}])["1"].no_answer_score,
        lambda asked: qa(question=asked, context=TEXT)["score"],
    ):
        assert score(question(24, "what")) != score(question(24, "why"))
    assert caplog.messages == []


@pytest.mark.parametrize("kind", ["bidaf", "docqa"])
def test_a_recurrent_reader_reads_a_question_of_100_words(word_runs, kind):
    reader = qajax.Reader(with_windows(qajax.load(word_runs(kind).folder), max_length=200))
    what, why = reader.ask([question(100, "what"), question(100, "why")], TEXT)
    assert what.no_answer_score != why.no_answer_score
    with pytest.raises(QajaxError, match="101 tokens, and the model's limit is 100"):
        reader.ask(question(101), TEXT)


def test_a_longer_one_is_refused_with_its_place_before_any_is_answered(reader):
    asked, events = [question(3), question(25)], []
    rows = [{"id": f"q{number}", "question": each, "context": TEXT} for number, each in enumerate(asked)]
    qa = qajax.pipeline(model=reader.model)
    for call, error, place in (
        (lambda: reader.ask(asked[1], TEXT), QajaxError, "^"),
        (lambda: reader.ask(asked, TEXT), QajaxError, "index 1: "),
        (lambda: reader.predict(rows), QajaxError, "id 'q1': "),
        (lambda: qa(question=asked[1], context=TEXT), ValueError, "^"),
        (lambda: qa(rows), ValueError, "index 1: "),
    ):
        with pytest.raises(error, match=place + REFUSAL), qajax.on_progress(events.append):
            call()
    assert events == []


def test_a_huge_question_is_refused_without_being_tokenized(reader):
    with pytest.raises(QajaxError, match="has 1,000,000 characters, and the model's limit is 24 tokens"):
        reader.ask("x" * 10**6, TEXT)


def test_an_ensemble_has_the_lowest_limit_of_its_members(reader):
    wider = with_windows(reader.model, max_length=64)
    assert qajax.Reader(wider).ask(question(25), TEXT).candidates
    with pytest.raises(QajaxError, match=REFUSAL):
        qajax.Reader([wider, reader.model]).ask(question(25), TEXT)


def test_the_pipelines_own_parameters_move_the_limit_or_cut(reader, caplog):
    qa = qajax.pipeline(model=reader.model)
    assert qa(question=question(32), context=TEXT, max_seq_len=64)
    assert qa(question=question(40), context=TEXT, max_question_len=5) == qa(question=question(5, "shop"), context=TEXT)
    assert "cut to 5 tokens" in caplog.text


def test_scoring_cuts_with_a_warning(reader, caplog):
    assert reader.evaluate([{"question": question(25), "context": TEXT, "answer": "drums"}])["total"] == 1
    assert "cut to 24 tokens" in caplog.text


def test_the_commands_name_the_line_or_the_id(cli, run, tmp_path):
    text, table, out = tmp_path / "a.txt", tmp_path / "q.csv", tmp_path / "out.json"
    text.write_text(TEXT)
    table.write_text(f"id,question,context\na,{question(3)},{TEXT}\nb,{question(25)},{TEXT}\n")
    asked = cli("ask", "--questions", table, text, "--model", run.folder)
    assert (asked.status, asked.out, f"q.csv: line 3, id 'b': {REFUSAL}" in asked.err) == (2, "", True)
    assert f"q.csv: id 'b': {REFUSAL}" in cli("predict", run.folder, table, "--out", out).err
    assert f"skipped 1: id 'b': {REFUSAL}" in cli("predict", run.folder, table, "--out", out, "--skip-bad").err
    assert [*json.loads(out.read_text())] == ["a"]
