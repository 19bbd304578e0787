import logging
import math
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from invoices import declining_reader

import qajax
from qajax import QajaxError
from qajax.kinds import kind_of
from qajax.runtime.target import local_target
from qajax.tasks.span_qa.jax_runner import apply_reader

TEXT = "Shop 12 is open. Flo sells Drums."


@pytest.fixture(scope="module")
def reader(run):
    return qajax.Reader.load(run.folder)


def test_an_answer_is_a_slice_of_the_text(reader):
    answer = reader.ask("What does Flo sell?", TEXT)
    assert answer.answer == TEXT[answer.start : answer.end] == answer.candidates[0].text == "Drums"


def test_a_declined_question_still_has_candidates(reader):
    answer = reader.ask("Why does Flo sell?", TEXT)
    assert (answer.answer, answer.start, answer.end) == (None, None, None)
    assert answer.no_answer_score > reader.threshold
    forced = qajax.Reader(reader.model, threshold=math.inf).ask("Why does Flo sell?", TEXT)
    assert forced.answer == answer.candidates[0].text


def test_each_document_gets_the_answer_that_it_would_get_alone(reader, folder):
    # If the documents shared an index, this one would make "Flo" a common word, and "12" would choose the passage.
    filler = "Shop is open. " * 25
    (folder / "c.txt").write_text(f"{filler}Flo sells boats.\n\n{filler}Shop 12.\n\n{filler}Shop 12.")
    (folder / "d.txt").write_text(f"{filler}Flo sells coins.\n\n" * 9)
    (folder / "0.pdf").write_bytes(b"%PDF-1.4 cut short")
    question, options = "What does Flo 12 sell?", {"passages": 1, "top_k": 2}
    *answers, unreadable = reader.ask_documents(question, folder, **options)
    paths = [folder / name for name in ("a.txt", "b.md", "c.txt", "d.txt")]
    assert answers == [replace(reader.ask(question, path, **options), source=str(path)) for path in paths]
    (skipped,) = unreadable.skipped
    assert (unreadable.answer, unreadable.source, skipped.source) == (None, *[str(folder / "0.pdf")] * 2)


@pytest.mark.parametrize("text", ["Shop is open. " * 25 + f"\n\n{TEXT}", [qajax.Retrieved(TEXT, "hit")]])
def test_one_document_is_read_as_ask_reads_it(reader, text):
    assert reader.ask_documents("What does Flo sell?", text) == [reader.ask("What does Flo sell?", text)]


def test_the_progress_of_many_documents_is_one_stage(reader):
    events, questions = [], ["What does Flo sell?", "Why does Flo sell?"]
    with qajax.on_progress(lambda progress: events.append((progress.event, progress.done, progress.total))):
        answers = [*reader.ask_each(questions, {"a": TEXT, "b": TEXT}, per_document=True, start=1)]
    assert [(each.source, each.answer) for each in answers] == [("a", None), ("b", "Drums"), ("b", None)]
    assert events == [("start", 1, 4), *(("update", done, 4) for done in (2, 3, 4)), ("end", 4, 4)]


def test_an_empty_text_is_declined(reader):
    assert reader.ask("What does Flo sell?", "").answer is None


@pytest.mark.parametrize(("question", "text"), [(" ", TEXT), ("What?", None), (None, TEXT)])
def test_what_is_not_a_question_or_a_text_is_refused(reader, question, text):
    with pytest.raises(QajaxError, match="must be a string"):
        reader.ask(question, text)


def test_the_length_of_a_text_adds_no_shapes(run, caplog):
    reader = qajax.Reader.load(run.folder)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for sentences in (1, 3, 10, 40, 77, 300):
            reader.ask("What does Flo sell?", "Shop is open. " * sentences)
    compilations = [message for message in caplog.messages if message.startswith("Compiling")]
    assert len(compilations) == 2 * 3 + 1, "three stages for a row of either length, and a full batch"


def test_evaluate_agrees_with_the_run(reader, run, recipe):
    assert reader.evaluate(recipe.data.eval) == pytest.approx(run.metrics, abs=0.1)


def test_after_warming_up_nothing_is_compiled(run, caplog):
    reader = qajax.Reader.load(run.folder)
    reader.warm_up()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for sentences in (1, 12, 300):
            reader.ask("What does Flo sell?", "Shop is open. " * sentences)
    assert [message for message in caplog.messages if message.startswith("Compiling")] == []


def test_weights_that_are_rounded_on_loading_give_the_modules_own_logits(reader):
    model = replace(reader.model, config=qajax.load_config(reader.model.config, {"train.precision": "bfloat16"}))
    prepared = model.config.model.for_prediction(model.params, local_target("bfloat16"))
    assert prepared["encoder"]["block_0"]["ffn"]["kernel"].dtype == jnp.bfloat16
    batch = kind_of(model.config).encode_example(model, "What does Flo sell?", TEXT)
    apply = jax.jit(partial(apply_reader, model.module))
    np.testing.assert_equal(*(jax.device_get(apply(params, batch)) for params in (prepared, model.params)))


def test_windows_too_long_for_the_model_are_refused_whatever_runs_it(model):
    too_long = replace(model, config=qajax.load_config(model.config, {"windows.max_length": 100}))
    with pytest.raises(qajax.QajaxError, match="has only 64 positions"):
        declining_reader(too_long)
