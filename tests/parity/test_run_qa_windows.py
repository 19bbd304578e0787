"""Training's windows and labels are those of transformers' `run_qa` method, but for the known kinds of difference."""

from functools import cache

import pytest
import toy

from benchmarks.proof import windows
from benchmarks.proof.run_qa import read_examples
from qajax.data.batching import windows as cutting
from qajax.data.batching.windows import WindowConfig
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample

pytestmark = pytest.mark.parity

TOY_SIZE = WindowConfig(max_length=32, overlap=8, max_question_length=16)
QUESTION = "What does Ada sell?"  # It leaves room for 24 tokens of context, so a window starts at every 16th.


@cache
def read(path):
    return read_questions(path, for_training=True), read_examples(path)


def placed(answer, words_before, question=QUESTION):
    """Each word around the answer is one token."""
    before = "shop " * words_before
    return Question(
        f"{answer} {words_before}", question, before + answer + " open" * 30, (Gold(answer, len(before)),), "shop"
    )


def compare_toy(folder, checkpoint, questions):
    path = toy.write_squad(folder / "train.json", [*toy.shop_questions(1), *questions])
    return windows.compare(*read(path), str(checkpoint), TOY_SIZE)


@pytest.mark.parametrize(
    ("question", "kinds"),
    [
        (placed("apples", 20), set()),
        (placed("apples", 23), {windows.PAST_END}),
        (placed("xy", 3), {windows.FIRST_CHARACTER}),
        (placed("apples x", 3), {windows.LAST_CHARACTER}),
        (placed("apples x", 22), {windows.LAST_CHARACTER, windows.SPLIT_CHARACTER}),
        (placed("apples", 3, "why " * 15), {windows.OVERLAP}),
        (placed(" ".join(["apples"] * 25), 3), {windows.LEFT_OUT}),
    ],
    ids=["equal", "past the end", "first character", "last character", "split character", "overlap", "left out"],
)
def test_each_kind_of_difference_is_named(tmp_path, checkpoint, question, kinds):
    result = compare_toy(tmp_path, checkpoint, [question])
    assert {*result.kinds} == kinds
    assert result.equal == result.questions - bool(kinds)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("token_span", lambda span: (span[0] - 1, span[1])),
        ("token_span", lambda span: (span[0], span[1] + 1)),
        ("token_span", lambda span: None),
        ("token_ranges", lambda ranges: ranges[:-1] or ranges),
        ("token_ranges", lambda ranges: [(first + 1, size - 1) for first, size in ranges]),
    ],
    ids=["early start", "late end", "lost answer", "lost window", "lost token"],
)
def test_a_fault_is_unexplained(tmp_path, checkpoint, monkeypatch, name, spoil):
    right = getattr(cutting, name)

    def spoiled(*arguments):
        found = right(*arguments)
        is_long = name == "token_ranges" or len(arguments[0].ids) > 30
        return spoil(found) if is_long else found

    monkeypatch.setattr(cutting, name, spoiled)
    assert windows.UNEXPLAINED in compare_toy(tmp_path, checkpoint, [placed("apples", 20)]).kinds


@pytest.mark.parametrize(
    ("model", "count"),
    [(windows.MODELS[0], 500), *(pytest.param(model, 5000, marks=pytest.mark.slow) for model in windows.MODELS)],
)
def test_no_difference_on_squad_is_unexplained(squad_folder, model, count):
    data, examples = read(squad_folder / "train-v2.0-part.json.gz")
    usual, short = (windows.compare(sample(data, count, 0), examples, model, size) for size in windows.SIZES)
    assert usual.kinds[windows.UNEXPLAINED] == short.kinds[windows.UNEXPLAINED] == []
    assert usual.our_windows == usual.their_windows
    assert short.with_several_windows > count / 2
