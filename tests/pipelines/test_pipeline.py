import logging
import math
from dataclasses import replace

import datasets
import jax
import numpy as np
import pytest
import toy

import qajax
from qajax.kinds import kind_of
from qajax.tasks.span_qa.jax_runner import apply_reader

WHAT, WHY, TEXT = "What does Flo sell?", "Why does Flo sell?", "Shop 7 is open. Flo sells drums."
ROW = {"question": WHAT, "context": TEXT}


@pytest.fixture(scope="module")
def qa(run):
    return qajax.pipeline("question-answering", model=run.folder, tokenizer=run.folder, device=-1, batch_size=4)


def test_every_form_of_call_gives_the_same_dict(qa):
    one = qa(question=WHAT, context=TEXT, align_to_words=False)
    assert one == {"score": pytest.approx(1, abs=0.2), "start": 26, "end": 31, "answer": "drums"}
    assert list(map(type, one.values())) == [float, int, int, str]
    one, other = qa(ROW), qa(WHY, TEXT)
    assert [qa(WHAT, TEXT), qa([ROW]), qa(question=[WHAT], context=[TEXT])] == [one] * 3
    rows = [ROW, {"question": WHY, "context": TEXT, "id": 2}]
    for several in (
        qa(question=[WHAT, WHY], context=TEXT),
        qa(question=[WHAT, WHY], context=[TEXT, TEXT]),
        qa({"question": [WHAT, WHY], "context": [TEXT, TEXT]}),
        qa(rows),
        qa(*rows),
        qa(datasets.Dataset.from_list(rows)),
        qa(iter(rows)),
        qa(data=rows),
        list(qa(row for row in rows)),
    ):
        assert several == [one, other]
    assert qa([]) == []


def test_a_score_is_the_product_of_two_softmaxes_over_the_context_and_the_null_position(qa):
    model = qa.reader.model
    batch, (tokens,) = kind_of(model.config).encode_example(model, WHY, TEXT), model.tokenizer.encode([TEXT])
    start, end = (
        np.asarray(jax.nn.softmax(logits[batch.can_point]))
        for logits in apply_reader(model.module, model.params, batch)[:2]
    )
    expected = {"": start[0] * end[0]}
    for first, last in zip(*np.triu_indices(len(tokens.ids)), strict=True):
        if last - first < 3 and (text := TEXT[tokens.starts[first] : tokens.ends[last]].strip().lower()):
            expected[text] = expected.get(text, 0) + start[1 + first] * end[1 + last]
    found = qa(WHY, TEXT, top_k=999, max_answer_len=3, align_to_words=False, handle_impossible_answer=True)
    assert {each["answer"].lower(): each["score"] for each in found} == pytest.approx(expected, rel=1e-3)
    assert found == sorted(found, key=lambda each: -each["score"])
    assert [TEXT[each["start"] : each["end"]] for each in found] == [each["answer"] for each in found]


def test_only_handle_impossible_answer_lets_it_decline(qa):
    assert qa(WHY, TEXT)["answer"]
    assert qa(WHY, TEXT, handle_impossible_answer=True) == {
        "score": pytest.approx(1, abs=0.2),
        "start": 0,
        "end": 0,
        "answer": "",
    }
    assert qa(WHAT, " ") == {"score": 0, "start": 0, "end": 0, "answer": ""}


def test_spans_are_widened_to_the_tokenizers_words(qa):
    assert all(set(each["answer"].split()) <= set(TEXT.split()) for each in qa(ROW, top_k=9))


@pytest.mark.parametrize(("length", "stride"), [(None, None), (64, None), (32, 0), (32, 20)])
def test_windows_have_the_length_and_overlap_asked_for(qa, length, stride):
    # The question and the special tokens take 8 positions.
    seen = []
    with qajax.on_progress(seen.append):
        qa(WHAT, "shop " * 85, max_seq_len=length, doc_stride=stride)
    room, shared = (length or 48) - 8, (length or 48) // 2 if stride is None else stride
    assert seen[0].total == math.ceil((85 - shared) / (room - shared))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"question": WHAT}, "context must be a string, not None"),
        ({"question": [WHAT, ""], "context": TEXT}, "question at index 1 must be"),
        ({"question": [WHAT], "context": [TEXT, TEXT]}, "1 questions, but 2 contexts"),
        (ROW | {"top_k": 0}, "top_k: input should be greater than 0"),
        (ROW | {"max_seq_len": 65}, "at most 64 tokens"),
        (ROW | {"doc_stride": 48}, "less than max_seq_len"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(qa, call, message):
    with pytest.raises(ValueError, match=message) as caught:
        qa(**call)
    assert isinstance(caught.value, qajax.QajaxError)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"task": "ner"}, "only task"), ({"model": object()}, "save_pretrained"), ({"dtype": "int8"}, "dtype must be")],
)
def test_what_cannot_be_built_is_refused_before_any_download(arguments, message):
    with pytest.raises(qajax.QajaxError, match=message):
        qajax.pipeline(**arguments)


def test_what_has_no_effect_or_is_cut_gets_a_warning(qa, caplog):
    model = replace(qa.reader.model, threshold=math.inf)
    with caplog.at_level(logging.WARNING):
        always = qajax.pipeline(model=model, device=0, top_k=2, handle_impossible_answer=True)
        assert len(always(ROW, max_answer_length=3, max_question_len=2)) == 2
    for part in ("device 0 has no effect", "Did you mean 'max_answer_len'", "means nothing", "cut to 2 tokens"):
        assert part in caplog.text


def test_the_tokenizer_may_be_in_a_folder_of_its_own(qa, tmp_path):
    folder = qajax.export(qa.reader.model, tmp_path / "model", format="hf")
    (folder / "qajax.json").unlink()
    (tmp_path / "tokenizer").mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).rename(tmp_path / "tokenizer" / name)
    assert qajax.pipeline(None, folder, tokenizer=tmp_path / "tokenizer")(ROW) == pytest.approx(qa(ROW), abs=1e-4)


@pytest.mark.slow
def test_a_recurrent_reader_answers_too(word_runs):
    asked = toy.shop_questions(1, first=70)[0]
    found = qajax.pipeline(model=word_runs("bidaf").folder)(asked.text, asked.context)
    assert found["answer"] == asked.answers[0].text
