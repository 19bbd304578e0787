import json

import pytest
import toy

from qajax import QajaxError
from qajax.data.qa.question_lists import questions_in

ASKED = ["Who built the mill, and when?", "Which, question or answer, comes first?", '"Ada" is who?']
QUOTED = ['"' + each.replace('"', '""') + '"' for each in ASKED]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "\n".join(ASKED)),
        ("standard input", "\ufeff\r\n" + "  \r\n\r\n".join(ASKED) + "\r\n"),
        ("q.txt", "\n".join(["Questions:", *ASKED])),
        ("q.csv", "\n".join(["question", *ASKED[:2], QUOTED[2]])),
        ("q.csv", "\n".join(["Questions", *QUOTED])),
        ("q.csv", "\n".join(["note;Question", *(f"x;{each}" for each in QUOTED)])),
        ("q.csv", "\n".join(QUOTED)),
        ("q.jsonl", "\n".join(map(json.dumps, ASKED))),
        ("q.json", json.dumps(ASKED)),
        ("q.json", json.dumps({"questions": ASKED})),
        ("q.jsonl", "\n".join(json.dumps({"query": each}) for each in ASKED)),
    ],
)
def test_every_way_of_listing_gives_the_same_questions(name, text):
    for encoding in ("utf-8", "utf-16"):
        assert [each[:2] for each in questions_in(text.encode(encoding), name)] == [(None, each) for each in ASKED]


def test_a_line_that_looks_like_something_else_is_still_a_question():
    for lines in (
        ["[urgent] Who pays?", "Who signs?"],
        ["Who pays?", "Question", "Who signs?"],
        ["{x} means what?"],
        ["Who pays?", "Define index, query", "Who signs?"],
    ):
        assert [each.text for each in questions_in("\n".join(lines).encode(), "q.txt")] == lines


def test_ids_are_kept_as_written():
    listed = questions_in(b"id,question\n007,Who?\n,Why?\n", "q.csv")
    assert listed == [("007", "Who?", "line 2"), (None, "Why?", "line 3")]
    squad = json.dumps(toy.squad_document(toy.shop_questions(1))).encode()
    assert [each.id for each in questions_in(squad, "dev.json")] == ["what-0", "why-0"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.txt", b" \n", "holds no questions"),
        ("q.txt", b"Who?\nCaf\xe9?", "line 2: byte 0xe9"),
        ("q.pdf", b"%PDF-1.4\n", "binary"),
        ("q.rtf", rb"{\rtf1 Who?\par}", "as text"),
        ("q.csv", b"id,question\n1,\n", "line 2: the question is missing"),
        ("q.csv", b"id,question\n1,Who, then?\n", "line 2: it has 3 cells"),
        ("q.csv", b"1,Who?\n", "line 1: it has several cells"),
        ("q.csv", b"id\n1\n2\n", "needs columns named question"),
        ("q.json", b'["Who?", 3]', r"\[1\]: is not an object"),
        ("q.txt", b'["Who?", "Why', "line 1, column 10"),
    ],
)
def test_a_fault_is_named(name, content, cause):
    with pytest.raises(QajaxError, match=cause):
        questions_in(content, name)
