"""The default model answers from what a person sees in each of the small, model-written files of `cases/documents`."""

import re
from pathlib import Path

import pytest

import qajax

pytestmark = pytest.mark.slow

CASES = Path(__file__).parents[1] / "cases/documents"


@pytest.fixture(scope="module")
def default_reader():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("QAJAX_RANKER")
        return qajax.Reader.load()


@pytest.mark.parametrize(
    ("file", "question", "expected"),
    [
        ("ligatures.pdf", "What did the fifth tank hold?", "indigo"),
        ("hyphenation.pdf", "Who designed the reservoir?", "Harrowgate Waterworks Company"),
        ("page_footer.pdf", "How many lockers are in the changing room?", "240"),
        ("filled_form.pdf", "What is the main crop?", "runner beans"),
        ("soft_hyphens.html", "What is the cancellation penalty?", "thirty pounds"),
        ("exponent.html", "How many cells did the sample hold?", "10^6"),
        ("struck_out.html", "On which day will the workshop be held?", "Friday"),
        ("implied_end.html", "When was the lock rebuilt?", "1908"),
        ("break_in_pre.html", "When was the lock rebuilt?", "1908"),
        ("collapsed.html", "What is the mooring fee?", "eleven pounds"),
        ("commented_out.md", "When was the mill built?", None),
        ("mail.eml", "How much is the deposit?", "£45"),
        ("letter.rtf", "What is the monthly rent?", "£640"),
        ("note.docx", "When was the canal closed?", "1952"),
    ],
)
def test_the_answer_is_what_the_page_says(default_reader, file, question, expected):
    answer = default_reader.ask(question, CASES / file).answer
    assert (answer and re.sub("^(?:the|an?) ", "", " ".join(answer.split()))) == expected


@pytest.mark.parametrize("name", ["fees.html", "fees.md", "fees.csv"])
def test_a_cell_is_found_by_its_headings(default_reader, tmp_path, name):
    rows = [("Plan", "Price", "Storage"), ("Basic", "£5", "10 GB"), ("Family", "£12", "200 GB"), ("Pro", "£30", "2 TB")]
    texts = {
        "fees.html": "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in rows),
        "fees.md": "\n".join(map(" | ".join, [rows[0], ["---"] * 3, *rows[1:]])),
        "fees.csv": "\n".join(map(",".join, rows)),
    }
    (tmp_path / name).write_text(texts[name], encoding="utf-8")
    questions = ["What is the price of the Family plan?", "Which plan has 200 GB of storage?"]
    assert [each.answer for each in default_reader.ask(questions, tmp_path / name)] == ["£12", "Family"]
