"""Each recurrent reader's loss against adding up every candidate by hand."""

import math
from itertools import product

import numpy as np
import pytest

from qajax.data.batching.word_batches import WORD, WordLayout, merged
from qajax.data.tokenizers.tokens import InputRow
from qajax.models.bidaf import BiDAFConfig
from qajax.models.docqa import DocQAConfig
from qajax.models.reader import ReaderOutput


def row(words, answer=None):
    ids = np.zeros(words, WORD)
    ids["characters"] = 1
    return InputRow(ids[:1], ids, answer)


def losses_and_rows(config, rows):
    """The losses, and for each row its start logits, end logits, words' positions and answer."""
    batch = WordLayout(np.zeros((0, 1), "f")).stack(rows, 12, 1)
    start, end = 2 * np.random.default_rng(0).standard_normal((2, len(rows), 12), "f")
    losses = sum(config.objective(ReaderOutput(start, end, None), batch).values())
    words = map(np.flatnonzero, batch.context.is_word)
    return losses.tolist(), list(zip(start.tolist(), end.tolist(), words, batch.answer.tolist(), strict=True))


@pytest.mark.parametrize("no_answer", [False, True])
def test_bidaf(no_answer):
    rows = [row(5, (2, 4)), row(1, (1, 1)), *[row(7)] * no_answer]
    losses, rows = losses_and_rows(BiDAFConfig(no_answer=no_answer), rows)
    for loss, (start, end, words, (first, last)) in zip(losses, rows, strict=True):
        choices = [0] * no_answer + list(words)
        total = sum(math.exp(start[i] + end[j]) for i, j in product(choices, choices))
        assert loss == pytest.approx(-math.log(math.exp(start[first] + end[last]) / total), abs=1e-5)


@pytest.mark.parametrize(
    ("mode", "no_answer", "examples"),
    [
        ("paragraph", False, [[row(5, (2, 4))], [row(1, (1, 1))]]),
        ("no-answer", True, [[row(5, (2, 4))], [row(7)]]),
        ("merge", False, [[merged(row(3), row(4, (2, 3)))], [merged(row(3, (1, 3)), row(4))]]),
        ("shared-norm", False, [[row(3), row(6, (2, 3))], [row(4, (1, 1)), None]]),
        ("shared-norm", True, [[row(3, (2, 3)), row(6)], [row(4), row(2)], [row(5), None]]),
    ],
    ids=lambda value: "" if isinstance(value, list) else None,
)
def test_docqas_softmax_modes(mode, no_answer, examples):
    size = len(examples[0])
    flat = [each for example in examples for each in example]
    losses, rows = losses_and_rows(DocQAConfig(mode=mode, no_answer=no_answer), flat)
    assert len(losses) == len(examples)
    for index, loss in enumerate(losses):
        group = [each for each in rows[index * size : (index + 1) * size] if len(each[2])]
        starts, ends = ([each[side][i] for each in group for i in each[2]] for side in (0, 1))
        null = math.exp(min(start[0] + end[0] for start, end, _, _ in group))
        total = sum(math.exp(start + end) for start, end in product(starts, ends)) + no_answer * null
        right = [math.exp(start[first] + end[last]) for start, end, _, (first, last) in group if first] or [null]
        assert loss == pytest.approx(-math.log(right[0] / total), abs=1e-5)


def test_docqas_sigmoid_mode():
    losses, rows = losses_and_rows(DocQAConfig(mode="sigmoid"), [row(5, (2, 4)), row(7)])
    for loss, (start, end, words, answer) in zip(losses, rows, strict=True):
        likelihood = 1.0
        for (logits, gold), i in product(zip((start, end), answer, strict=True), words):
            probability = 1 / (1 + math.exp(-logits[i]))
            likelihood *= probability if i == gold else 1 - probability
        assert loss == pytest.approx(-math.log(likelihood), abs=1e-4)


@pytest.mark.parametrize(
    "config",
    [BiDAFConfig(no_answer=True), BiDAFConfig(), DocQAConfig(no_answer=True), DocQAConfig(mode="sigmoid")],
    ids=lambda config: config.name,
)
def test_smoothing_mixes_in_the_mean_loss_over_every_other_label(config):
    logits = np.random.default_rng(0).standard_normal((2, 1, 6), "f")

    def losses(answers, **smoothing):
        batch = WordLayout(np.zeros((0, 1), "f")).stack([row(3, answer) for answer in answers], 6, 1)
        output = ReaderOutput(*logits.repeat(len(answers), axis=1), None)
        return np.array(sum(config.objective(output, batch, **smoothing).values()))

    choices = range(0 if config.type == "bidaf" and config.abstains else 1, 4)
    expected = 0.8 * losses([(1, 2)]) + 0.2 * losses(list(product(choices, choices))).mean()
    assert losses([(1, 2)], smoothing=0.2) == pytest.approx(expected, abs=1e-5)
