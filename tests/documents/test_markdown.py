import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qajax.documents.passages import as_printed, cut_passages, sentence_in
from qajax.documents.reading import document_from_bytes

MARKS = ["|", "|-|-|\n", "<!--", "-->", "~~", '"', ",", "`", "> ", "- ", "<b>", "<sup>2</sup>"]
PIECES = ["a ", "\n", "\r", "a|b\n", "x" * 900, *MARKS]


def read(text, name="a.md"):
    document = document_from_bytes(text.encode(), name)
    assert document.text == text
    return document


def seen(document):
    return [passage.tidied()[0].strip() for passage in cut_passages(document)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a <!-- no --> b<!---->c", "a bc"),
        ("a\n\n<!-- no\n\n```\nno\n```\n\nno -->\n\nb", "a b"),
        ("a <!-- no\n\nno --> b", "a b"),
        ('a\n\n[//]: # (no (no))\n[comment]: <> (no)\n[//]: # "no"\n\nb', "a b"),
        ("on ~~Tuesday~~ <del>Monday</del> Friday, ~5 or ~6", "on Friday, ~5 or ~6"),
        ("- a\n- [//]: # (no)\n- b", "- a - b"),
        ("a ~~b\n\nc~~ d", "a ~~b c~~ d"),
        ("`<!--` a `-->` `~~b~~`", "<!-- a --> ~~b~~"),
        ("~~~\n<!-- a -->\n~~~\n\n    ~~b~~\n", "~~~ <!-- a --> ~~~ ~~b~~"),
        ('a <span hidden>no</span> <p style="display: none">no</p> b', "a b"),
        ("pen&shy;al\u00adty", "penalty"),
        ('<div class="overflow-hidden">a</div> <p class="not hidden here" aria-hidden>b</p>', "a b"),
        ("10<sup>6</sup> <b>H</b><sub>2</sub>O<br>&pound;1<sup>1</sup>/<sub>2</sub> `<b>`", "10^6 H2O £1 1/2 <b>"),
        ("In 1841<sup>[1](#a)</sup>, <file> {/* a */}", "In 1841 [1], <file> {/* a */}"),
        ("- | A | B |\n  |--|--|\n  | 1 | 2 |", "- A, B. A: 1, B: 2."),
    ],
)
def test_comments_and_struck_out_text_are_not_text_except_in_code(text, shown, line_end):
    assert seen(read(text.replace("\n", line_end))) == [shown]


BLOCKS = "Key\n\n```\n<!-- a -->\n\n~~b~~\n```\n\n<!-- no\n\nno -->\n\n| A | B |\n|--|--|\n| 1 | 2 |\n\n[//]: # (no)"


def nested(text, marks, depth):
    for level in range(depth):
        mark = marks[level % len(marks)]
        text = mark + text.replace("\n", "\n" + (mark if mark == "> " else " " * len(mark)))
    return text


def words(document):
    return " ".join(word for word in as_printed(document).text.split() if word not in ("-", ">", "1."))


@pytest.mark.parametrize("depth", [1, 10, 21, 100])
@pytest.mark.parametrize("marks", [["- "], ["> "], ["1. ", "> ", "- "]])
def test_code_comments_and_tables_are_known_in_and_after_deep_nesting(marks, depth):
    document = read(f"{nested(BLOCKS, marks, depth)}\n\nEnd\n\n{BLOCKS}")
    shown = "Key ``` <!-- a --> ~~b~~ ``` A, B. A: 1, B: 2."
    assert (words(document), document.skipped) == (f"{shown} End {shown}", [])


@pytest.mark.parametrize("marks", [["- "], ["> "], ["1. ", "> ", "- "]])
def test_nesting_beyond_the_limit_is_reported_and_spoils_nothing_after_it(marks):
    document = read(f"{nested('Deep <!-- no -->', marks, 2000)}\n\n{BLOCKS}")
    assert words(document) == "Deep Key ``` <!-- a --> ~~b~~ ``` A, B. A: 1, B: 2."
    assert [each.cause[:38] for each in document.skipped] == ["Line 1 is inside too many lists or quo"]


def test_a_long_comment_makes_no_passage_and_is_in_no_sentence():
    document = read(f"Old. It was <!-- {'no. ' * 9}--> built in 1841. Yes <!-- {'no ' * 2000} --> indeed.")
    assert all(text and "no" not in text for text in seen(document))
    start = document.text.index("1841")
    assert sentence_in(document, start, start + 4).split() == ["It", "was", "built", "in", "1841."]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "| Plan | **Price** |\n|---|--:|\n| Basic | £5 |\n| Family | ~~£9~~ £12 |\n"),
        ("a.md", "Plan | Price\r\n--- | ---\r\nBasic | £5\r\nFamily | £12"),
        ("a.csv", 'Plan,Price\nBasic,£5\n"Family","£12"\n'),
        ("a.csv", "Plan;Price \r\nBasic ;£5\r\n;\r\nFamily;£12\r\n"),
        ("a.tsv", "Plan\tPrice\nBasic\t£5\nFamily\t£12"),
    ],
)
def test_a_model_sees_headings_beside_cells_and_answers_are_slices_of_the_file(name, text):
    document = read(text, name)
    tidied, offsets = cut_passages(document)[0].tidied()
    assert " ".join(tidied.split()) == "Plan, Price. Plan: Basic, Price: £5. Plan: Family, Price: £12."

    def answer(span):
        return document.span_of(offsets[tidied.rindex(span) :][: len(span)])

    spans = ["Price: £5.", "Family,", ", Price: £5", "Plan:"]
    assert [text[slice(*answer(span))] for span in spans] == ["£5", "Family", "£5", "Plan"]
    assert " ".join(sentence_in(document, *answer("£12")).split()) == "Plan: Family, Price: £12."


def test_every_passage_of_a_long_table_has_whole_rows_with_headings():
    rows = "".join(f'{number},"Osk,\nnorth",{number}0\n' for number in range(300))
    passages = seen(read(f"Survey of plots,,\nMade,2024-02-01\n\nPlot,Town,Area\n{rows}", "a.csv"))
    assert max(map(len, passages)) < 1200
    assert sum(text.count("Town: Osk, north, Area: ") for text in passages) == 300


@pytest.mark.parametrize("text", ["Osk,1841\nTarn,1902", "Ann,Cook,Leeds\nBob,Clerk,York", "a,b\n" + "c,b\n" * 12])
def test_a_csv_file_without_headings_is_plain_text(text):
    assert seen(read(text, "a.csv")) == [" ".join(text.split())]


def test_an_answer_takes_in_the_whole_of_its_last_tag():
    document = read("It held 10<sup>6</sup> cells{/* or so */}.", "a.mdx")
    tidied, offsets = cut_passages(document)[0].tidied()
    assert tidied == "It held 10^6 cells."
    assert document.text[slice(*document.span_of(offsets[8:12]))] == "10<sup>6</sup>"


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(PIECES)),
    st.sampled_from(["a.md", "a.csv"]),
)
def test_any_span_of_any_passage_maps_into_the_file(pieces, name):
    document = read("x\n" + "".join(pieces), name)
    for passage in cut_passages(document):
        tidied, offsets = passage.tidied()
        assert len(tidied) == len(offsets)
        for start in range(0, len(offsets), 7):
            low, high = document.span_of(offsets[start : start + 9])
            assert 0 <= low < high <= len(document.text)
