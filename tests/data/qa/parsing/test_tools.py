"""The exports of Label Studio, Prodigy, doccano and Argilla, in each form that the tools write."""

from pathlib import Path

import datasets
import pandas as pd
import pytest

from qajax import QajaxError
from qajax.data.qa.questions import Gold
from qajax.data.qa.sources import read_questions

CASES = Path(__file__).parents[3] / "cases"
TEXT = "🥚🥚 Ada sells eggs at noon."
SHOWN = {"text": TEXT, "question": "What?"}
EGGS = (Gold("eggs", 13),)
POINTS, UNITS = {"start": 13, "end": 17}, {"start": 15, "end": 19}


def answers(source):
    return [question.answers for question in read_questions(source, for_training=True).questions]


def as_csv(tmp_path, rows):
    pd.DataFrame(rows).to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


@pytest.mark.parametrize(
    ("file", "golds"),
    [
        ("label_studio_emoji.json", [[("the boathouse", 33)], [("40", 24)], [("three pounds", 18)], []]),
        ("prodigy.jsonl", [[("Friday", 73)], [("twelve", 18)], [], None, None]),
        (
            "doccano.jsonl",
            [[("19 May", 45)], [("£35", 56)], [("2 June", 39)], [("£12", 59)], [("Thursday", 40)], [("£8", 4)]],
        ),
        ("argilla.json", [[("30", 42)], [("behind the farm shop", 67), ("the farm shop", 74)], [], None]),
    ],
)
def test_each_tools_export_gives_its_spans(file, golds):
    assert [found if found is None else list(found) for found in answers(CASES / file)] == golds


def label_studio(*spans, **data):
    results = [{"from_name": "label", "value": {"labels": ["Answer"]} | span} for span in spans]
    return {"data": SHOWN | data, "annotations": [{"result": results}]}


def label_studio_min(*spans):
    return SHOWN | {"annotator": 1, "annotation_id": 1, "label": [{"labels": ["Answer"]} | span for span in spans]}


def prodigy(*spans, answer="accept", **more):
    return SHOWN | {"spans": [{"label": "ANSWER"} | span for span in spans], "answer": answer} | more


def doccano(*spans):
    return SHOWN | {"label": [[span["start"], span["end"], span.get("label", "Answer")] for span in spans]}


def argilla(*spans):
    value = [{"label": "answer"} | span for span in spans]
    return {"fields": SHOWN, "responses": {"found": [{"value": value, "user_id": "a"}]}, "status": "completed"}


@pytest.mark.parametrize("span", [POINTS, UNITS, POINTS | {"text": "eggs"}, UNITS | {"text": "eggs"}])
@pytest.mark.parametrize("tool", [label_studio, label_studio_min, prodigy, doccano, argilla])
def test_the_unit_of_a_tools_offsets_is_inferred(tool, span):
    assert answers([tool(span)]) == [EGGS]


def test_a_tools_usual_unit_settles_a_tie_and_is_reported():
    text, span = {"text": "🥚🥚 a b c"}, {"start": 5, "end": 6}
    for record, gold in ((label_studio(span, **text), Gold("b", 5)), (doccano(span) | text, Gold("a", 3))):
        data = read_questions([record])
        assert (data.questions[0].answers, list(data.repairs.values())) == ((gold,), [["1"]])


@pytest.mark.parametrize("spelled", [float, str, "{}.0".format])
def test_an_offset_may_be_spelled_as_a_spreadsheet_does(spelled):
    assert answers([doccano({edge: spelled(offset) for edge, offset in UNITS.items()})]) == [EGGS]


def test_a_span_that_cuts_one_word_is_kept_and_reported():
    data = read_questions([prodigy({"start": 0, "end": 3}, text="eggs")])
    assert (data.golds(), data.repairs) == ({"1": ["egg"]}, {"no text: the offsets cut a word": ["1"]})


def test_a_line_end_may_have_been_counted_as_one_character():
    assert answers([doccano({"start": 10, "end": 14}) | {"text": "Ada\r\nsells\r\neggs."}]) == [(Gold("eggs", 12),)]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([label_studio(POINTS), label_studio(POINTS), label_studio(UNITS)], r"\[2\]: the span from 15 to 19 is 'eggs'"),
        ([label_studio(POINTS, text=f"<b>{TEXT}")], "is 'ls e', which starts and ends in the wrong places"),
        ([label_studio(POINTS, text="http://a/b.txt")], "is not within the context's 14 characters"),
        ([label_studio(POINTS), label_studio(POINTS | {"labels": ["Clue"]})], r"\[1\]: its annotation 'Clue'"),
        ([doccano(UNITS | {"label": "Food"}, UNITS | {"label": "Clue"})], "labelled 'Food', 'Clue'. Rename"),
        ([{"text": TEXT, "label": [[15, 19, "ANSWER"]]}], 'has no "question"'),
        ([{"text": TEXT, "annotations": [{"label": 7, "start_offset": 15, "end_offset": 19}]}], 'has no "question"'),
        ([doccano(UNITS), {"text": TEXT, "label": [[15, 19, "Food"]]}], r'\[1\]: has no "question"'),
        ([SHOWN | {"_task_hash": 1, "answer": "accept"}], "'accept' is neither"),
        ([prodigy(accept=["Bad question"])], "'accept' is neither"),
    ],
)
def test_what_is_ambiguous_is_refused(records, cause):
    with pytest.raises(QajaxError, match=cause):
        answers(records)


def test_a_label_that_cannot_be_read_does_not_stop_prediction():
    assert read_questions([prodigy(accept=["Bad question"])]).questions[0].answers is None


@pytest.mark.parametrize("tool", [label_studio, label_studio_min, prodigy, doccano, argilla])
def test_a_span_can_say_that_there_is_no_answer(tool):
    assert answers([tool({"start": 0, "end": 2, "label": "No answer", "labels": ["No answer"]})]) == [()]


def test_label_studios_table_reads_like_its_json(tmp_path):
    rows = [label_studio_min(POINTS, {"start": 3, "end": 6, "labels": ["Clue"]}), label_studio_min(), SHOWN]
    del rows[1]["label"]
    assert answers(rows) == answers(as_csv(tmp_path, rows)) == [EGGS, (), None]


def test_labels_are_the_questions_where_no_task_has_one(tmp_path):
    spans = [POINTS | {"labels": ["Goods"]}, {"start": 21, "end": 25, "labels": ["Time"]}]
    rows = [{"id": n, "text": TEXT, "label": spans[:n], "annotation_id": n or ""} for n in (2, 1, 0)]
    data = read_questions(as_csv(tmp_path, rows))
    assert [(each.id, each.text, each.answers) for each in data.questions[1:5]] == [
        ("2:Time", "Time", (Gold("noon", 21),)),
        ("1:Goods", "Goods", EGGS),
        ("1:Time", "Time", ()),
        ("0:Goods", "Goods", None),
    ]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([prodigy(POINTS, answer="reject"), prodigy(answer="ignore")], None),
        ([prodigy(POINTS, answer="reject"), prodigy(POINTS), prodigy()], EGGS),
        ([prodigy(POINTS | {"answer": "reject"})], None),
        ([prodigy(_view_id="ner")], None),
        ([SHOWN | {"tokens": [], "answer": "accept"}], ()),
        ([SHOWN | {"_task_hash": 1, "question_answer": "eggs", "answer": "accept"}], EGGS),
        ([SHOWN | {"_task_hash": 1, "question_answer": "noon", "answer": "reject"}], None),
        ([{"text": TEXT, "meta": {"question": "What?"}, "spans": [POINTS], "answer": "accept"}], EGGS),
    ],
)
def test_only_what_was_accepted_in_prodigy_is_a_label(records, expected):
    assert answers(records) == [expected]


def test_accept_can_be_an_ordinary_answer():
    assert answers([{"question": "Q?", "text": "They accept.", "answer": "accept"}]) == [(Gold("accept", 5),)]


@pytest.mark.parametrize(
    "record",
    [
        SHOWN | {"entities": [{"id": 1, "label": "Answer", "start_offset": 15, "end_offset": 19}], "relations": []},
        SHOWN | {"entities": [[15, 19, "Answer"]], "cats": ["Answerable"], "Comments": []},
        {"data": TEXT, "question": "What?", "label": [[15, 19, "Answer"]]},
        {"text": TEXT, "meta": {"question": "What?"}, "labels": [[15, 19, "Answer"]]},
        SHOWN | {"annotations": [{"label": 7, "start_offset": 15, "end_offset": 19, "user": 1}]},
    ],
)
def test_each_of_doccanos_exports_is_read(record):
    assert answers([record]) == [EGGS]


def test_a_missing_span_in_doccano_is_no_label():
    goods, time, none = [15, 19, "Goods"], [23, 27, "Time"], [5, 8, "No answer"]
    records = [{"id": n, "text": TEXT, "label": spans} for n, spans in enumerate([[time], [goods, none], []])]
    assert answers(records) == [(Gold("noon", 21),), None, (), EGGS, None, None]
    assert answers([doccano()]) == [None]
    with pytest.raises(QajaxError, match=r"\[0\], \[2\]: no span is marked.*No answer.*--skip-bad"):
        read_questions(records).require_labels()


SPANS = [UNITS | {"label": "answer"}]
RESPONSES = [
    [(SPANS, "submitted"), ([{"start": 5, "end": 8, "label": "answer"}], "draft")],
    [([], "submitted")],
    [([], "draft"), (SPANS, "discarded")],
    [],
]


def flattened(responses):
    values, statuses = map(list, zip(*responses, strict=True)) if responses else (None, None)
    users = statuses and [f"user {number}" for number in range(len(statuses))]
    columns = {"responses": values, "responses.users": users, "responses.status": statuses, "suggestion": SPANS}
    return SHOWN | {f"answer.{name}": column for name, column in columns.items()} | {"status": "pending"}


def release_1_nested(responses):
    listed = [{"values": {"answer": {"value": value}}, "status": status} for value, status in responses]
    return {"fields": SHOWN, "responses": listed, "suggestions": [{"question_name": "answer", "value": SPANS}]}


def release_1_flat(responses):
    columns = [({key: [span[key] for span in spans] for key in SPANS[0]}, status) for spans, status in responses]
    listed = [{"user_id": None, "value": value, "status": status} for value, status in columns]
    return SHOWN | {"answer": listed, "answer-suggestion": SPANS, "external_id": None}


@pytest.mark.parametrize("export", [flattened, release_1_nested, release_1_flat])
def test_only_submitted_responses_in_argilla_are_labels(export):
    assert answers([*map(export, RESPONSES)]) == [EGGS, (), None, None]


def test_argillas_flattened_records_may_be_saved_as_a_table(tmp_path):
    table = datasets.Dataset.from_list([*map(flattened, RESPONSES)])
    for source in (table, table.to_dict(), table.to_pandas(), as_csv(tmp_path, table.to_list())):
        assert answers(source) == [EGGS, (), None, None]


def test_a_response_of_unknown_status_is_no_label_while_its_record_is_pending():
    with pytest.raises(QajaxError, match=r"\[0\]: the record is pending.*flatten=True"):
        read_questions([argilla() | {"status": "pending"}]).require_labels()


def test_an_answer_may_be_typed_in_argilla_and_other_responses_are_named():
    responses = {"answer": [{"value": "eggs", "user_id": "a"}], "rating": [{"value": 4, "user_id": "a"}]}
    data = read_questions([argilla() | {"responses": responses}])
    assert (data.questions[0].answers, data.repairs["a result of 'rating' is not read"]) == (EGGS, ["1"])
