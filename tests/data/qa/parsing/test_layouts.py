import csv
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import toy

from qajax import QajaxError
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.sources import read_questions
from qajax.data.qa.squad import in_squad_layout

CONTEXT = 'The form; marked "draft",\u2028lists\nthe fee as None, the code as 0042 and a note [1].'
QUESTIONS = [
    Question(f"00{number}", f"What is part {number}?", CONTEXT, (Gold(text, CONTEXT.index(text)),) if text else ())
    for number, text in enumerate(["None", "0042", '"draft"', "[1]", ""])
]


def flat(answers):
    return [{"id": q.id, "question": q.text, "context": q.context, **answers(q.answers)} for q in QUESTIONS]


def columns(golds):
    return {"text": [gold.text for gold in golds], "answer_start": [gold.start for gold in golds]}


LISTED = flat(lambda golds: {"answers": [{"text": text, "answer_start": start} for text, start in golds]})
HUB = flat(lambda golds: {"answers": columns(golds)})
SHEET = flat(lambda golds: dict(zip(("answer", "answer_start"), golds[0] if golds else ("", ""), strict=True)))
PARAGRAPH = {"context": CONTEXT, "qas": [{k: v for k, v in row.items() if k != "context"} for row in LISTED]}
MRQA = [
    {
        "qid": q.id,
        "question": q.text,
        "answers": [gold.text for gold in q.answers],
        "detected_answers": [{"text": g.text.upper(), "char_spans": [[g.start, g.end - 1]]} for g in q.answers],
    }
    for q in QUESTIONS
]


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows)


def table(rows, header=None, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header or rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def parquet(rows):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), content)
    return content.getvalue()


def markdown(rows, edge="|"):
    cells = [rows[0], [":--"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"{edge} {' | '.join(map(str, row))} {edge}".replace("\n", "<br>") + "\n" for row in cells)


def as_pandas_prints(golds):
    text, starts = columns(golds).values()
    return {"answers": f"{{'text': array({text}, dtype=object), 'answer_start': array({starts}, dtype=int32)}}"}


SAVED = {
    "flat rows": json.dumps(LISTED),
    "flat rows under data": json.dumps({"data": HUB}),
    "by column": json.dumps({key: [row[key] for row in HUB] for key in HUB[0]}),
    "by column and row": json.dumps({key: {n: row[key] for n, row in enumerate(SHEET)} for key in SHEET[0]}),
    "JSON Lines": lines(HUB),
    "keys in capitals": lines([{key.upper(): value for key, value in row.items()} for row in LISTED]),
    "paragraphs": json.dumps([PARAGRAPH]),
    "MRQA": lines([{"header": {"dataset": "forms"}}, {"context": CONTEXT, "qas": MRQA}]),
    "CSV": table(SHEET),
    "CSV in a code fence": f"```csv\n{table(SHEET)}```\n",
    "TSV": table(SHEET, delimiter="\t"),
    "UTF-16 with no mark": table(SHEET).encode("utf-16-le"),
    "semicolons, title and blank rows": "[Draft] forms;;\r\n\r\n" + table(SHEET, delimiter=";") + ";;;;\r\n",
    "other names": table(SHEET, ["Question ID", " Query", "Passage", "text", "Start"]),
    "float offsets": table([row | {"answer_start": row["answer"] and f"{row['answer_start']}.0"} for row in SHEET]),
    "no offsets": table(flat(lambda golds: {"answer": golds[0].text if golds else "CANNOTANSWER"})),
    "JSON cells": table([row | {"answers": json.dumps(row["answers"])} for row in LISTED]),
    "Python cells": table(HUB),
    "pandas cells": table(flat(as_pandas_prints)),
    "list cells": table(flat(columns)),
    "flags as text": table([row | {"is_impossible": str(not row["answer"]).upper()} for row in SHEET]),
    "R's mark for nothing": table(
        [row if row["answer"] else row | {"answer": "NA", "answer_start": "NA"} for row in SHEET]
    ),
    "Parquet": parquet(HUB),
    "answerable": table([row | {"Answerable?": "Y" if row["answer"] else "N"} for row in SHEET]),
    "query_text": lines(
        [
            {"query_id": r["id"], "query_text": r["question"], "context_text": CONTEXT, "answers": r["answers"]}
            for r in HUB
        ]
    ),
    "Markdown": markdown(SHEET),
    "Markdown in a reply": f"Here they are:\r\n\r\n```markdown\n{markdown(SHEET)}```\nAnything else?\n",
    "Markdown without outer bars": markdown(
        [
            {
                "answer_start": row["answer_start"] or "-",
                **{k: v for k, v in row.items() if k != "answer_start"},
                "note": "x",
            }
            for row in SHEET
        ],
        edge="",
    ),
    "two Markdown tables": "\n## More\n\n".join(
        map(markdown, [SHEET[:2], [dict(reversed(r.items())) for r in SHEET[2:]]])
    ),
}


def read(tmp_path, content):
    (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_questions(tmp_path / "data", for_training=True)


@pytest.mark.parametrize("name", SAVED)
def test_every_layout_gives_the_same_questions(tmp_path, name):
    assert read(tmp_path, SAVED[name]).questions == QUESTIONS


def test_lists_as_numpy_prints_them_keep_their_items_apart(tmp_path):
    context = "Ann's mill, 'the old one', was built in 1841."
    golds = tuple(Gold(text, context.index(text)) for text in ["Ann's mill, 'the old one'", "mill", "1841"])
    cells = {name: np.array2string(np.array(column), max_line_width=20) for name, column in columns(golds).items()}
    assert read(tmp_path, table([{"question": "Q?", "context": context, **cells}])).questions[0].answers == golds


def test_a_cell_is_parsed_and_never_run(tmp_path):
    with pytest.raises(QajaxError, match="does not occur"):
        read(tmp_path, table([{"question": "Q?", "context": "c", "answers": f"[open({str(tmp_path / 'x')!r}, 'w')]"}]))
    assert not (tmp_path / "x").exists()


def test_a_tsv_written_without_quoting_keeps_its_quotes(tmp_path):
    (question,) = read(tmp_path, 'question\tcontext\tanswer\nWhat?\t"Tide" is its name.\t"Tide"\n').questions
    assert question == Question("1", "What?", '"Tide" is its name.', (Gold('"Tide"', 0),))


def test_numbers_are_text_again(tmp_path):
    (question,) = read(
        tmp_path, lines([{"id": 7.0, "question": "When?", "context": "In 1841.", "answer": 1841}])
    ).questions
    assert (question.id, question.answers) == ("7", (Gold("1841", 3),))


def test_a_row_for_each_answer_makes_one_question(tmp_path):
    data = read(
        tmp_path, "id,question,context,answer,start\n1,Where?,By the Osk.,Osk,7\n1,Where?,By the Osk.,the Osk,3\n"
    )
    assert (data.golds(), data.repairs) == ({"1": ["Osk", "the Osk"]}, {"rows merged into one question": ["1"]})


def test_a_table_with_no_answer_column_is_unlabelled_and_a_context_may_be_huge(tmp_path):
    (question,) = read(tmp_path, f"question,context\nWhat?,{'word ' * 40_000}\n").questions
    assert (question.answers, len(question.context)) == (None, 200_000)


def test_what_is_written_reads_back_the_same(tmp_path):
    questions = [*toy.shop_questions(2), replace(QUESTIONS[0], answers=None)]
    document = toy.squad_document(questions)
    document["data"][0]["paragraphs"].append({"context": "Nobody asks about this.", "qas": []})
    data = read(tmp_path, json.dumps(document))
    again = read(tmp_path, json.dumps(in_squad_layout(data)))
    assert (again.questions, list(again.articles.values())) == (questions, list(data.articles.values()))


def test_an_open_quote_costs_one_row_and_other_oddities_are_named(tmp_path, caplog):
    (tmp_path / "d.csv").write_text('id,question,context,answer,answer_2\n,A?,"a,,\n,B?,b,b,\n,C?,,,\n')
    assert read_questions(tmp_path / "d.csv", skip_bad=True).golds() == {"2": ["b"], "3": []}
    for warning in ("skipped 1: line 2", "always declined: 1 (3)", "'answer_2' is not read"):
        assert warning in caplog.text


def test_a_bar_in_a_markdown_cell_needs_its_backslash(tmp_path):
    header = "| **Question** | Context | Answer |\n|---|---|---|\n"
    assert read(tmp_path, header + "| Q? | a \\| b | b |").questions == [Question("1", "Q?", "a | b", (Gold("b", 4),))]
    with pytest.raises(QajaxError, match=r"line 3: it has 4 cells.*backslash"):
        read(tmp_path, header + "| Q? | a | b | b |")
    with pytest.raises(QajaxError, match="line 4: it has 1 cells"):
        read(tmp_path, header + "| Q? | a | a |\nthe rest of a row\n")


@pytest.mark.parametrize(
    ("content", "context", "title", "answers"),
    [
        (
            "document,text,question\nMill notes.pdf,Built in the year 1841.,When?\n",
            "Built in the year 1841.",
            "Mill notes.pdf",
            None,
        ),
        ("paragraph,text,question\n7,In 1841.,When?\n", "In 1841.", "7", None),
        ('{"document": "a.pdf", "text": "In 1841.", "qas": ["When?"]}', "In 1841.", "a.pdf", None),
        ("document,text,question\nIn 1841.,1841,When?\n", "In 1841.", "", (Gold("1841", 3),)),
    ],
)
def test_the_values_tell_a_documents_name_from_its_text(tmp_path, content, context, title, answers):
    assert read(tmp_path, content).questions == [Question("1", "When?", context, answers, title)]


def test_dpr_is_read_with_the_first_passage_that_holds_an_answer(tmp_path):
    passages = [{"title": "A", "text": "It held 1,500."}, {"title": "B", "text": "It held 500."}]
    row = {"question": "How many?", "answers": ["five hundred", "500"], "positive_ctxs": passages, "negative_ctxs": []}
    data = read(tmp_path, json.dumps([row]))
    assert data.questions == [
        Question("1", "How many?", "It held 500.", (Gold("500", 8),), "B", other_answers=("five hundred",))
    ]
    assert data.repairs["one of several passages taken"] == ["1"]
    with pytest.raises(QajaxError, match=r"\[0\]: it has no positive passage"):
        read(tmp_path, json.dumps([row | {"positive_ctxs": []}]))
