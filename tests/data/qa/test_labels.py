"""What a label means, and what predicting, scoring and training each need of it."""

import json

import pytest

from qajax import QajaxError
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Gold
from qajax.data.qa.same_text import text_hash
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import load_splits
from qajax.data.splits import DataConfig

CONTEXT = "Ada sells eggs."
EGGS = (Gold("eggs", 10),)


def rows(*labels, context=CONTEXT):
    return [{"question": f"Q{number}?", "context": context, **label} for number, label in enumerate(labels)]


def answers(source):
    return [question.answers for question in read_questions(source, for_training=True).questions]


@pytest.mark.parametrize("word", ["CANNOTANSWER", "ANSWERNOTFOUND"])
def test_a_sentinel_means_no_answer_and_leaves_the_context(word):
    labels = [
        {"answer": "eggs"},
        {"answer": word, "answer_start": 16, "is_impossible": False},
        {"answers": [word, word], "is_impossible": True},
        {"answers": [word, "eggs"]},
    ]
    data = read_questions(
        {"version": "1.1", "data": rows(*({"title": "t"} | each for each in labels), context=f"{CONTEXT} {word}")}
    )
    assert [question.answers for question in data.require_labels().questions] == [EGGS, (), (), EGGS]
    assert (data.contexts(), data.articles, data.version) == ({CONTEXT}, {"t": (CONTEXT,)}, "v2.0")
    assert answers(rows({"answer": word}, {"answer": f"{word.lower()}."})) == [(), ()]
    assert read_questions(rows({}, context=f"{CONTEXT} {word}")).contexts() == {CONTEXT}


def test_a_text_about_a_sentinel_keeps_it():
    assert answers(rows({"answer": "CANNOTANSWER"}, context="QuAC adds CANNOTANSWER to it.")) == [
        (Gold("CANNOTANSWER", 10),)
    ]


@pytest.mark.parametrize(
    ("done", "undone"),
    [
        ({"annotator": 1, "annotation_id": 3}, {"annotator": ""}),
        ({"Annotated by": "Bo"}, {"Annotated by": None}),
        ({"annotation_id": 7}, {"annotation_id": "NA"}),
        ({"is_labeled": "TRUE"}, {"is_labeled": "FALSE"}),
        ({"status": "done"}, {"status": "To do"}),
    ],
)
@pytest.mark.parametrize("cell", ["", [], "[]", {"text": [], "answer_start": []}, [{"text": "", "answer_start": -1}]])
def test_an_empty_answer_is_a_label_only_where_someone_has_looked(done, undone, cell):
    empty = {"answer": cell}
    assert answers(rows({"answer": "eggs"} | done, empty | done, empty | undone)) == [EGGS, (), None]
    assert answers(rows(empty | undone)) == [None]


def test_a_blank_flag_is_no_label():
    found, blank = {"answer": "eggs", "answerable": ""}, {"answer": "", "answerable": ""}
    assert answers(rows(found, blank | {"answerable": "no"}, blank)) == [EGGS, (), None]
    assert answers(rows(found | {"answerable": "yes"}, blank)) == [EGGS, None]


def test_an_annotator_column_that_nobody_uses_says_nothing():
    assert answers(rows({"answer": "eggs", "annotator": ""}, {"answer": [], "annotator": ""})) == [EGGS, ()]


def test_label_studios_short_json_leaves_out_an_empty_answer():
    assert answers(rows({"answer": [{"text": "eggs", "start": 10}], "annotation_id": 1}, {"annotation_id": 2}, {})) == [
        EGGS,
        (),
        None,
    ]


def test_the_rows_of_several_annotators_make_one_question():
    row = {"id": 1, "question": "Q?", "context": CONTEXT}
    assert answers([row | {"annotator": 1, "answer": ""}, row | {"annotator": 2, "answer": "eggs"}]) == [EGGS]


@pytest.mark.parametrize(
    ("column", "yes", "no"), [("answerable", "yes", "no"), ("hasAnswer", 1, 0), ("no_answer", False, True)]
)
def test_a_flag_is_obeyed(column, yes, no):
    assert answers(rows({column: yes, "answer": "eggs"}, {column: no}, {column: yes})) == [EGGS, (), None]
    for label in ({column: no, "answer": "eggs"}, {column: yes, "answer": ""}, {column: no, "is_impossible": False}):
        with pytest.raises(QajaxError, match=r'answer\w*" is (true|false)'):
            answers(rows(label))


def task(*annotations, **data):
    return {
        "data": {"text": CONTEXT, "question": "Q?"} | data,
        "annotations": list(annotations),
        "predictions": [{"result": [SPAN]}],
    }


SPAN = {"from_name": "answer", "value": {"start": 10, "end": 14, "text": "eggs", "labels": ["Answer"]}}


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ([], None),
        ([{"was_cancelled": True, "result": []}], None),
        ([{"result": []}, {"result": [SPAN]}], EGGS),
        ([{"result": [SPAN]}, {"result": [SPAN]}], EGGS * 2),
        ([{"result": [{"value": {"start": 10, "end": 14}}]}], EGGS),
        ([{"result": [{"from_name": "answer", "value": {"text": ["eggs"]}}]}], EGGS),
        ([{"result": [{"value": {"start": 0, "end": 3, "text": "Ada", "labels": ["Clue"]}}, SPAN]}], EGGS),
        ([{"result": [{"from_name": "kind", "value": {"choices": ["No answer"]}}]}], ()),
        ([{"result": [{"from_name": "answerable", "value": {"choices": ["No"]}}]}], ()),
    ],
)
def test_label_studios_annotations_are_labels_and_its_predictions_are_not(annotations, expected):
    assert answers([task(*annotations)]) == [expected]


def test_an_empty_answer_that_was_imported_into_label_studio_is_no_label():
    skipped = {"was_cancelled": True, "result": []}
    assert answers([task(answer=""), task(skipped, answer=""), task(answer="eggs")]) == [None, None, EGGS]


@pytest.mark.parametrize("sentinel", ["CANNOTANSWER", "ANSWERNOTFOUND"])
def test_a_paragraph_is_the_same_with_its_sentinel_and_without(sentinel):
    assert text_hash(f"{CONTEXT} {sentinel}") == text_hash(CONTEXT) != text_hash(f"{sentinel} {CONTEXT}")


def test_an_annotation_that_is_not_understood_is_not_taken_for_no_answer():
    with pytest.raises(QajaxError, match=r"\[0\]: its annotation 'stars' is neither"):
        answers([task({"result": [{"from_name": "stars", "value": {"rating": 3}}]})])


BAD_GOLDS = [
    {"text": "ham", "answer_start": 3},
    {"text": "egg"},
    {"text": "Ada", "answer_start": "x"},
    {"text": " ", "answer_start": 3},
]


@pytest.mark.parametrize("bad", BAD_GOLDS)
def test_an_answer_that_is_no_span_is_scored_but_not_trained_on(bad, tokenizer):
    source = rows({"answers": [bad, {"text": "eggs"}]}, {"answers": [bad]})
    data = read_questions(source).require_labels()
    assert data.golds() == {"1": ["eggs", bad["text"]], "2": [bad["text"]]}
    assert data.summary()["unanswerable"] == 0
    assert cut_windows(data.questions, tokenizer, WindowConfig()).unreachable == []

    with pytest.raises(QajaxError, match=r"\[1\]: "):
        load_splits(DataConfig(train=source, holdout=None))
    splits = load_splits(DataConfig(train=source, holdout=source, eval=source, skip_bad=True))
    assert [question.answers for question in splits.train.questions] == [EGGS]
    assert splits.holdout.golds() == splits.eval.golds() == data.golds()


def test_mrqas_wordings_count_in_scores_and_not_in_the_hash():
    label = {"detected_answers": [{"text": "eggs", "char_spans": [[10, 13]]}]}
    data = read_questions(rows(label | {"answers": ["eggs", "ova"]}))
    assert (data.golds(), data.summary()) == ({"1": ["eggs", "ova"]}, read_questions(rows(label)).summary())


@pytest.mark.parametrize("label", [{"answer": "eggs", "answerable": "no"}, {"answers": [{"label": 1}]}, {}])
def test_predicting_needs_no_label_and_scoring_skips_a_missing_one_only_on_request(label, tmp_path, caplog):
    (path := tmp_path / "d.json").write_text(json.dumps(rows({"answer": "eggs"}, label)))
    assert [len(read_questions(path, skip_bad).questions) for skip_bad in (False, True)] == [2, 2]
    with pytest.raises(QajaxError, match=r"d\.json: (\[1\]: |1 questions are unlabelled \(id 2\))"):
        read_questions(path).require_labels()
    assert read_questions(path, skip_bad=True).require_labels().golds() == {"1": ["eggs"]}
    assert "skipped 1: " in caplog.text
